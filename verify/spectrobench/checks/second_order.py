"""Is the gradient's own derivative right, with respect to both the input and the cotangent?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from spectrobench.checks.trial import Results, Trial
from spectrobench.errors import Unsupported
from spectrobench.verdict import Check
from spectrobench.workload import signals

NAMES = {"curvature": "Hessian-vector product", "tangent": "derivative by the cotangent"}


def second_order(trial: Trial) -> Iterator[Check]:
    trial.require("backward", "second_order")
    draw = int(trial.case.recording is not None)
    found = list(_compare(trial, "second_order", trial.sample(draw), trial.label(draw)))
    yield from found
    # Twice through the log of a narrow band, float32 decides little. The dense layers still need an answer.
    undecided = any(each.status == "undecided" for each in found)
    if trial.case.layers and undecided and trial.case.supports("float64") and trial.workload.device.has_float64:
        with trial.variant(dtype="float64", mode="eager") as double:
            yield from _compare(double, "second_order", double.x, "the training step in float64")
    if trial.case.layers:  # one loss sums many errors; the front end on its own gives a tighter check
        front = trial.front_end
        yield from _compare(front, "second_order", signals.noise(front.case, "x", front.probe_shape(2)), "noise")


def second_order_at_silence(trial: Trial) -> Iterator[Check]:
    trial.require("backward", "second_order")
    front, power = trial.front_end, trial.case.params.power
    if power is not None and power < 2 and not trial.case.implementation.floor_add:
        raise Unsupported(f"power {power:g} has no second derivative at silence")
    silence = np.zeros(front.probe_shape(1), trial.case.dtype)
    yield from _compare(front, "second_order_at_silence", silence, "digital silence")


def _compare(trial: Trial, check: str, x: np.ndarray, label: str) -> Iterator[Check]:
    g, v = signals.cotangent(trial.case, x.shape), signals.noise(trial.case, "direction", x.shape)
    results = _differentiate_twice(trial, x, g, v)
    reference = trial.reference(x, g, v)
    for quantity, found in results.items():
        result = reference.compare(check, quantity, found, f"{NAMES[quantity]} on {label}")
        if result.status == "fail" and not found.any():
            result = replace(result, detail="it is all zero: the second order is silently dropped")
        yield result


def _differentiate_twice(trial: Trial, x: np.ndarray, g: np.ndarray, v: np.ndarray) -> Results:
    """What autograd leaves unconnected counts as zero, since that is what a user's training would get."""
    workload = trial.workload
    leaf, cotangent = workload.tensor(x), workload.tensor(g).requires_grad_()
    gradient = workload.backward(leaf, workload.record(leaf), cotangent, create_graph=True)
    found = torch.zeros_like(leaf), torch.zeros_like(cotangent)
    if gradient.requires_grad:
        found = torch.autograd.grad(gradient, (leaf, cotangent), workload.tensor(v), materialize_grads=True)  # type: ignore[assignment]
    return {"curvature": trial.like_input(found[0], leaf), "tangent": trial.output(found[1], x)}
