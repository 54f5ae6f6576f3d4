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
from spectrobench.worker.checks.probes import Findings, named, named_probe
from spectrobench.worker.checks.trial import LEARNED, Trial

DIRECTIONS = 3
# These are fractions of a parameter's RMS. The parameter is first moved up by at least the longest step, so that none
# of its zeros lies on the kink of a clamp, and none turns negative under a logarithm.
MOVE = 1e-2
STEPS = {"float64": (1e-6, 1e-7, 1e-8), "float32": (4e-3, 1e-3, 2.5e-4, 6e-5)}
SPREAD = 4  # an error along one random direction is Gaussian, and this many times its typical size is rare

Values = Mapping[str, np.ndarray]  # of the parameters, by name


class Slope(NamedTuple):
    """The central difference of <g, output> along one direction, for the timed upstream gradient g."""

    value: float
    typical: float  # its size for any random upstream gradient
    uncertainty: float


def parameters(trial: Trial) -> Findings:
    trainable = trial.subject.parameters
    if not trainable or trial.lacks("backward"):
        return
    x = trial.sample(trial.first_noise_draw)
    start = {name: _array(each) for name, each in trainable.items()}
    rng = trial.signals.generator("parameters")
    moved = {name: a + (MOVE * _rms(a) * rng.uniform(0.5, 1, a.shape)).astype(a.dtype) for name, a in start.items()}
    at_start = _gradients(trial, x)
    with _set_to(trial, moved):
        gradients = _gradients(trial, x)
    # The differences are taken on a second instance, which is as precise as the implementation can be.
    most_precise = trial.case.in_float64 if trial.has("float64") else replace(trial.case, mode=PLAIN)
    with trial.variant(most_precise) as precise:
        for name, gradient in gradients.items():
            label = f"parameter {name}"
            if gradient is None or not gradient.any():
                probe = f"{label} never learns: it gets no gradient"
                detail = "it is detached or unused. If it is not meant to learn, make it a buffer"
                yield named(label, Check("fail", probe=probe, detail=detail, kind="malformed", quantity=LEARNED))
            elif not all(np.isfinite(each).all() for each in (gradient, at_start[name]) if each is not None):
                probe = f"non-finite gradient of {label}"
                yield named(label, Check("fail", probe=probe, kind="non_finite", quantity=LEARNED))
            else:
                findings = _against_differences(trial, precise, x, moved, name, gradient, _rms(start[name]))
                yield from named_probe(label, findings)


def _gradients(trial: Trial, x: np.ndarray) -> dict[str, np.ndarray | None]:
    workload = trial.workload
    trainable = trial.subject.parameters
    leaf = workload.tensor(x)
    y = workload.record(leaf)
    _, *found = workload.gradients(y, [leaf, *trainable.values()], workload.tensor(trial.g))
    return {name: None if each is None else _array(each) for name, each in zip(trainable, found)}


def _against_differences(
    trial: Trial, precise: Trial, x: np.ndarray, at: Values, name: str, gradient: np.ndarray, scale: float
) -> Findings:
    probe = f"parameter {name} against central differences in {precise.case.dtype}"
    rng = trial.signals.generator(name)
    declared = trial.limits.declared("parameters")
    precision = max(trial.limits.derived[0], trial.sensitivity.get("gradient", 0.0))
    for _ in range(DIRECTIONS):
        v = scale * rng.choice([-1.0, 1.0], gradient.shape)
        if np.iscomplexobj(gradient):
            v = v + 1j * scale * rng.choice([-1.0, 1.0], gradient.shape)
        slope = _slope(precise, x, trial.g, at, name, v, precision)
        size = max(slope.typical, float(np.linalg.norm(gradient.ravel() * v.ravel())))
        limit = declared.limit if declared else SPREAD * (precision + slope.uncertainty / size)
        error = abs(np.vdot(gradient, v).real - slope.value) / size
        if error > limit or SPREAD * slope.uncertainty / size <= trial.case.mode.ceiling:
            yield Check.measured(error, limit, probe, "its gradient is not the derivative of forward", LEARNED)
        else:
            yield Check("undecided", probe=probe, detail=ILL_CONDITIONED, quantity=LEARNED)


def _slope(trial: Trial, x: np.ndarray, g: np.ndarray, at: Values, name: str, v: np.ndarray, precision: float) -> Slope:
    """Try shorter and shorter steps until one has the wanted precision, and return the least uncertain slope.

    A step's uncertainty is its distance from the result of the step before, plus the rounding of one value.
    """
    dtype = trial.case.dtype
    typical_g = np.linalg.norm(g) / np.sqrt(g.size)
    x = x.astype(np.result_type(x, dtype))
    slopes = []
    last_change = None
    for step in STEPS[dtype]:
        with _set_to(trial, {**at, name: at[name] + step * v}):
            above = trial.infer(x)
        with _set_to(trial, {**at, name: at[name] - step * v}):
            below = trial.infer(x)
        change = (above - below).astype(np.result_type(g, float)) / (2 * step)
        if last_change is not None:
            rounding = np.finfo(dtype).eps * np.abs(above).max() / step
            uncertainty = np.nan_to_num(np.linalg.norm(change - last_change) + rounding, nan=np.inf)
            slope = Slope(np.vdot(g, change).real, typical_g * np.linalg.norm(change), typical_g * uncertainty)
            slopes.append(slope)
            if slope.uncertainty <= precision * slope.typical:
                break
        last_change = change
    return min(slopes, key=lambda slope: slope.uncertainty)


@contextlib.contextmanager
def _set_to(trial: Trial, values: Values) -> Iterator[None]:
    """Within the block, the parameters have these values. They are written in place, as an optimiser does it."""
    trainable = trial.subject.parameters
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


def _rms(array: np.ndarray) -> float:
    """Return the root mean square, or 1 for an array of zeros."""
    return float(np.sqrt(np.mean(np.abs(array) ** 2))) or 1.0
