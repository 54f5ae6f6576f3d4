"""Does each trainable parameter get a gradient, and does that match central differences?"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from spectrobench.results import Check
from spectrobench.suite.modes import PLAIN
from spectrobench.worker.checks.expected import ILL_CONDITIONED
from spectrobench.worker.checks.trial import Answers, Trial

DIRECTIONS = 3
# As shares of a parameter's RMS. It is first moved up by at least the longest step, so that none of its zeros lies
# on the kink of a clamp, and none turns negative under a logarithm.
MOVE = 1e-2
STEPS = {"float64": (1e-6, 1e-7, 1e-8), "float32": (4e-3, 1e-3, 2.5e-4, 6e-5)}
SPREAD = 4  # an error along one random direction is Gaussian, and this many times its typical size is rare

Values = Mapping[str, np.ndarray]


class Slope(NamedTuple):
    """Of the output along a direction, under the timed cotangent."""

    value: float
    typical: float  # its size under any random cotangent
    doubt: float


def parameters(trial: Trial) -> Answers:
    trial = trial.probed
    trainable = trial.workload.subject.parameters
    if not (trainable and trial.case.supports("backward")):
        return
    x = trial.sample(1 if trial.case.recording else 0)
    start, rng = {name: _array(each) for name, each in trainable.items()}, trial.signals.generator("parameters")
    moved = {name: a + (MOVE * _scale(a) * rng.uniform(0.5, 1, a.shape)).astype(a.dtype) for name, a in start.items()}
    at_start = _gradients(trial, x)
    with _set_to(trial, moved):
        gradients = _gradients(trial, x)
    plain = replace(trial.case, mode=PLAIN) if trial.lacks("float64") else trial.case.in_float64
    with trial.variant(plain) as twin:
        for name, gradient in gradients.items():
            if gradient is None or not gradient.any():
                detail = "it is detached or unused. If it is not meant to learn, make it a buffer"
                yield Check("fail", probe=f"parameter {name} never learns: it gets no gradient", detail=detail)
            elif not all(np.isfinite(each).all() for each in (gradient, at_start[name]) if each is not None):
                yield Check("fail", probe=f"non-finite gradient of parameter {name}")
            else:
                yield from _against_differences(trial, twin.probed, x, moved, name, gradient, _scale(start[name]))


def _gradients(trial: Trial, x: np.ndarray) -> dict[str, np.ndarray | None]:
    workload, trainable = trial.workload, trial.workload.subject.parameters
    y = workload.record(leaf := workload.tensor(x))
    found = workload.gradients(y, [leaf, *trainable.values()], workload.tensor(trial.g))[1:]
    return {name: None if each is None else _array(each) for name, each in zip(trainable, found)}


def _against_differences(
    trial: Trial, twin: Trial, x: np.ndarray, at: Values, name: str, gradient: np.ndarray, scale: float
) -> Answers:
    probe, rng = f"parameter {name} against central differences in {twin.case.dtype}", trial.signals.generator(name)
    declared = trial.limits.declared("parameters")
    precision = max(trial.limits.derived[0], trial.sensitivity.get("gradient", 0.0))
    for _ in range(DIRECTIONS):
        v = scale * rng.choice([-1.0, 1.0], gradient.shape)
        if np.iscomplexobj(gradient):
            v = v + 1j * scale * rng.choice([-1.0, 1.0], gradient.shape)
        slope = _slope(twin, x, trial.g, at, name, v, precision)
        size = max(slope.typical, float(np.linalg.norm(gradient.ravel() * v.ravel())))
        limit = declared.limit if declared else SPREAD * (precision + slope.doubt / size)
        error = abs(np.vdot(gradient, v).real - slope.value) / size
        if error > limit or SPREAD * slope.doubt / size <= trial.case.mode.ceiling:
            yield Check.measured(error, limit, probe, "its gradient is not the derivative of forward")
        else:
            yield Check("undecided", probe=probe, detail=ILL_CONDITIONED)


def _slope(twin: Trial, x: np.ndarray, g: np.ndarray, at: Values, name: str, v: np.ndarray, wanted: float) -> Slope:
    """Each step is doubted by its distance from the next, and by one value's rounding. The least doubted one counts."""
    eps, typical_g = np.finfo(twin.case.dtype).eps, np.linalg.norm(g) / np.sqrt(g.size)
    x = x.astype(np.result_type(x, twin.case.dtype))
    slopes, last = [], None
    for step in STEPS[twin.case.dtype]:
        ends = []
        for side in (step, -step):
            with _set_to(twin, {**at, name: at[name] + side * v}):
                ends.append(twin.infer(x))
        change = (ends[0] - ends[1]).astype(np.result_type(g, float)) / (2 * step)
        if last is not None:
            doubt = np.nan_to_num(np.linalg.norm(change - last) + eps * np.abs(ends[0]).max() / step, nan=np.inf)
            slopes.append(Slope(np.vdot(g, change).real, typical_g * np.linalg.norm(change), typical_g * doubt))
            if slopes[-1].doubt <= wanted * slopes[-1].typical:
                break
        last = change
    return min(slopes, key=lambda slope: slope.doubt)


@contextlib.contextmanager
def _set_to(trial: Trial, values: Values) -> Iterator[None]:
    """In place, as an optimiser does it."""
    trainable = trial.workload.subject.parameters
    before = {name: _array(each) for name, each in trainable.items()}

    def assign(arrays: Values) -> None:
        with torch.no_grad():
            for name, array in arrays.items():
                trainable[name].copy_(torch.as_tensor(array))

    assign(values)
    try:
        yield
    finally:
        assign(before)


def _array(tensor: Tensor) -> np.ndarray:
    dense = tensor.detach().to_dense().cpu()
    return dense.to(torch.promote_types(dense.dtype, torch.float32), copy=True).resolve_conj().numpy()


def _scale(array: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.abs(array) ** 2))) or 1.0
