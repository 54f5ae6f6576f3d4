"""Causes that can be tried on the timed input, for a transform of any kind. A quantity is "value" or "gradient"."""

from dataclasses import dataclass

import numpy as np
import torch

from spectrobench.diagnosis import relations
from spectrobench.diagnosis.first_wrong_stage import HALF_PRECISIONS
from spectrobench.stages import Array, Log, Pad
from spectrobench.suite.checks import CHECK_OF_QUANTITY
from spectrobench.worker.causes.black_box import output_of
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

FAR_OFF = 0.05  # a median relative error above this fails any limit, so its conditioning need not be worked out
NUDGE = 1.011  # this gain changes how every sample rounds to half precision, and hardly anything else
SYSTEMATIC_CORRELATION = 0.85  # errors that correlate this much before and after the nudge are not from rounding


def is_random(trial: Trial) -> bool:
    """Tell whether calls on one input differ as independent noise does.

    Successive differences of fresh noise correlate by -1/2. A drift gives 1, and two results that alternate give -1.
    """
    first, second = np.diff([_result(trial, "value", trial.x).ravel() for _ in range(3)], axis=0)
    return bool((first != 0).mean() > 0.2 and -0.8 < np.corrcoef(first.real, second.real)[0, 1] < -0.2)


def is_transposed(trial: Trial) -> bool:
    """Tell whether the output's last two axes are swapped: by its shape, or by its values where it is square."""
    found = _result(trial, "value", trial.x)
    expected = trial.drawn(0)
    if found.ndim < 3 or found.shape[-1] == found.shape[-2]:
        return found.ndim == 3 and _passes(expected, "value", found.swapaxes(-1, -2))
    return (found.shape[-1], found.shape[-2]) == expected.rows[0]["value"].shape


def is_right(trial: Trial, quantity: str) -> bool:
    return _passes(trial.drawn(0), quantity, _result(trial, quantity, trial.x))


def first_that_holds(trial: Trial, quantity: str) -> str | None:
    """Name a simple relation to the right result, half precision, or a lost part of the gradient.

    For a gradient, also name the handwritten derivative that is to blame, where the runtime can tell.
    """
    cause = relation(trial, quantity) or half_precision(trial, quantity)
    if quantity != "gradient":
        return cause
    cause = cause or _lost_gradient(trial)
    rule = trial.subject.wrong_gradient_rule(lambda: is_right(trial, quantity))
    return "; ".join(filter(None, [cause, rule])) or None


def relation(trial: Trial, quantity: str) -> str | None:
    """Name the simplest relation between the result and the right one, such as a factor or a shift.

    One number is a multiple of any other, and all long noises of one level have much the same loss. So for the value of
    a loss, the relation must hold on a short and quieter input too.
    """
    probes = [(trial.x, trial.drawn(0))]
    if quantity == "value" and not trial.transform.output.axes:
        quieter = trial.short.x / 10
        probes.insert(0, (quieter, trial.expected(quieter)))  # first, since it is the cheaper one
    results = [(expected, _result(trial, quantity, x)) for x, expected in probes]

    def right(expected: Expected, found: Array) -> Array:
        return expected.stacked(quantity)[: len(found)]

    first_expected, first_found = results[0]
    if _passes(first_expected, quantity, first_found):
        return None
    if not any(found.any() for _, found in results):
        return f"the {quantity} is all zero"
    first_right = right(first_expected, first_found)
    for each in relations.candidates(first_found, first_right, trial.port(quantity), trial.transform.hop):
        if all(_passes(expected, quantity, each.undo(found, right(expected, found))) for expected, found in results):
            region = wrong_region(trial) if each.says_only_where and quantity == "value" else None
            return f"the {quantity} {each.text}" + (f": {region}" if region else "")
    return None


def coupled_rows(trial: Trial) -> str | None:
    """Find that a clip is right beside copies of itself, and so is wrong because of the other rows."""
    if len(trial.x) < 2 or trial.case.ragged or trial.transform.takes_whole_batches:
        return None
    copies = np.repeat(trial.x[:1], len(trial.x), axis=0)
    beside_copies, beside_others = (_result(trial, "value", x) for x in (copies, trial.x))
    if np.array_equal(beside_copies, beside_others) or not _passes(trial.expected(copies), "value", beside_copies):
        return None
    return "a clip is right in a batch of its own copies, but not beside other clips. Look for a step that mixes rows"


