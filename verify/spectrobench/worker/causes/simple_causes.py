"""Causes that can be tried on the timed input, for a transform of any kind."""

from dataclasses import dataclass

import numpy as np
import torch

from spectrobench.diagnosis import relations
from spectrobench.stages import Array, Log, Pad
from spectrobench.suite.modes import MODES
from spectrobench.worker.causes.black_box import as_array
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

HALVES = sorted((mode for mode in MODES.values() if mode.autocasts), key=lambda mode: mode.eps)
NUDGE = 1.011  # moves every sample to another place between two numbers of half precision, and hardly else


@dataclass(frozen=True)
class _DetachedPad(Pad):
    def adjoint(self, x: Array, g: Array) -> Array:
        return Pad(self.left, self.right, to=self.to, multiple=self.multiple).adjoint(x, g)


def _result(trial: Trial, quantity: str, x: Array) -> Array:
    if quantity == "gradient":
        return trial.run(x, trial.g)["gradient"]
    return as_array(trial.workload.forward(trial.workload.tensor(x)))


def _fits(expected: Expected, quantity: str, found: Array) -> bool:
    """An error far above any limit is refused without the cost of conditioning."""
    right = expected.stacked(quantity)[: len(found)]
    if found.shape != right.shape or not np.median(np.abs(found - right)) <= 0.05 * np.median(np.abs(right)):
        return False
    return bool(expected.compare(quantity, quantity, found, "").passed)


def is_random(trial: Trial) -> bool:
    """Changes between fresh noises correlate by -1/2. A drift gives 1, and two results that alternate -1."""
    first, second = np.diff([_result(trial, "value", trial.x).ravel() for _ in range(3)], axis=0)
    return bool((first != 0).mean() > 0.2 and -0.8 < np.corrcoef(first.real, second.real)[0, 1] < -0.2)


def is_transposed(trial: Trial) -> bool:
    """By its shape, or where that is square by its values."""
    found, expected = _result(trial, "value", trial.x), trial.drawn(0)
    if found.ndim < 3 or found.shape[-1] == found.shape[-2]:
        return found.ndim == 3 and _fits(expected, "value", found.swapaxes(-1, -2))
    return found.shape[:-3:-1] == expected.rows[0]["value"].shape


def first_that_holds(trial: Trial, quantity: str) -> str | None:
    cause = relation(trial, quantity) or _rounding(trial, quantity)
    return cause or (_lost_gradient(trial) if quantity == "gradient" else None)


def is_right(trial: Trial, quantity: str) -> bool:
    return _fits(trial.drawn(0), quantity, _result(trial, quantity, trial.x))


def relation(trial: Trial, quantity: str) -> str | None:
    """One number is a multiple of any other, and all long noises of one level have much the same loss. So a loss's
    value must hold on a short and quieter input too."""
    probes = [(trial.x, trial.drawn(0))]
    if quantity == "value" and not trial.transform.output.axes:
        quieter = trial.short.x / 10
        probes.insert(0, (quieter, trial.expected(quieter)))  # first, since it is the cheaper one
    answers = [expected for _, expected in probes]
    found = [_result(trial, quantity, x) for x, _ in probes]
    right = [expected.stacked(quantity)[: len(each)] for expected, each in zip(answers, found)]
    if _fits(answers[0], quantity, found[0]):
        return None
    if not any(each.any() for each in found):
        return f"the {quantity} is all zero"
    for each in relations.candidates(found[0], right[0], trial.port(quantity), trial.transform.hop):
        if all(_fits(expected, quantity, each.undo(*pair)) for expected, *pair in zip(answers, found, right)):
            return f"the {quantity} {each.text}"
    return None


def _rounding(trial: Trial, quantity: str) -> str | None:
    found, right = _result(trial, quantity, trial.x), trial.drawn(0).stacked(quantity)
    if found.shape != right.shape or trial.case.mode.eps or trial.transform.input.is_complex:
        return None
    for mode in reversed(HALVES):
        if _fits(trial.expected(_rounded(trial.x, mode.name), trial.g), quantity, found):
            return f"the input is rounded to {mode.name} before it is transformed: it matches on that"
        is_near = np.isrealobj(found) and np.allclose(found, right, mode.eps, 1e-4 * np.abs(right).mean())
        if is_near and np.array_equal(found, _rounded(found, mode.name)):
            return f"the {quantity} is rounded to {mode.name}"
    x = NUDGE * trial.x
    errors = found - right, _result(trial, quantity, x) - trial.expected(x, trial.g).stacked(quantity)
    logs = [stage.factor for stage in trial.transform.every_stage if isinstance(stage, Log) and quantity == "value"]
    scale = abs(logs[0]) if logs else np.abs(right) + np.median(np.abs(right))
    first, second = ((each / scale).real.ravel() for each in errors)
    size = np.median(np.abs(first))
    nearest = next((mode for mode in HALVES if mode.eps / 50 < size < mode.eps / 2), None)
    if nearest and found.size > 100 and np.corrcoef(first, second)[0, 1] < 0.85:
        return f"its precision is near that of {nearest.name}: the error is of that size, and changes as rounding does"
    return None


def _rounded(array: Array, dtype: str) -> Array:
    return torch.tensor(array).to(getattr(torch, dtype)).double().numpy().astype(array.dtype)


def _lost_gradient(trial: Trial) -> str | None:
    found, chain = _result(trial, "gradient", trial.x), trial.transform
    if chain.output.is_framed:
        g = trial.g.copy()
        g[..., -1] = 0
        if _fits(trial.expected(trial.x, g), "gradient", found):
            return "the gradient lacks what the last frame adds to it"
    detached = chain.with_stages(lambda stage: _DetachedPad(**stage.keys) if isinstance(stage, Pad) else stage)
    if _fits(Trial(Workload(trial.case, detached)).drawn(0), "gradient", found):
        return "the gradient lacks what flows back through the padding to the samples that it copies"
    return None
