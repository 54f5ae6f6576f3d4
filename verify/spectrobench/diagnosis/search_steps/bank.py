"""The steps that vary the mel bank."""

import itertools
import math
from collections.abc import Iterator

from spectrobench.diagnosis.conventions import BAND_COUNTS, SAMPLE_RATES, variants
from spectrobench.diagnosis.recipe import FRAMING, Recipe
from spectrobench.diagnosis.search_steps.candidates import BAND_EDGES, Candidates, ToFit, varied


def _scales(recipe: Recipe) -> list[Recipe]:
    return variants(recipe, "mel scale") + variants(recipe, "linear scale")


def banks(recipe: Recipe) -> list[Recipe]:
    if "mel" not in recipe:
        return []
    exact = recipe.with_keys("mel", corners="exact")
    return [each for scaled in _scales(exact) for name in ("triangles", "corners") for each in variants(scaled, name)]


def band_edges(recipe: Recipe) -> Candidates:
    """Fit the edges on each scale, starting from the best point of a coarse grid."""
    if "mel" not in recipe:
        return
    nyquist = recipe["mel"].sample_rate / 2
    grid = list(itertools.product((0.0, 120.0), (1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.42, 0.33, 0.25, 0.17)))
    for scaled in _scales(recipe.with_keys("mel", corners="exact")):
        starts = [scaled.with_keys("mel", f_min=f_min, f_max=fraction * nyquist) for f_min, fraction in grid]
        yield ToFit([scaled, *starts], BAND_EDGES)


def triangles_or_fft_size(recipe: Recipe) -> Candidates:
    """Edges that were fitted to one bank are a little off for the next, so they are fitted again."""
    if "mel" in recipe:
        for other in [*variants(recipe, "triangles"), *fft_sizes(recipe)]:
            yield ToFit([other], BAND_EDGES)


def edges_on_whole_bins(recipe: Recipe) -> Candidates:
    """Edges cannot be fitted to a bank that changes in jumps, so round numbers near the fitted ones are tried."""
    if "mel" not in recipe:
        return
    mel = recipe["mel"]
    bin_width = mel.sample_rate / recipe.framing.n_fft
    lower_edges = {0.0, *_round_numbers_near(mel.f_min + bin_width / 2, bin_width, 10)}
    upper_edges = {mel.sample_rate / 2, *_round_numbers_near(mel.f_max + bin_width / 2, 2 * bin_width, 100)}
    for f_min, f_max in itertools.product(sorted(lower_edges), sorted(upper_edges)):
        yield from variants(recipe.with_keys("mel", f_min=f_min, f_max=f_max), "corners")[1:]


def _round_numbers_near(value: float, distance: float, unit: int) -> list[float]:
    multiples = range(math.ceil((value - distance) / unit), math.floor((value + distance) / unit) + 1)
    return [float(unit * each) for each in multiples if each > 0]


def fft_sizes(recipe: Recipe) -> Iterator[Recipe]:
    length = recipe.framing.win_length
    rounded_up = 2 ** (length - 1).bit_length()
    for n_fft in dict.fromkeys([length, rounded_up, 2 * rounded_up, 4 * rounded_up]):
        yield recipe.with_keys(FRAMING, n_fft=n_fft, frame_length=None)
        if n_fft > length:
            yield recipe.with_keys(FRAMING, n_fft=n_fft, frame_length=length)


def band_counts(recipe: Recipe) -> list[Recipe]:
    """Behind a DCT, the width of the result does not give the number of bands away."""
    if "mel" not in recipe or "dct" not in recipe:
        return []
    count = recipe["mel"].n_mels
    return varied(recipe, "mel", "n_mels", dict.fromkeys([*BAND_COUNTS, *range(max(1, count - 3), count + 4)]))


def usual_banks(recipe: Recipe) -> Iterator[Recipe]:
    """Behind a DCT, a wrong count of bands hides the right kind of bank, and the reverse. So both are varied."""
    if "mel" not in recipe or "dct" not in recipe:
        return
    plain = recipe.with_keys("mel", f_min=0.0, f_max=None, mel_scale="htk", triangles="hz", corners="exact")
    for counted in varied(plain, "mel", "n_mels", BAND_COUNTS):
        yield from variants(counted, "corners")
        yield counted.with_keys("mel", mel_scale="slaney", norm="slaney")
        yield counted.with_keys("mel", f_min=20.0, triangles="mel")


def band_counts_with_their_edges(recipe: Recipe) -> Candidates:
    return (ToFit([other], BAND_EDGES) for other in band_counts(recipe))


def bank_for_another_rate(expected: Recipe, recipe: Recipe) -> Candidates:
    """The code may have kept a library's default rate, or may take the highest bin to lie at f_max."""
    if "mel" not in recipe:
        return
    mel = expected["mel"]
    for rate in (*SAMPLE_RATES, round(2 * mel.f_max)):
        for f_max in {min(mel.f_max, rate / 2), rate / 2}:
            yield from variants(recipe.with_keys("mel", sample_rate=rate, f_min=mel.f_min, f_max=f_max), "mel scale")
