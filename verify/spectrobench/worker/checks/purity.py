"""Does a call leave its arguments and earlier results alone, and keep no state?"""

import numpy as np
import torch
from torch import Tensor

from spectrobench.results import Check
from spectrobench.stages import Port
from spectrobench.worker.checks.locate import locate
from spectrobench.worker.checks.refusals import refused
from spectrobench.worker.checks.trial import Answers, Trial

NEW_DATA = "new data at the same address"


def purity(trial: Trial) -> Answers:
    for each in dict.fromkeys([trial, trial.probed]):
        yield from _reuse_one_buffer(each, recorded=False)
        if each.case.supports("backward"):
            yield from _reuse_one_buffer(each, recorded=True)
    trial.forget()  # no later check uses the answers at the timed shape
    yield from _same_input_twice(trial.probed)
    yield from _another_middle(trial.probed)
    if trial.case.supports("backward") and not trial.lacks("second_backward"):
        yield from _one_graph_twice(trial.probed)
    if (threads := torch.get_num_threads()) != trial.case.threads:
        detail = f"it would be timed on {threads}. Leave that to the suite's `threads`"
        yield Check("fail", probe=f"the call changed torch's thread count from {trial.case.threads}", detail=detail)


def _reuse_one_buffer(trial: Trial, recorded: bool) -> Answers:
    workload, transform = trial.workload, trial.transform
    x, g = workload.tensor(trial.x), workload.tensor(trial.g)
    y = workload.record(x) if recorded else workload.forward(x)
    held = {"an earlier output": (transform.output, y, trial.output(y, x))}
    if recorded:
        gradient = workload.backward(x, y, g)
        held["an earlier gradient"] = transform.input, gradient, trial.like_input(gradient, x)
    yield _unchanged(trial, transform.input, x, trial.x, "the input was changed by the call")
    yield _unchanged(trial, transform.output, g, trial.g, "the cotangent was changed by the call")
    x.data.copy_(workload.tensor(trial.sample(1)))  # same tensor, address and version counter
    if recorded:
        yield from _beside_a_second_call(trial, x)
    else:
        yield from trial.compare_drawn("purity", {"value": trial.infer(x)}, 1, NEW_DATA)
    for name, (port, tensor, before) in held.items():
        yield _unchanged(trial, port, tensor, before, f"{name} was overwritten by a later call")


def _beside_a_second_call(trial: Trial, reused: Tensor) -> Answers:
    workload = trial.workload
    xs = [reused, workload.tensor(trial.x)]
    ys = [workload.record(x) for x in xs]
    gradients = workload.gradients(ys, xs, [workload.tensor(trial.g) for _ in xs])
    for draw, label, x, y, gradient in zip((1, 0), (NEW_DATA, "two calls in one graph"), xs, ys, gradients):
        results = {"value": trial.output(y, x), "gradient": trial.like_input(gradient, x)}
        yield from trial.compare_drawn("purity", results, draw, label)


def _same_input_twice(trial: Trial) -> Answers:
    """A caller may change an output in place, so none may be handed out again."""
    x = trial.workload.tensor(trial.short.x)
    first, second = trial.workload.forward(x), trial.workload.forward(x)
    if first.data_ptr() == second.data_ptr():
        yield Check("fail", probe="two calls on one input returned the same memory")


def _another_middle(trial: Trial) -> Answers:
    """A cache may know an input by its ends, by every so many samples, or by a sum. Two swapped ones change none."""
    x, g = trial.short.x, trial.short.g
    other, place = x.copy(), min(x.shape[-1] // 2 + 13, x.shape[-1] - 1)
    other[len(x) // 2, ..., [place - 1, place]] = x[len(x) // 2, ..., [place, place - 1]]
    expected, label = trial.expected(other, g), "an input that differs from the last one only in its middle"
    for call in (lambda a: {"value": trial.infer(a)}, lambda a: trial.run(a, g)):
        call(x)
        yield from trial.compare("purity", call(other), expected, label)


def _one_graph_twice(trial: Trial) -> Answers:
    """A backward may refuse to run twice, but not give a wrong answer from buffers that it has spent."""
    workload, label = trial.workload, "a second backward through one graph"
    x, second, expected = trial.short
    y = workload.record(leaf := workload.tensor(x))
    workload.gradients(y, [leaf], workload.tensor(trial.upstream_gradient(x.shape, 1)), retain=True)
    try:
        gradient = trial.gradient(leaf, y, workload.tensor(second))
    except Exception as error:
        yield refused(label, error)
    else:
        yield from trial.compare("purity", {"gradient": gradient}, expected, label)


def _unchanged(trial: Trial, port: Port, tensor: Tensor, before: np.ndarray, problem: str) -> Check:
    now = tensor.detach().cpu()
    after = (now if now.is_complex() else now.to(getattr(torch, trial.case.dtype))).resolve_conj().numpy()
    if np.array_equal(after, before) or np.array_equal(after, before, equal_nan=True):  # the second is slower
        return Check("pass")
    if after.shape != before.shape:
        return Check("fail", probe=problem, detail=f"its shape is now {after.shape}")
    row = int((after != before).reshape(len(after), -1).any(1).argmax())
    distance = np.nan_to_num(np.abs(after[row] - before[row]), nan=np.inf, posinf=np.inf)
    return Check("fail", probe=problem, detail=locate(port, distance, row))
