"""Choosing cases by pattern and by shard."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from spectrobench.suite.case import Case


def matching(ids: Iterable[str], pattern: str) -> list[str]:
    """Return the ids that match a pattern such as `mel`, `mine/n_fft=512` or `*/cuda/*`.

    A pattern matches whole parts of an id, in order, with `*` and `?` as wildcards. Each axis is a part of its own, and
    axes that the pattern does not name may be skipped.
    """
    glob = pattern.strip("/").replace(",", "/")
    candidates = list(ids)
    for piece in set(re.split("[*?/]", glob)):  # this is far quicker than the expression below, and leaves few ids
        candidates = [case_id for case_id in candidates if piece in case_id]
    if not candidates:
        return []
    escaped = glob.replace("[", "[[]")
    expression = re.compile(fnmatch.translate(f"*/{escaped}/*"))
    named_axes = re.findall(r"\w+=", glob)

    def fits(case_id: str) -> bool:
        path = f"/{case_id.replace(',', '/')}/"
        if expression.match(path):
            return True
        without_other_axes = re.sub(r"/(\w+=)[^/]*", lambda axis: axis[0] if axis[1] in named_axes else "", path)
        return bool(expression.match(without_other_axes))

    return [case_id for case_id in candidates if fits(case_id)]


def select(cases: Sequence[Case], patterns: Sequence[str] = (), shard: tuple[int, int] = (1, 1)) -> list[Case]:
    """Return one shard of the cases that match any of the patterns. A full id selects that case alone."""
    ids = {case.id for case in cases}
    wanted: set[str] = set()
    for pattern in patterns:
        wanted.update([pattern] if pattern in ids else matching(ids, pattern))
    chosen = [case for case in cases if not patterns or case.id in wanted]
    # The cases are dealt out device by device, so that no shard gets only those of an absent GPU.
    number, count = shard
    by_device = sorted(chosen, key=lambda case: case.device)
    in_shard = {case.id for case in by_device[number - 1 :: count]}
    return [case for case in chosen if case.id in in_shard]
