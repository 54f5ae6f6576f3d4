"""Triangular mel filters."""

import numpy as np

from spectrobench.suite.case import Params

_STEP = np.log(6.4) / 27  # Slaney's scale above 1 kHz (15 mel): 27 mel for each factor of 6.4


def band_edges(params: Params) -> np.ndarray:
    """n_mels + 2 frequencies, evenly spaced in mel."""
    ends = np.array([params.f_min, params.f_max])
    if params.mel_scale == "htk":  # mel = 2595 log10(1 + f / 700)
        low, high = 2595 * np.log10(1 + ends / 700)
        edges = 700 * (10 ** (np.linspace(low, high, params.n_mels + 2) / 2595) - 1)
    else:
        low, high = (3 * f / 200 if f < 1000 else 15 + np.log(f / 1000) / _STEP for f in ends)
        mels = np.linspace(low, high, params.n_mels + 2)
        edges = np.where(mels < 15, 200 * mels / 3, 1000 * np.exp((mels - 15) * _STEP))
    edges[[0, -1]] = ends
    return edges


def bank(params: Params, edges: np.ndarray) -> np.ndarray:
    """(bins, bands). Bin k lies at k * rate / n_fft, which for odd n_fft stops short of Nyquist."""
    frequencies = np.arange(params.n_fft // 2 + 1) * params.sample_rate / params.n_fft
    bands = [np.interp(frequencies, edges[m : m + 3], [0, 1, 0]) for m in range(params.n_mels)]
    return np.stack(bands, axis=1) * (2 / (edges[2:] - edges[:-2]) if params.norm == "slaney" else 1)


def empty_bands(params: Params) -> list[int]:
    """Bands with no bin strictly between their outer edges."""
    edges = band_edges(params) * params.n_fft / params.sample_rate
    return np.flatnonzero(np.floor(edges[:-2]) + 1 >= edges[2:]).tolist()
