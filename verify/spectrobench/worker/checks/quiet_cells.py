"""Is each cell right for its own size, however loud the others are? A logarithm makes the quiet ones matter."""

from dataclasses import replace

import numpy as np

from spectrobench.results import Check
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.cells import compare_cells, movement
from spectrobench.worker.checks.refusals import required_probe
from spectrobench.worker.checks.trial import Answers, Trial

LABEL = "audio with a wide range in time and frequency"
FRAMES = 16  # so that a fade is gentle within one frame
KINDS = 4
# Rounding errors are 5e8 times smaller in float64 than in float32. A floor or a dropped term hardly changes.
ROUNDING_SHRINKS_BY = 1e4


def quiet_cells(trial: Trial) -> Answers:
    found = list(_probes(trial.probed))
    advice = _advice(trial.probed, found) if any(each.passed is False for each in found) else None
    for each in found:
        yield replace(each, advice=advice) if advice and each.passed is False else each


def _advice(trial: Trial, found: list[Check]) -> str | None:
    """A tolerance is offered only for rounding, and only if it would still catch a cell that is set to zero."""
    error = _largest_error(found)
    if error is None or not _is_rounding(trial, error):
        return None
    said = "This is rounding, since it shrinks with the dtype's precision"
    tolerance = float(f"{2 * error:.0e}")
    if tolerance >= 1:
        return f"{said}, but it swamps the quiet cells, and no tolerance would leave them checked"
    return f"{said}. If that is acceptable, `tolerances: {{quiet_cells: {tolerance:.0e}}}` admits it"


def _is_rounding(trial: Trial, error: float) -> bool:
    """Measured by running the same probes in the other dtype."""
    if trial.lacks("float64") or trial.case.mode.compiles:
        return False
    other_dtype = "float32" if trial.case.dtype == "float64" else "float64"
    try:
        with trial.variant(replace(trial.case, dtype=other_dtype)) as other:
            other_error = _largest_error(list(_probes(other.probed)))
    except Exception as refusal:
        if stops_the_case(refusal):
            raise
        return False
    if other_error is None:
        return False
    errors = {trial.case.dtype: error, other_dtype: other_error}
    return errors["float64"] * ROUNDING_SHRINKS_BY < errors["float32"]


def _largest_error(found: list[Check]) -> float | None:
    """None if a probe has no error to give, as after an exception or a NaN."""
    errors = [each.error for each in found if each.error is not None]
    return max(errors) if len(errors) == len(found) else None


def _probes(trial: Trial) -> Answers:
    rows, samples = trial.probe_shape(KINDS, at_least=max(4000, FRAMES * trial.transform.hop))
    audio = _audio(trial.signals.noise("quiet", (KINDS, samples)))
    for start in range(0, KINDS, rows):
        x = trial.transform.as_input(np.resize(np.roll(audio, -start, axis=0), (rows, samples)))
        yield from required_probe(LABEL, _cell_by_cell(trial, x))


def _audio(noise: np.ndarray) -> np.ndarray:
    time = np.arange(noise.shape[1])
    low, middle, high = (np.sin(2 * np.pi * hertz / 16000 * time) for hertz in (53, 987, 6871))

    def fade(decibels: float) -> np.ndarray:
        return 10 ** (-decibels / 20 * time / len(time))

    rows = [
        middle * fade(120) + 10**-4.5 * noise[0],  # over noise at -90 dB
        noise[1] * fade(160),
        0.5 + 0.3 * low + 1e-3 * noise[2],  # far from a mean of zero
        high * fade(100)[::-1] + 1e-5 * noise[3],
    ]
    return np.array(rows, noise.dtype)


def _cell_by_cell(trial: Trial, x: np.ndarray) -> Answers:
    """The cotangent weighs each cell by the inverse of its slope, so that each adds as much to the gradient."""
    values, inferred = trial.expected(x), trial.infer(x)
    with np.errstate(all="ignore"):
        yield compare_cells(values, "quiet_cells", "value", inferred, LABEL)
        if not trial.case.supports("backward"):
            return
        noise, moved = trial.upstream_gradient(x.shape), movement(values, "value")
        has_slope = np.isfinite(moved) & (moved > 0)
        weights = (
            np.where(has_slope, np.median(moved[has_slope]) / moved, 1) if has_slope.any() else np.ones_like(moved)
        )
        g = (noise * weights[: len(noise)].clip(1e-8, 1e8)).astype(noise.dtype)
    results = trial.run(x, g)
    with np.errstate(all="ignore"):
        if not np.array_equal(results["value"], inferred):
            yield compare_cells(values, "quiet_cells", "value", results["value"], LABEL)
        yield compare_cells(trial.expected(x, g), "quiet_cells", "gradient", results["gradient"], LABEL)
