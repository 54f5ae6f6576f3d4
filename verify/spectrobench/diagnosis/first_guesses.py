"""The recipes from which `identify` starts its searches."""

import functools
import math

import numpy as np

from spectrobench.diagnosis.chain_search import USUAL_FLOOR
from spectrobench.diagnosis.conventions import Aspect
from spectrobench.diagnosis.measured_frames import MeasuredFrames
from spectrobench.diagnosis.observations import Observations
from spectrobench.diagnosis.recipe import Framing, Recipe
from spectrobench.diagnosis.search_steps.bank import banks, usual_banks
from spectrobench.stages import ArrayFile, Bank, Dct, Fourier, Log, Mel, Power


def first_guesses(seen: Observations, measured: MeasuredFrames, rate: int) -> list[tuple[Recipe, list[Recipe]]]:
    """Guess that the result holds bins, bands or cepstra. Return each origin with its starts, the likeliest first."""
    width = measured.width_of_one_frame(seen.bands)
    bins = Recipe().with_stage("fourier", Fourier()).with_stage("stack", measured.stack)
    bins = bins.with_stage("power", None if seen.is_complex else Power())
    bins = bins.with_stage("log", None if seen.is_linear else Log())
    bands = bins.with_stage("mel", Mel(rate, width, f_max=rate / 2))
    rounded_up = 2 ** (measured.extent - 2).bit_length()
    with_fft_sizes = [
        (bins, 2 * width - 2),
        (bins, 2 * width - 1),
        (bands, rounded_up),
        (bins.with_keys("fourier", onesided=False), width),
    ]
    if not seen.is_linear:
        cepstra = bands.with_stage("dct", Dct(width)).with_keys("mel", n_mels=max(40, width))
        with_fft_sizes.append((cepstra, rounded_up))
        if seen.ignores_level:  # only coefficient 0 follows the level
            with_fft_sizes.append((cepstra.with_keys("dct", first=1), rounded_up))
    if 2 * width >= measured.extent and not seen.is_complex:  # a network may want an even count of bins
        for kept in (np.s_[:-1], np.s_[1:]):
            selection = Bank(ArrayFile.of("", np.eye(width + 1)[:, kept]))
            with_fft_sizes.append((bins.with_stage("bank", selection), 2 * width))

    shape_misfit = functools.partial(seen.misfit, aspect=Aspect.SHAPE)
    seen.allow(math.inf)
    guesses = []
    for recipe, n_fft in with_fft_sizes:
        origin = recipe.with_framing(Framing(n_fft, n_fft, measured.hop))
        starts = measured.framed(origin.with_keys("log", floor=USUAL_FLOOR) if "log" in origin else origin)
        if starts:
            starts.sort(key=shape_misfit)
            formulas = banks(starts[0])
            # Behind a DCT, a wrong count of bands also hides the size of the FFT.
            for nearest in {start.framing.n_fft: start for start in reversed(starts)}.values():
                formulas += usual_banks(nearest)
            guesses.append((origin, starts + formulas))
    return sorted(guesses, key=lambda guess: min(map(shape_misfit, guess[1])))
