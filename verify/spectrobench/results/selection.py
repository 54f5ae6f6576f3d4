"""Which part of a suite a command covered, and whether several parts make a whole."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from spectrobench.suite.case import Suite, digest


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Selection:
    suite: str
    digest: str = ""  # of all the suite's cases; empty in a record that did not keep them
    total: int = 0
    left_out: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    shard: tuple[int, int] = (1, 1)
    created: str = field(default_factory=now)

    @classmethod
    def of(cls, key: str, suite: Suite, covered: set[str]) -> "Selection":
        cases = digest([(case.id, case.version_hash) for case in suite.cases])
        left_out = tuple(case.id for case in suite.cases if case.id not in covered)
        return cls(key, cases, len(suite.cases), left_out, suite.patterns, suite.shard)

    @property
    def label(self) -> str:
        """As it was typed. Empty for the whole suite."""
        shard = ["--shard {}/{}".format(*self.shard)] if self.shard[1] > 1 else []
        return " ".join([*(f"--case {pattern}" for pattern in self.patterns), *shard])


def distinct(selections: Iterable[Selection]) -> tuple[Selection, ...]:
    """Oldest first, and of equal ones the newest."""
    ordered = sorted(selections, key=_age)
    return tuple(sorted({replace(each, created=""): each for each in ordered}.values(), key=_age))


def _age(selection: Selection) -> tuple[str, str]:
    return selection.created, repr(selection)


def gaps(selections: Sequence[Selection], committed: bool) -> Iterator[str]:
    """A sentence for each suite that is not covered. Parts add up only on one commit and one version of the suite."""
    ordered = distinct(selections)
    for suite, newest in {each.suite: each for each in ordered}.items():
        alike = [each for each in ordered if (each.suite, each.digest) == (suite, newest.digest)]
        parts = alike if committed or not newest.digest else [newest]
        left_out = set(newest.left_out).intersection(*(each.left_out for each in parts))
        missing = _missing_shards(alike)
        if not left_out and (newest.digest or not missing):
            continue
        labels = "; ".join(dict.fromkeys(filter(None, (each.label for each in parts))))
        covered = f"{newest.total - len(left_out)} of {newest.total} cases" if newest.total else "a part"
        sentence = f"covers {covered} of {suite}" + (f" ({labels})" if labels else "")
        if missing:
            sentence += f". Missing shards: {', '.join(missing[:100])}"
        if len(parts) < len(alike):
            sentence += ". Runs of uncommitted code do not add up"
        yield sentence


def _missing_shards(parts: Sequence[Selection]) -> list[str]:
    missing = []
    for patterns, count in dict.fromkeys((each.patterns, each.shard[1]) for each in parts):
        present = {each.shard[0] for each in parts if (each.patterns, each.shard[1]) == (patterns, count)}
        filled = min(count, parts[0].total or count)  # further shards hold no case
        missing += [f"{index}/{count}" for index in range(1, filled + 1) if index not in present]
    return list(dict.fromkeys(missing))