def wrong_region(trial: Trial) -> str | None:
    """Say what the wrong part of the value holds."""
    found = _result(trial, "value", trial.x)
    expected = trial.drawn(0)
    if found.shape != expected.stacked("value").shape:
        return None
    return expected.compare(CHECK_OF_QUANTITY["value"], "value", found, "").cause or None


def _result(trial: Trial, quantity: str, x: Array) -> Array:
    if quantity == "gradient":
        return trial.run(x, trial.g)["gradient"]
    return output_of(trial.workload, x)


def _passes(expected: Expected, quantity: str, found: Array) -> bool:
    right = expected.stacked(quantity)[: len(found)]
    if found.shape != right.shape:
        return False
    is_near = np.median(np.abs(found - right)) <= FAR_OFF * np.median(np.abs(right))
    return bool(is_near and expected.compare(CHECK_OF_QUANTITY[quantity], quantity, found, "").passed)


def half_precision(trial: Trial, quantity: str) -> str | None:
    found = _result(trial, quantity, trial.x)
    right = trial.drawn(0).stacked(quantity)
    if found.shape != right.shape or trial.case.mode.eps or trial.transform.input.is_complex:
        return None
    for mode in reversed(HALF_PRECISIONS):
        if _passes(trial.expected(_rounded(trial.x, mode.name), trial.g), quantity, found):
            return f"the input is rounded to {mode.name} before it is transformed: it matches on that"
        is_near = np.isrealobj(found) and np.allclose(found, right, rtol=mode.eps, atol=1e-4 * np.abs(right).mean())
        if is_near and np.array_equal(found, _rounded(found, mode.name)):
            return f"the {quantity} is rounded to {mode.name}"

    # Something inside may be rounded. Under a logarithm, a relative error shows as an absolute one.
    logs = [stage for stage in trial.transform.every_stage if isinstance(stage, Log)]
    scale = abs(logs[0].factor) if logs and quantity == "value" else np.abs(right) + np.median(np.abs(right))
    nudged = NUDGE * trial.x
    nudged_difference = _result(trial, quantity, nudged) - trial.expected(nudged, trial.g).stacked(quantity)
    errors = ((found - right) / scale).real.ravel()
    nudged_errors = (nudged_difference / scale).real.ravel()
    typical_error = np.median(np.abs(errors))
    nearest = next((mode for mode in HALF_PRECISIONS if mode.eps / 50 < typical_error < mode.eps / 2), None)
    if nearest and is_scrambled(errors, nudged_errors):
        return f"its precision is near that of {nearest.name}: the error is of that size, and changes as rounding does"
    return None


def is_scrambled(errors: Array, after_the_nudge: Array) -> bool:
    """Tell whether the errors changed as those of rounding do. Their mean counts, since an offset is no rounding."""
    correlation = np.vdot(errors, after_the_nudge) / np.linalg.norm(errors) / np.linalg.norm(after_the_nudge)
    return bool(errors.size > 100 and abs(correlation) < SYSTEMATIC_CORRELATION)


def _rounded(array: Array, dtype: str) -> Array:
    return torch.tensor(array).to(getattr(torch, dtype)).double().numpy().astype(array.dtype)


@dataclass(frozen=True)
class _DetachedPad(Pad):
    """A padding through which no gradient flows back to the samples that it copies."""

    def adjoint(self, x: Array, g: Array) -> Array:
        return Pad(self.left, self.right, to=self.to, multiple=self.multiple).adjoint(x, g)


def _lost_gradient(trial: Trial) -> str | None:
    found = _result(trial, "gradient", trial.x)
    if trial.transform.output.is_framed:
        g = trial.g.copy()
        g[..., -1] = 0
        if _passes(trial.expected(trial.x, g), "gradient", found):
            return "the gradient lacks what the last frame adds to it"
    detached = trial.transform.with_stages(
        lambda stage: _DetachedPad(**stage.keys) if isinstance(stage, Pad) else stage
    )
    if _passes(Trial(Workload(trial.case, detached)).drawn(0), "gradient", found):
        return "the gradient lacks what flows back through the padding to the samples that it copies"
    return None
