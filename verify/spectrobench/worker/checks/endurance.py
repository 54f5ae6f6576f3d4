"""Are its memory and its results steady over hundreds of calls and lengths?"""

import gc
import tracemalloc
from collections.abc import Iterable

import torch

from spectrobench.results import Check, worst
from spectrobench.worker.checks.refusals import refusable_probe
from spectrobench.worker.checks.trial import Answers, Trial

FILLING, WATCHED = 270, 150  # lengths. A cache of up to 256 entries is full before memory is watched
EVERY = 30  # of the new lengths, this often one is held against the oracle
NOISE = 128 * 1024  # bytes of bookkeeping, ours included


def endurance(trial: Trial) -> Answers:
    trial = trial.probed.rebuilt()
    rows, samples = trial.probe_shape(1, at_least=1000)
    step, filling = (0, 10) if trial.lacks("other_shapes") else (1 + trial.transform.hop // 32, FILLING)
    shapes = [(rows, samples + step * index) for index in reversed(range(filling + WATCHED))]
    tracemalloc.start()
    try:
        yield worst("", _calls(trial, shapes[:filling], EVERY))
        before = _bytes_held()
        found = worst("", _calls(trial, shapes[filling:], None))
        growth = _bytes_held() - before
    finally:
        tracemalloc.stop()
    yield found
    yield from _calls(trial, [*shapes[:2], *shapes[-2:]], 1)
    if growth > NOISE + trial.short.x.nbytes:
        detail = "it keeps something of each call or length. Bound that cache, and keep no graph"
        yield Check("fail", probe=f"memory grew by {growth // 1024:,} KB over {WATCHED} more lengths", detail=detail)


def _calls(trial: Trial, shapes: Iterable[tuple[int, int]], every: int | None) -> Answers:
    """New data of each shape, and after it one known input."""
    for index, shape in enumerate(shapes):
        is_judged = every is not None and index % every == 0
        answers = _one_length(trial, index, shape, is_judged)
        yield from refusable_probe("clips of many lengths", answers, trial.case, "other_shapes")
        yield from trial.on_short("endurance", "one input among hundreds of calls")


def _one_length(trial: Trial, index: int, shape: tuple[int, int], is_judged: bool) -> Answers:
    x = trial.noise(f"endurance {index} {is_judged} {shape}", shape)
    if is_judged:
        yield from trial.both_ways("endurance", "one of hundreds of lengths", x)
    else:
        trial.infer(x)
        trial.run(x, trial.upstream_gradient(x.shape))


def _bytes_held() -> int:
    """By Python, by NumPy, and by tensors on any device."""
    gc.collect()
    tensors = (each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter))
    storages = {
        t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors if torch._C._has_storage(t)
    }
    return sum(storages.values()) + tracemalloc.get_traced_memory()[0]
