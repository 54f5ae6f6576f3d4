"""Does a call leave its arguments and earlier results alone? Does it survive a caller who changes them?"""

import numpy as np
import torch
from torch import Tensor

from spectrobench.results import Check
from spectrobench.stages import Port
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.failure_data import locate
from spectrobench.worker.checks.probes import Findings, named, named_probe, refused
from spectrobench.worker.checks.trial import Trial

NEW_DATA = "new data at the same address"
ONE_GRAPH = "two calls in one graph"
SECOND_BACKWARD = "a second backward through one graph"


def purity(timed: Trial, front_end: Trial) -> Findings:
    for trial in dict.fromkeys([timed, front_end]):
        yield from named_probe(NEW_DATA, _reuse_one_buffer(trial, in_grad_mode=False))
        if trial.has("backward"):
            yield from named_probe(NEW_DATA, _reuse_one_buffer(trial, in_grad_mode=True))
    timed.forget_drawn()  # no later check uses the answers at the timed shape
    yield from named_probe("the same input twice", _same_input_twice(front_end))
    yield from named_probe("another middle", _another_middle(front_end))
    if front_end.has("backward") and front_end.has("second_backward"):
        yield from named_probe(SECOND_BACKWARD, _one_graph_twice(front_end))
    yield named("the thread count", _thread_count(timed))


def _reuse_one_buffer(trial: Trial, in_grad_mode: bool) -> Findings:
    """Call once, write new data into the same input tensor, and call again. The first results must not change."""
    workload = trial.workload
    inputs, outputs = trial.transform.input, trial.transform.output
    x = workload.tensor(trial.x)
    g = workload.tensor(trial.g)
    y = workload.record(x) if in_grad_mode else workload.forward(x)
    held = {"an earlier output": (outputs, y, workload.read_output(y, x))}
    if in_grad_mode:
        gradient = workload.backward(x, y, g)
        held["an earlier gradient"] = inputs, gradient, workload.read_gradient(gradient, x)
    yield named("the input", _unchanged(trial, inputs, x, trial.x, "the input was changed by the call"))
    yield named(
        "the upstream gradient", _unchanged(trial, outputs, g, trial.g, "the cotangent was changed by the call")
    )
    x.data.copy_(workload.tensor(trial.sample(1)))  # same tensor, address and version counter
    if in_grad_mode:
        yield from _beside_a_second_call(trial, x)
    else:
        yield from trial.compare_drawn("purity", {"value": trial.infer(x)}, 1, NEW_DATA)
    for label, (port, tensor, before) in held.items():
        yield named(label, _unchanged(trial, port, tensor, before, f"{label} was overwritten by a later call"))


def _beside_a_second_call(trial: Trial, reused: Tensor) -> Findings:
    """Run the reused tensor and the timed input through one backward."""
    workload = trial.workload
    xs = [reused, workload.tensor(trial.x)]
    ys = [workload.record(x) for x in xs]
    gradients = workload.gradients(ys, xs, [workload.tensor(trial.g) for _ in xs])
    for draw, label, x, y, gradient in zip((1, 0), (NEW_DATA, ONE_GRAPH), xs, ys, gradients):
        results = {"value": workload.read_output(y, x), "gradient": workload.read_gradient(gradient, x)}
        yield from named_probe(label, trial.compare_drawn("purity", results, draw, label))


def _unchanged(trial: Trial, port: Port, tensor: Tensor, before: np.ndarray, problem: str) -> Check:
    now = tensor.detach().cpu()
    after = (now if now.is_complex() else now.to(getattr(torch, trial.case.dtype))).resolve_conj().numpy()
    if np.array_equal(after, before) or np.array_equal(after, before, equal_nan=True):  # the second is slower
        return Check("pass")
    if after.shape != before.shape:
        return Check("fail", probe=problem, detail=f"its shape is now {after.shape}", kind="side_effect")
    row = int((after != before).reshape(len(after), -1).any(1).argmax())
    distance = np.nan_to_num(np.abs(after[row] - before[row]), nan=np.inf, posinf=np.inf)
    return Check("fail", probe=problem, detail=locate(port, distance, row), kind="side_effect")


def _same_input_twice(trial: Trial) -> Findings:
    """A caller may change an output in place, so none may be handed out again."""
    x = trial.workload.tensor(trial.short.x)
    first = trial.workload.forward(x)
    second = trial.workload.forward(x)
    if first.data_ptr() == second.data_ptr():
        yield Check("fail", probe="two calls on one input returned the same memory", kind="side_effect")


def _another_middle(trial: Trial) -> Findings:
    """Swap two samples in the middle, which fools a cache that knows an input by its ends, some samples or its sum."""
    x, g, _ = trial.short
    row = len(x) // 2
    place = min(x.shape[-1] // 2 + 13, x.shape[-1] - 1)
    other = x.copy()
    other[row, ..., [place - 1, place]] = x[row, ..., [place, place - 1]]
    expected = trial.expected(other, g)
    label = "an input that differs from the last one only in its middle"
    trial.infer(x)
    yield from trial.compare("purity", {"value": trial.infer(other)}, expected, label)
    if trial.has("backward"):
        trial.run(x, g)
        yield from trial.compare("purity", trial.run(other, g), expected, label)


def _one_graph_twice(trial: Trial) -> Findings:
    """A backward may refuse to run twice, but must not give a wrong answer from buffers that it has used up."""
    workload = trial.workload
    x, g, expected = trial.short
    leaf = workload.tensor(x)
    y = workload.record(leaf)
    workload.gradients(y, [leaf], workload.tensor(trial.upstream_gradient(x.shape, 1)), retain=True)
    try:
        gradient = trial.gradient(leaf, y, workload.tensor(g))
    except Exception as error:
        yield refused(SECOND_BACKWARD, error)
    else:
        yield from trial.compare("purity", {"gradient": gradient}, expected, SECOND_BACKWARD)


def _thread_count(trial: Trial) -> Check:
    threads = torch.get_num_threads()
    if threads == trial.case.threads:
        return Check("pass")
    probe = f"the call changed torch's thread count from {trial.case.threads}"
    detail = f"it would be timed on {threads}. Leave that to the suite's `threads`"
    return Check("fail", probe=probe, detail=detail, kind="side_effect")


def in_place(trial: Trial) -> Findings:
    """If the input or the output is changed in place before backward, the gradient must be right or refused."""
    for changed in ("input", "output"):
        yield from named_probe(f"the {changed}", _after_a_change_in_place(trial, changed))


def _after_a_change_in_place(trial: Trial, changed: str) -> Findings:
    workload = trial.workload
    label = f"an {changed} changed in place before backward"
    leaf = workload.tensor(trial.short.x).requires_grad_()
    x = leaf.clone()
    y = workload.record(x)
    try:
        (x if changed == "input" else y).add_(1)  # which leaves the right gradient as it is
        gradient = workload.backward(leaf, y, workload.tensor(trial.short.g))
    except Exception as error:
        if stops_the_case(error):
            raise
        yield Check("pass", probe=f"it refuses {label}", kind="refusal")
    else:
        results = {"gradient": workload.read_gradient(gradient, leaf)}
        yield from trial.compare("in_place", results, trial.short.expected, label)
