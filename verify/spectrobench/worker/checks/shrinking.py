"""Making a failing chunking as small as it can be while it still fails: few chunks, and short ones."""

from collections.abc import Callable

Sizes = tuple[int, ...]  # of the chunks of a clip, in samples
Fails = Callable[[Sizes], bool]

FEW_CHUNKS = 8  # up to this many are shortened one by one


def shrunk(sizes: Sizes, fails: Fails) -> Sizes:
    """Apply each way of shrinking in turn, until none helps. The result is the last chunking that `fails` accepted."""
    while True:
        before = sizes
        for step in (_without_later_chunks, _with_fewer_cuts, _with_shorter_chunks):
            sizes = step(sizes, fails)
        if sizes == before:
            return sizes


def _without_later_chunks(sizes: Sizes, fails: Fails) -> Sizes:
    return sizes[: _least(len(sizes), lambda count: fails(sizes[:count]))]


def _with_fewer_cuts(sizes: Sizes, fails: Fails) -> Sizes:
    """Join runs of neighbouring chunks, the longest runs first."""
    cuts = len(sizes) - 1  # that one attempt removes
    while cuts:
        start = 0
        while start < len(sizes) - 1:
            end = start + cuts + 1
            joined = (*sizes[:start], sum(sizes[start:end]), *sizes[end:])
            if fails(joined):
                sizes = joined
            else:
                start += cuts
        cuts = min(cuts // 2, len(sizes) - 1)
    return sizes


def _with_shorter_chunks(sizes: Sizes, fails: Fails) -> Sizes:
    if len(sizes) > FEW_CHUNKS:
        return sizes
    for index in reversed(range(len(sizes))):
        sizes = _with_one_shorter(sizes, index, fails)
    return sizes


def _with_one_shorter(sizes: Sizes, index: int, fails: Fails) -> Sizes:
    before, after = sizes[:index], sizes[index + 1 :]
    if fails(before + after):
        return before + after
    return *before, _least(sizes[index], lambda size: fails((*before, size, *after))), *after


def _least(known: int, fails: Callable[[int], bool]) -> int:
    """Find a number that fails while the one below it does not, given one that is known to fail.

    The search doubles from 1 before it bisects, since small numbers are the cheap ones to try.
    """
    passing = 0
    while known - passing > 1:
        number = min(max(1, 2 * passing), (passing + known) // 2)
        if fails(number):
            known = number
        else:
            passing = number
    return known
