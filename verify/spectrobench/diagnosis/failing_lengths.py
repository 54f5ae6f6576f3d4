"""Finding the rule by which some lengths of a clip make the code raise, and others do not."""

import bisect
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from spectrobench.diagnosis.frame_measurement import next_length_with_more_frames
from spectrobench.errors import Unsupported

Count = Callable[[int], int]  # from a clip's length to its frames
MULTIPLES = (2, 3, 4, 8, 16, 32, 64)
MOST_STACKED = 4


class _Counter(NamedTuple):
    unit: str
    count: Count
    hop: int


class LengthRule(NamedTuple):
    text: str  # it follows "it raises on"
    working: int  # a length on which it does not


def rule_of_lengths(
    raises: Callable[[int], bool], failing: int, usable: range, unit: str, frames: list[Count], other: int
) -> LengthRule | None:
    """Say on which lengths the code raises, or return None if it does on all that were tried.

    `frames` are the ways to count a clip's frames, and `other` is one more length that is worth trying.
    """
    raises = functools.cache(raises)
    counters = [*(each for count in frames for each in _counters(count, failing)), _Counter(unit, lambda n: n, 1)]
    tried = sorted({failing, *(n for n in (other, *_lengths_to_try(failing, counters)) if n in usable)})
    working = [n for n in tried if not raises(n)]
    if not working:
        return None
    nearest = min(working, key=lambda n: abs(n - failing))
    for text, predicts in _rules_of_multiples(counters):
        if all(predicts(n) == raises(n) for n in tried):
            return LengthRule(f"{text}, as at {failing:,} {unit}, but not at {nearest:,}", nearest)
    raising = [n for n in tried if raises(n)]
    if raising[-1] < working[0]:
        between = range(raising[-1], working[0] + 1)
        shortest = between[bisect.bisect_left(between, True, key=lambda n: not raises(n))]
        return LengthRule(f"fewer than {shortest:,} {unit}", shortest)
    if working[-1] < raising[0]:
        between = range(working[-1], raising[0] + 1)
        longest = between[bisect.bisect_left(between, True, key=raises) - 1]
        return LengthRule(f"more than {longest:,} {unit}", longest)
    return LengthRule(f"{failing:,} {unit}, but not on {nearest:,}", nearest)


def _counters(count: Count, near: int) -> Iterator[_Counter]:
    """Count the frames, and also the shorter ones of which they would be stacks."""
    try:
        grown = next_length_with_more_frames(count, near)
        period = next_length_with_more_frames(count, grown) - grown
    except Unsupported:
        return
    frames_when_grown = count(grown)
    for stacked in (each for each in range(1, MOST_STACKED + 1) if period % each == 0):
        hop = period // stacked
        at_zero = stacked * frames_when_grown * hop - grown
        yield _Counter(f"frames at a hop of {hop:,}", functools.partial(_whole_hops, at_zero, hop), hop)


def _whole_hops(at_zero: int, hop: int, samples: int) -> int:
    return (at_zero + samples) // hop


def _lengths_to_try(failing: int, counters: list[_Counter]) -> Iterator[int]:
    yield from (failing // 4, failing // 2, 2 * failing, 4 * failing + 1)
    yield from (failing + 37 * step**2 for step in range(1, 7))  # these follow no hop
    for _, count, hop in counters:
        yield from (failing + steps * hop for steps in range(1, 6))
        yield from (failing + -count(failing) % multiple * hop for multiple in MULTIPLES)
        yield from (failing + -failing % hop + steps * hop for steps in range(2))


def _rules_of_multiples(counters: list[_Counter]) -> Iterator[tuple[str, Callable[[int], bool]]]:
    def rule(count: Count, multiple: int, is_one: bool) -> Callable[[int], bool]:
        return lambda samples: (count(samples) % multiple == 0) == is_one

    hops = [counter.hop for counter in counters if counter.hop > 1]
    for unit, count, hop in counters:
        yield f"an odd count of {unit}", rule(count, 2, False)
        yield f"an even count of {unit}", rule(count, 2, True)
        of_whole_hops = hops if hop == 1 else []
        for multiple in (*MULTIPLES[1:], *of_whole_hops):
            yield f"a count of {unit} that is no multiple of {multiple:,}", rule(count, multiple, False)
            yield f"a count of {unit} that is a multiple of {multiple:,}", rule(count, multiple, True)
