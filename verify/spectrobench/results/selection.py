"""A selection says which part of a suite a command covered. This module also tells whether parts make a whole."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from spectrobench.suite.case import Suite, digest

MOST_SHARDS_NAMED = 100


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Selection:
    suite: str
    digest: str = ""  # of the ids and version hashes of all the suite's cases
    total: int = 0  # how many cases the suite has
    left_out: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    shard: tuple[int, int] = (1, 1)
    created: str = field(default_factory=now)

    @classmethod
    def of(cls, key: str, suite: Suite, covered: set[str]) -> "Selection":
        suite_digest = digest([(case.id, case.version_hash) for case in suite.cases])
        left_out = tuple(case.id for case in suite.cases if case.id not in covered)
        return cls(key, suite_digest, len(suite.cases), left_out, suite.patterns, suite.shard)

    @property
    def lists_cases(self) -> bool:
        """Whether `left_out` is known. If it is not, only the shard says what was covered."""
        return bool(self.digest)

    @property
    def label(self) -> str:
        """These are the options as they were typed. There are none for the whole suite."""
        options = [f"--case {pattern}" for pattern in self.patterns]
        index, count = self.shard
        if count > 1:
            options.append(f"--shard {index}/{count}")
        return " ".join(options)


def distinct(selections: Iterable[Selection]) -> tuple[Selection, ...]:
    """Keep the newest of any selections that differ only in their date, and order them oldest first."""
    newest = {replace(selection, created=""): selection for selection in sorted(selections, key=_age)}
    return tuple(sorted(newest.values(), key=_age))


def _age(selection: Selection) -> tuple[str, str]:
    return selection.created, repr(selection)


def gaps(selections: Sequence[Selection], committed: bool) -> Iterator[str]:
    """Yield a sentence for each suite that the selections do not cover."""
    ordered = distinct(selections)
    newest_by_suite = {selection.suite: selection for selection in ordered}
    for suite, newest in newest_by_suite.items():
        same_version = [each for each in ordered if each.suite == suite and each.digest == newest.digest]
        if gap := _gap(same_version, committed):
            yield gap


def _gap(selections: Sequence[Selection], committed: bool) -> str | None:
    """Say what is missing from these selections, which are of one version of one suite, and oldest first."""
    newest = selections[-1]
    parts = selections
    if newest.lists_cases and not committed:
        parts = [newest]  # the code may have changed between them
    left_out = set(newest.left_out).intersection(*(part.left_out for part in parts))
    missing_shards = _missing_shards(selections)
    is_whole = not left_out if newest.lists_cases else not missing_shards
    if is_whole:
        return None
    covered = f"{newest.total - len(left_out)} of {newest.total} cases" if newest.lists_cases else "a part"
    sentence = f"covers {covered} of {newest.suite}"
    if labels := dict.fromkeys(part.label for part in parts if part.label):
        sentence += f" ({'; '.join(labels)})"
    if missing_shards:
        sentence += f". Missing shards: {', '.join(missing_shards[:MOST_SHARDS_NAMED])}"
    if len(parts) < len(selections):
        sentence += ". Runs of uncommitted code do not add up"
    return sentence


def _missing_shards(selections: Sequence[Selection]) -> list[str]:
    present: dict[tuple[tuple[str, ...], int], set[int]] = {}  # by the patterns and the number of shards
    for selection in selections:
        index, count = selection.shard
        present.setdefault((selection.patterns, count), set()).add(index)
    missing = []
    for (_, count), indices in present.items():
        last_with_cases = min(count, selections[0].total or count)
        missing += [f"{index}/{count}" for index in range(1, last_with_cases + 1) if index not in indices]
    return list(dict.fromkeys(missing))
