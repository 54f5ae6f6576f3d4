"""Windows, in torch's conventions."""

import numpy as np

from spectrobench.suite.case import Params


def window(params: Params) -> np.ndarray:
    """`win_length` values, periodic unless `wkwargs` says otherwise."""
    options, length = params.wkwargs or {}, params.win_length
    if length == 1 or params.window_fn == "rectangular":
        return np.ones(length)
    t = np.arange(length) / (length if options.get("periodic", True) else length - 1)
    cosine = np.cos(2 * np.pi * t)
    match params.window_fn:
        case "hann":
            return 0.5 - 0.5 * cosine
        case "hamming":
            return options.get("alpha", 0.54) - options.get("beta", 0.46) * cosine
        case "blackman":
            return 0.42 - 0.5 * cosine + 0.08 * np.cos(4 * np.pi * t)
        case "bartlett":
            return 1 - np.abs(2 * t - 1)
    beta = options.get("beta", 12.0)  # kaiser
    return np.i0(beta * np.sqrt(1 - (2 * t - 1) ** 2)) / np.i0(beta)


def centred(values: np.ndarray, n_fft: int) -> np.ndarray:
    left = (n_fft - len(values)) // 2
    return np.pad(values, (left, n_fft - len(values) - left))
