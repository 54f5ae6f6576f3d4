"""Is it right over many calls: while all results are held, from two threads at once, and hundreds of times in a row?"""

import gc
import time
import tracemalloc
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from spectrobench.errors import Unsupported
from spectrobench.results import Check, worst
from spectrobench.transforms.transform import Derivatives
from spectrobench.worker.checks.probes import Findings, named, named_probe, refusable_probe
from spectrobench.worker.checks.trial import Trial

HELD = 17  # results at once, which is past a pool of 16 buffers
HELD_AT_THE_TIMED_SHAPE = 3  # for a subject that takes no short clips
DISTINCT_INPUTS = 7  # the calls repeat these. No pool is a multiple of it

CALLS_PER_THREAD = 10  # in each grad mode

FILLING_LENGTHS = 270  # these fill a cache of up to 256 entries before memory is watched
WATCHED_LENGTHS = 150
COMPARED_EVERY = 30  # one in this many new lengths is compared with the oracle
BOOKKEEPING = 128 * 1024  # bytes by which memory may grow, spectrobench's own included


def live_results(trial: Trial) -> Findings:
    """Hold many results at once. Code that returns buffers from a pool is right only while a few are held."""
    if reason := trial.lacks("whole_results"):
        raise Unsupported(reason)
    count = HELD if trial.has("other_shapes") else HELD_AT_THE_TIMED_SHAPE
    shape = trial.probe_shape(1, at_least=1000)
    xs = [trial.noise_input(f"live {index % DISTINCT_INPUTS}", shape) for index in range(count)]
    g = trial.upstream_gradient(xs[0].shape)
    alone = [trial.run(x, g) for x in xs[:DISTINCT_INPUTS]]
    workload = trial.workload

    def compare(index: int, quantity: str, found: np.ndarray, label: str) -> Findings:
        """Only the first result needs the oracle, and any that differs from the same call made alone."""
        if index == 0 or not np.array_equal(found, alone[index % DISTINCT_INPUTS][quantity]):
            yield from trial.compare("live_results", {quantity: found}, trial.expected(xs[index], g), label)

    def hold_outputs(label: str) -> Findings:
        outputs = [workload.forward(workload.tensor(x)) for x in xs]
        for index, y in enumerate(outputs):
            yield from compare(index, "value", workload.read_output(y, xs[index]), label)

    def hold_graphs(label: str) -> Findings:
        leaves = [workload.tensor(x) for x in xs]
        outputs = [workload.record(leaf) for leaf in leaves]
        workload.forward(workload.tensor(xs[1]))  # as a validation step between them would
        order = trial.signals.generator("order").permutation(count).tolist()
        gradients = {index: workload.backward(leaves[index], outputs[index], workload.tensor(g)) for index in order}
        for index, leaf in enumerate(leaves):
            yield from compare(index, "value", workload.read_output(outputs[index], leaf), label)
            yield from compare(index, "gradient", workload.read_gradient(gradients[index], leaf), label)

    yield from named_probe("outputs held", hold_outputs(f"{count} outputs held at once"))
    if trial.has("backward"):
        yield from named_probe("graphs held", hold_graphs(f"{count} graphs held at once"))


class _YieldsAfterEachOperation(TorchFunctionMode):
    """Lets the other thread run after each operation, so that a race shows on a busy machine too."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        time.sleep(1e-5)
        return result


def two_threads(trial: Trial) -> Findings:
    label = "calls from two threads"
    return named_probe(label, _from_two_threads(trial, label))


def _from_two_threads(trial: Trial, label: str) -> Findings:
    first, g, first_expected = trial.short
    second = trial.noise_like("other thread", first.shape)

    def calls(x: np.ndarray) -> list[Derivatives]:
        trial.workload.set_flags()  # the current device is each thread's own
        with _YieldsAfterEachOperation():
            inferred = [{"value": trial.infer(x)} for _ in range(CALLS_PER_THREAD)]
            return inferred + [trial.run(x, g) for _ in range(CALLS_PER_THREAD)]

    with ThreadPoolExecutor(2) as pool:
        by_thread = list(pool.map(calls, [first, second]))
    for expected, runs in zip((first_expected, trial.expected(second, g)), by_thread):
        for results in runs:
            yield from trial.compare("two_threads", results, expected, label)


def endurance(trial: Trial) -> Findings:
    """Call a new instance on hundreds of lengths. Its results must stay right, and its memory must stop growing."""
    trial = trial.rebuilt()
    rows, samples = trial.probe_shape(1, at_least=1000)
    varies_length = all(map(trial.has, ("other_shapes", "many_lengths", "other_chunks")))
    step = 1 + trial.transform.hop // 32 if varies_length else 0
    filling = FILLING_LENGTHS if varies_length else 10
    shapes = [(rows, samples + step * index) for index in reversed(range(filling + WATCHED_LENGTHS))]
    tracemalloc.start()
    try:
        # Only the worst result is kept of each phase, so that the results take no memory themselves.
        yield worst("", _calls(trial, shapes[:filling], COMPARED_EVERY))
        before = _bytes_held(trial)
        found = worst("", _calls(trial, shapes[filling:], compared_every=None))
        growth = _bytes_held(trial) - before
    finally:
        tracemalloc.stop()
    yield found
    yield from _calls(trial, [*shapes[:2], *shapes[-2:]], compared_every=1)
    if growth > BOOKKEEPING + trial.short.x.nbytes:
        probe = f"memory grew by {growth // 1024:,} KB over {WATCHED_LENGTHS} more {'lengths' if step else 'inputs'}"
        detail = "it keeps something of each call or length. Bound that cache, and keep no graph"
        yield named("memory", Check("fail", probe=probe, detail=detail, kind="side_effect"))


def _calls(trial: Trial, shapes: Iterable[tuple[int, int]], compared_every: int | None) -> Findings:
    """Call the implementation on new data of each shape, and after each on one known input."""
    for index, shape in enumerate(shapes):
        is_compared = compared_every is not None and index % compared_every == 0
        findings = _one_length(trial, index, shape, is_compared)
        yield from refusable_probe("clips of many lengths", findings, trial.subject, "other_shapes")
        known = trial.compare_on_short("endurance", "one input among hundreds of calls")
        yield from named_probe("a known input", known)


def _one_length(trial: Trial, index: int, shape: tuple[int, int], is_compared: bool) -> Findings:
    x = trial.noise_input(f"endurance {index} {is_compared} {shape}", shape)
    if is_compared:
        yield from trial.compare_on("endurance", "one of hundreds of lengths", x)
    else:
        trial.infer(x)
        trial.run(x, trial.upstream_gradient(x.shape))


def _bytes_held(trial: Trial) -> int:
    """Count the memory of Python's objects, of tensors on any device, and of the arrays of the subject's runtime."""
    gc.collect()
    tensors = (each for each in gc.get_objects() if type(each) in (torch.Tensor, torch.nn.Parameter))
    storages = (tensor.untyped_storage() for tensor in tensors if torch._C._has_storage(tensor))
    sizes = {storage.data_ptr(): storage.nbytes() for storage in storages}
    return sum(sizes.values()) + trial.subject.bytes_held() + tracemalloc.get_traced_memory()[0]
