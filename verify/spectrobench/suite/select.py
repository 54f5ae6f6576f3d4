"""Choosing cases by pattern and by shard."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from spectrobench.suite.case import Case


def matches(case_id: str, pattern: str) -> bool:
    """Whole parts of the id, in order, with `*` and `?` as wildcards: `mel`, `mine/n_fft=512`, `*/cuda/*`."""
    glob = pattern.strip("/").replace("[", "[[]")
    return fnmatchcase(f"/{case_id}/", f"*[/,]{glob}[/,]*") or fnmatchcase(case_id, glob)


def select(cases: Sequence[Case], patterns: Sequence[str] = (), shard: tuple[int, int] = (1, 1)) -> list[Case]:
    """Cases matching any pattern, then share `shard[0]` of `shard[1]`. A full id selects that case alone."""
    ids = {case.id for case in cases}
    exact, loose = ids.intersection(patterns), [pattern for pattern in patterns if pattern not in ids]
    chosen = [c for c in cases if not patterns or c.id in exact or any(matches(c.id, p) for p in loose)]
    # Dealt out device by device, so that no shard gets only the cases of an absent GPU.
    mine = {case.id for case in sorted(chosen, key=lambda case: case.device)[shard[0] - 1 :: shard[1]]}
    return [case for case in chosen if case.id in mine]
