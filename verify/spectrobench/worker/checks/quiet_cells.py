"""Is each cell right for its own size, however loud the others are? A logarithm makes the quiet ones matter."""

from dataclasses import replace

import numpy as np

from spectrobench.results import Check
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.conditioning import largest_nearby
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.failure_data import locate_non_finite, with_data
from spectrobench.worker.checks.limits import CELL_CONDITIONING, UNSTEADY_SLOPE
from spectrobench.worker.checks.probes import Findings, required_probe
from spectrobench.worker.checks.trial import Trial

LABEL = "audio with a wide range in time and frequency"
IS_ROUNDING = (
    "the error is rounding, since it shrinks with the dtype's precision. It grows with the loudest cell nearby"
)
FRAMES = 16  # so that a fade is gentle within one frame
SIGNALS = 4
# Rounding errors are 5e8 times smaller in float64 than in float32. A floor or a dropped term hardly changes.
ROUNDING_SHRINKS_BY = 1e4
# One element's disturbances may cancel by chance, so its neighbours on each side count too.
NEARBY_FRAMES = 1
NEARBY_SAMPLES = 15


def quiet_cells(trial: Trial) -> Findings:
    found = list(_probes(trial))
    advice = _advice(trial, found) if any(result.passed is False for result in found) else None
    for result in found:
        if advice and result.passed is False:
            result = replace(result, cause=IS_ROUNDING, advice=advice)
        yield result


def _probes(trial: Trial) -> Findings:
    rows, samples = trial.probe_shape(SIGNALS, at_least=max(4000, FRAMES * trial.transform.hop))
    audio = _audio(trial.signals.noise("quiet", (SIGNALS, samples)))
    for start in range(0, SIGNALS, rows):  # a subject with one small batch size takes several calls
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


def _cell_by_cell(trial: Trial, x: np.ndarray) -> Findings:
    values = trial.expected(x)
    inferred = trial.infer(x)
    yield _compare_cells(values, "value", inferred)
    if trial.lacks("backward"):
        return
    g = _even_upstream_gradient(trial.upstream_gradient(x.shape), values)
    results = trial.run(x, g)
    if not np.array_equal(results["value"], inferred):
        yield _compare_cells(values, "value", results["value"])
    yield _compare_cells(trial.expected(x, g), "gradient", results["gradient"])


def _even_upstream_gradient(noise: np.ndarray, values: Expected) -> np.ndarray:
    """Weigh each cell by the inverse of its slope, so that all cells add about as much to the gradient."""
    with np.errstate(all="ignore"):
        moved = _movement(values, "value")
        has_slope = np.isfinite(moved) & (moved > 0)
        weights = np.ones_like(moved)
        if has_slope.any():
            weights = np.where(has_slope, np.median(moved[has_slope]) / moved, 1)
        return (noise * weights[: len(noise)].clip(1e-8, 1e8)).astype(noise.dtype)


def _movement(expected: Expected, quantity: str) -> np.ndarray:
    """Return how far rounding can move each element."""
    moved = np.array([expected.conditioning.moved(row)[quantity] for row in range(len(expected.rows))], float)
    is_framed = expected.oracles.transform.port(quantity).is_framed
    return largest_nearby(moved, NEARBY_FRAMES if is_framed else NEARBY_SAMPLES)


def _compare_cells(expected: Expected, quantity: str, found: np.ndarray) -> Check:
    with np.errstate(all="ignore"):
        return replace(_worst_cell(expected, quantity, expected.by_row(quantity, found)), quantity=quantity)


def _worst_cell(expected: Expected, quantity: str, found: np.ndarray) -> Check:
    """Divide each element's error by its own size, plus an allowance for how far rounding can move it."""
    limits = expected.limits
    port = expected.oracles.transform.port(quantity)
    probe = f"{quantity} on {LABEL}"
    right = expected.stacked(quantity)
    moved = _movement(expected, quantity)
    size = np.abs(right) if port.is_framed else largest_nearby(np.abs(right), NEARBY_SAMPLES)
    if port.is_framed:  # a cell that is zero by construction may hold its frame's rounding
        moved = np.where(size + moved == 0, moved.max(axis=-2, keepdims=True), moved)
    decidable = np.isfinite(size + moved) & (size < limits.overflow)
    not_finite = decidable & ~np.isfinite(found)
    if not_finite.any():
        row = int(np.argwhere(not_finite)[0][0])
        detail = locate_non_finite(port, found[row], row)
        result = Check("fail", probe=f"non-finite {probe}", detail=detail, kind="non_finite")
        return with_data(result, expected.failure_data(quantity, found, row))
    if quantity == "gradient":
        decidable &= moved <= UNSTEADY_SLOPE * size
    distance = np.abs(found - right)
    judged = decidable & (distance > limits.underflow)
    weights = np.where(judged, 1 / (size + moved * (CELL_CONDITIONING / limits.derived[1])), 0)
    errors = np.where(judged, distance * weights, 0)
    worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    row = worst[0]
    declared = limits.declared("quiet_cells")
    limit = declared.limit if declared else limits.against_oracle("quiet_cells", quantity, np.zeros(2))[1]
    detail = f"worst at {port.position(row, worst[1:])}: {found[worst]:.3g} where {right[worst]:.3g} is right"
    result = Check.measured(errors[worst], limit, probe, detail)
    return with_data(result, expected.failure_data(quantity, found, row, weights[row]))


def _advice(trial: Trial, found: list[Check]) -> str | None:
    """Offer a tolerance, but only for rounding, and only if it would still catch a cell that is set to zero."""
    error = _largest_error(found)
    if error is None or not _is_rounding(trial, error):
        return None
    tolerance = float(f"{2 * error:.0e}")
    if tolerance >= 1:
        return "It swamps the quiet cells, and no tolerance would leave them checked"
    return f"If that is acceptable, `tolerances: {{quiet_cells: {tolerance:.0e}}}` admits it"


def _is_rounding(trial: Trial, error: float) -> bool:
    """Run the same probes in the other dtype, and see whether the error follows the precision."""
    if trial.lacks("float64") or trial.case.mode.compiles:
        return False
    other_dtype = "float32" if trial.case.dtype == "float64" else "float64"
    try:
        with trial.variant(replace(trial.case, dtype=other_dtype)) as other:
            other_error = _largest_error(list(_probes(other)))
    except Exception as refusal:
        if stops_the_case(refusal):
            raise
        return False
    if other_error is None:
        return False
    errors = {trial.case.dtype: error, other_dtype: other_error}
    return errors["float64"] * ROUNDING_SHRINKS_BY < errors["float32"]


def _largest_error(found: list[Check]) -> float | None:
    """Return None if any probe has no error to give, as after an exception or a NaN."""
    errors = [result.error for result in found if result.error is not None]
    return max(errors) if len(errors) == len(found) else None
