"""Differentiating twice, and holding the result against the oracle."""

from dataclasses import replace

import numpy as np
import torch

from spectrobench.errors import declaration
from spectrobench.transforms.transform import Derivatives
from spectrobench.worker.checks.trial import Answers, Trial

DROPPED = f"it is all zero: the second order is silently dropped; {declaration('second_order')}"
NAMES = {"curvature": "Hessian-vector product", "tangent": "derivative by the cotangent"}


def compare_second_order(trial: Trial, check: str, x: np.ndarray, label: str) -> Answers:
    g = trial.g if x.shape == trial.x.shape else trial.upstream_gradient(x.shape)  # the same, but not drawn again
    v = trial.like("direction", x.shape)
    results = _differentiate_twice(trial, x, g, v)
    expected = trial.expected(x, g, v)
    for quantity, found in results.items():
        result = expected.compare(check, quantity, found, f"{NAMES[quantity]} on {label}")
        if result.status == "fail" and not found.any():
            result = replace(result, detail=DROPPED, missing_feature="second_order")
        yield result


def _differentiate_twice(trial: Trial, x: np.ndarray, g: np.ndarray, v: np.ndarray) -> Derivatives:
    """What autograd leaves unconnected counts as zero, since that is what a user's training would get."""
    workload = trial.workload
    leaf, cotangent = workload.tensor(x), workload.tensor(g).requires_grad_()
    gradient = workload.backward(leaf, workload.record(leaf), cotangent, create_graph=True)
    found = torch.zeros_like(leaf), torch.zeros_like(cotangent)
    if gradient.requires_grad:
        found = torch.autograd.grad(gradient, (leaf, cotangent), workload.tensor(v), materialize_grads=True)  # type: ignore[assignment]
    return {"curvature": trial.like_input(found[0], leaf), "tangent": trial.output(found[1], x)}
