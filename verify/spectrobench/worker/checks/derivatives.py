"""Are the derivatives beyond the gradient right: the second order, and forward mode?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from spectrobench.errors import BadReference, Unsupported, declaration
from spectrobench.results import Check
from spectrobench.worker.checks.first_non_finite import traced
from spectrobench.worker.checks.probes import Findings, named_probe, optional_probe
from spectrobench.worker.checks.reference import REFERENCE_DIFFERENCES, against_own_differences
from spectrobench.worker.checks.trial import Trial

DROPPED = f"it is all zero: the second order is silently dropped; {declaration('second_order')}"
DESCRIPTIONS = {"curvature": "Hessian-vector product", "tangent": "derivative by the cotangent"}


def second_order(timed: Trial, front_end: Trial) -> Findings:
    """Compare the gradient's own derivative, with respect to both the input and the upstream gradient."""
    transform = timed.transform
    if transform.reference and not against_own_differences(timed, order=2) <= REFERENCE_DIFFERENCES:
        raise BadReference(
            f"the second order of the reference {transform.reference} does not match its own differences"
        )
    x, label = _first_input(timed)
    found = list(_second_order_probe(timed, "second_order", x, label))
    yield from found
    # Twice through the log of a narrow band, float32 decides little.
    is_undecided = any(result.status == "undecided" for result in found)
    has_network = front_end is not timed
    if is_undecided and not transform.output.axes and timed.has("float64"):  # a loss still needs an answer
        with timed.variant(timed.case.in_float64) as double:
            x, label = (double.x, double.label(0)) if has_network else (x.astype(float), label)
            yield from _second_order_probe(double, "second_order", x, f"{label} in float64")
    # One loss sums many errors, and a long clip holds worse cells. The front end on a short clip is a tighter check.
    if has_network or (is_undecided and not transform.has_target):
        x = front_end.noise_input("x", front_end.probe_shape(2))
        yield from _second_order_probe(front_end, "second_order", x, "noise")


def _first_input(trial: Trial) -> tuple[np.ndarray, str]:
    """Return noise of the timed length, or short noise for a loss, with its label."""
    if trial.transform.has_target:  # each of its terms costs as much as a front end
        return trial.noise_input("x", trial.probe_shape(2)), "noise"
    x = trial.sample(trial.first_noise_draw)
    if trial.has("other_shapes") and not trial.case.ragged:  # more rows would show no more
        x = x[:2]
    return x, trial.label(trial.first_noise_draw)


def second_order_at_silence(trial: Trial) -> Findings:
    kink = trial.transform.kink(order=2)
    if kink:
        raise Unsupported(kink)
    silence = trial.transform.as_input(np.zeros(trial.probe_shape(1), trial.case.dtype))
    return _second_order_probe(trial, "second_order_at_silence", silence, "digital silence")


def _second_order_probe(trial: Trial, check: str, x: np.ndarray, label: str) -> Findings:
    return named_probe(label, _compare_second_order(trial, check, x, label))


def _compare_second_order(trial: Trial, check: str, x: np.ndarray, label: str) -> Findings:
    g = trial.g if x.shape == trial.x.shape else trial.upstream_gradient(x.shape)  # the same, but not drawn again
    v = trial.noise_like("direction", x.shape)
    curvature, tangent = _differentiate_twice(trial, x, g, v)
    workload = trial.workload
    results = {
        "curvature": workload.read_gradient(curvature, workload.tensor(x)),
        "tangent": workload.read_output(tangent, x),
    }
    expected = trial.expected(x, g, v)
    for quantity, found in results.items():
        result = expected.compare(check, quantity, found, f"{DESCRIPTIONS[quantity]} on {label}")
        if result.status == "fail" and not found.any():
            result = replace(result, detail=DROPPED, missing_feature="second_order")
        if result.kind == "non_finite" and quantity == "curvature" and trial.has("torch_tensors"):
            result = replace(result, cause=traced(lambda: _differentiate_twice(trial, x, g, v)[0]) or "")
        yield result


def _differentiate_twice(trial: Trial, x: np.ndarray, g: np.ndarray, v: np.ndarray) -> Sequence[Tensor]:
    """What autograd leaves unconnected counts as zero, since that is what a user's training would get."""
    workload = trial.workload
    leaf = workload.tensor(x)
    upstream = workload.tensor(g).requires_grad_()
    gradient = workload.backward(leaf, workload.record(leaf), upstream, create_graph=True)
    if gradient.requires_grad:
        return torch.autograd.grad(gradient, (leaf, upstream), workload.tensor(v), materialize_grads=True)
    return torch.zeros_like(leaf), torch.zeros_like(upstream)


def forward_mode(trial: Trial) -> Findings:
    """The forward-mode derivative must be right or refused."""
    return optional_probe("forward-mode differentiation", _along_a_direction(trial))


def _along_a_direction(trial: Trial) -> Findings:
    workload = trial.workload
    x, g, _ = trial.short
    v = trial.noise_like("direction", x.shape)
    with forward_ad.dual_level(), torch.enable_grad():
        dual = forward_ad.make_dual(workload.tensor(x), workload.tensor(v))
        y, tangent = forward_ad.unpack_dual(workload.function(dual))
    if tangent is None:
        yield Check("fail", probe="the forward-mode derivative is silently dropped", kind="malformed")
        return
    results = {"value": workload.read_output(y, x), "tangent": workload.read_output(tangent, x)}
    yield from trial.compare("forward_mode", results, trial.expected(x, g, v), "noise")
