"""Drawing one row's expected and found values, and their difference, over time and frequency."""

import base64

import numpy as np

from spectrobench.results.check import ERROR_RANGE, LEVELS, Picture
from spectrobench.stages import Array, Frame, Port

ROWS = 48  # of a panel, at most
COLUMNS = 72
MAGNITUDE_RANGE = 80  # dB


def draw(title: str, port: Port, expected: Array, found: Array) -> Picture | None:
    """Draw the three panels, or return None for a result that has no picture.

    A waveform is drawn by its spectrogram. Where the shapes differ, what is missing counts as not finite.
    """
    shortest = 4 if expected.ndim == 1 else 1
    if found.ndim != expected.ndim or expected.ndim not in (1, 2) or port.parts or expected.shape[-1] < shortest:
        return None
    shape = np.maximum(expected.shape, found.shape)
    expected = _padded_with_nan(expected, shape)
    found = _padded_with_nan(found, shape)
    with np.errstate(all="ignore"):
        error = found - expected
        largest_error = np.abs(error[np.isfinite(error)]).max(initial=0)
        if expected.ndim == 1:
            expected, found, error = map(_spectrogram, (expected, found, error))
            axes = f"{shape[0]:,} samples", "0 to Nyquist"
        else:
            axes = f"{shape[-1]:,} frame{'s' if shape[-1] > 1 else ''}", f"{shape[0]:,} {port.axes[0]}s"
        value_panels, scale = _value_panels(expected, found)
        cells = np.array([*value_panels, _error_panel(error)])
    encoded = base64.b64encode(cells.tobytes()).decode()
    return Picture(title, axes, cells.shape[1:], encoded, scale, f"{largest_error:.1e}")


def _value_panels(expected: Array, found: Array) -> tuple[Array, str]:
    """Put both on one scale, which is in decibels for magnitudes. Return the two panels and a label for the scale."""
    are_magnitudes = np.iscomplexobj(expected) or not (expected < 0).any()
    values = np.array([_shrunk(_decibels(each) if are_magnitudes else each) for each in (expected, found)])
    finite = values[np.isfinite(values)]
    high = finite.max() if finite.size else 0.0
    low = finite.min(initial=high)
    if are_magnitudes:
        low = max(low, high - MAGNITUDE_RANGE)
    return _quantised(values, low, high), f"{low:.3g} to {high:.3g}{' dB' if are_magnitudes else ''}"


def _error_panel(error: Array) -> Array:
    decibels = _shrunk(_decibels(error))
    high = decibels[np.isfinite(decibels)].max(initial=-500)
    return _quantised(decibels, high - ERROR_RANGE, high)


def _padded_with_nan(array: Array, shape: Array) -> Array:
    return np.pad(array, [(0, missing) for missing in shape - array.shape], constant_values=np.nan)


def _spectrogram(x: Array) -> Array:
    length = min(2 * ROWS, len(x) // 2)
    frames = Frame(length, max(1, length // 2)).forward(np.pad(x.real, length // 2))
    return np.fft.rfft(frames * np.hamming(length)).T


def _decibels(array: Array) -> Array:
    return 20 * np.log10(np.abs(array) + 1e-30)


def _shrunk(array: Array) -> Array:
    """Shrink to a panel's size. Each pixel is the largest of its cells, so that a single wrong one stays visible."""
    for axis, most in enumerate((ROWS, COLUMNS)):
        starts = np.unique(np.linspace(0, array.shape[axis], most, endpoint=False, dtype=int))
        array = np.maximum.reduceat(array, starts, axis)
    return array


def _quantised(array: Array, low: float, high: float) -> Array:
    fractions = ((array - low) / (high - low or 1)).clip(0, 1)
    return np.where(np.isfinite(array), np.round((LEVELS - 1) * fractions), LEVELS).astype(np.uint8)
