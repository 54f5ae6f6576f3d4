"""Is each cell right for its own size, however loud the others are? A logarithm makes the quiet ones matter."""

import numpy as np

from spectrobench.worker.support.cells import compare_cells, movement
from spectrobench.worker.support.refusals import demanded
from spectrobench.worker.support.trial import Answers, Trial

LABEL = "audio with a wide range in time and frequency"
FRAMES = 16  # so that a fade is gentle within one frame
KINDS = 4


def quiet_cells(trial: Trial) -> Answers:
    trial = trial.probed
    rows, samples = trial.probe_shape(KINDS, at_least=max(4000, FRAMES * trial.transform.hop))
    audio = _audio(trial.signals.noise("quiet", (KINDS, samples)))
    for start in range(0, KINDS, rows):
        x = trial.transform.as_input(np.resize(np.roll(audio, -start, axis=0), (rows, samples)))
        yield from demanded(LABEL, _cell_by_cell(trial, x))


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
        noise, moved = trial.cotangent(x.shape), movement(values, "value")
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
