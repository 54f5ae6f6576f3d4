"""One row's expected and found values, and their difference, over time and frequency."""

import base64

import numpy as np

from spectrobench.results.check import ERROR_RANGE, LEVELS, Picture
from spectrobench.stages import Array, Frame, Port

ROWS, COLUMNS = 48, 72
RANGE = 80  # dB, of what is drawn as magnitudes


def draw(title: str, port: Port, expected: Array, found: Array) -> Picture | None:
    """A waveform is drawn by its spectrogram. Where the shapes differ, what is missing counts as not finite."""
    if found.ndim != expected.ndim or expected.ndim > 2 or port.parts or expected.shape[-1] < 2 * (3 - expected.ndim):
        return None
    shape = np.maximum(expected.shape, found.shape)
    expected, found = (np.pad(a, [(0, n) for n in shape - a.shape], constant_values=np.nan) for a in (expected, found))
    with np.errstate(all="ignore"):
        error = found - expected
        largest = np.abs(error[np.isfinite(error)]).max(initial=0)
        panels, axes = [expected, found, error], (f"{shape[-1]:,} frames", f"{shape[0]:,} {port.axes[0]}s")
        if expected.ndim == 1:
            panels, axes = list(map(_spectrogram, panels)), (f"{shape[0]:,} samples", "0 to Nyquist")
        are_magnitudes = np.iscomplexobj(panels[0]) or not (panels[0] < 0).any()
        values = np.array([_shrunk(_decibels(each) if are_magnitudes else each) for each in panels[:2]])
        finite = values[np.isfinite(values)]
        high = finite.max() if finite.size else 0.0
        low = max(finite.min(initial=high), high - RANGE if are_magnitudes else -np.inf)
        errors = _shrunk(_decibels(panels[2]))
        top = errors[np.isfinite(errors)].max(initial=-500)
        cells = np.concatenate([_levels(values, low, high), _levels(errors[None], top - ERROR_RANGE, top)])
    scale = f"{low:.3g} to {high:.3g}{' dB' if are_magnitudes else ''}"
    return Picture(title, axes, cells.shape[1:], base64.b64encode(cells.tobytes()).decode(), scale, f"{largest:.1e}")


def _spectrogram(x: Array) -> Array:
    length = min(2 * ROWS, len(x) // 2)
    frames = Frame(length, max(1, length // 2)).forward(np.pad(x.real, length // 2))
    return np.fft.rfft(frames * np.hamming(length)).T


def _decibels(array: Array) -> Array:
    return 20 * np.log10(np.abs(array) + 1e-30)


def _shrunk(array: Array) -> Array:
    """Each cell is the largest of those that it stands for, so that a single wrong one stays visible."""
    for axis, most in enumerate((ROWS, COLUMNS)):
        starts = np.unique(np.linspace(0, array.shape[axis], most, endpoint=False, dtype=int))
        array = np.maximum.reduceat(array, starts, axis)
    return array


def _levels(array: Array, low: float, high: float) -> Array:
    shares = ((array - low) / (high - low or 1)).clip(0, 1)
    return np.where(np.isfinite(array), np.round((LEVELS - 1) * shares), LEVELS).astype(np.uint8)
