"""The steps that vary what multiplies or shifts the logarithm."""

import math
from collections.abc import Iterator
from dataclasses import replace

from spectrobench.diagnosis.conventions import variants
from spectrobench.diagnosis.recipe import Change, Recipe
from spectrobench.diagnosis.search_steps.candidates import (
    INPUT_SCALE,
    OUTPUT_SCALE,
    OUTPUT_SHIFT,
    Candidates,
    ToFit,
    varied,
)
from spectrobench.stages import Normalize, Valid


def logarithms(recipe: Recipe) -> list[Recipe]:
    return variants(recipe, "base of the log") + variants(recipe, "decibels")


def one_decibel(recipe: Recipe) -> float:
    """Return by how much the logarithm's result changes when the audio is 1 dB louder."""
    return abs(recipe["log"].factor) * math.log(10) / 20 * recipe["power"].exponent


def with_the_clamp_of(original: Recipe, other_log: Recipe) -> Recipe:
    """Scale the range below the peak with the logarithm, so that it clamps the same cells as in the original."""
    if "below_peak" not in original:
        return other_log
    factor = abs(other_log["log"].factor / original["log"].factor)
    return other_log.with_keys("below_peak", range=float(f"{factor * original['below_peak'].range:.12g}"))


def _logarithms_with_either_clamp(recipe: Recipe) -> Iterator[Recipe]:
    for other_log in logarithms(recipe):
        yield from dict.fromkeys([other_log, with_the_clamp_of(recipe, other_log)])


def gains(recipe: Recipe) -> Candidates:
    """Try together all that multiplies the log. For a linear result, compared in logs, that is an exponent."""
    if "log" not in recipe:
        if "power" in recipe:
            role = "compression" if "mel" in recipe else "power"
            yield recipe.without("compression")
            yield ToFit([recipe.with_keys(role)], ((role, "exponent"),))
        return
    names = ["DCT norm"] if "mel" in recipe else ["DCT norm", "exponent"]  # before a bank, it changes the shape
    unscaled = recipe.with_keys("affine", scale=1.0) if "affine" in recipe else recipe
    for start in dict.fromkeys([recipe, unscaled]):
        for each in variants(start, *names):
            yield from _logarithms_with_either_clamp(each)


def gains_with_a_lifter(recipe: Recipe) -> Candidates:
    """A lifter gives each coefficient its own gain, which hides the right common one."""
    if "dct" in recipe:
        for liftered in variants(recipe, "lifter"):
            yield from gains(liftered)


def numbers_of_the_gain(recipe: Recipe) -> Candidates:
    if "dct" in recipe:
        for normed in variants(recipe, "DCT norm"):
            yield ToFit(varied(normed, "dct", "lifter", range(0, 61, 2)))
            for liftered in variants(normed, "lifter"):
                yield ToFit(varied(liftered, *OUTPUT_SCALE, (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)), (OUTPUT_SCALE,))
    if "log" in recipe:
        yield from (
            ToFit([each], (OUTPUT_SCALE,)) for each in _logarithms_with_either_clamp(recipe.with_keys("affine"))
        )
        if "below_peak" not in recipe:
            yield ToFit([recipe], (("log", "gain"),))


def normalisation(recipe: Recipe) -> Candidates:
    """Try each normalisation, with the last frame as it is, unmasked, or masked in place of being dropped."""
    with_std = recipe["normalize"] if recipe["normalize"].std else replace(recipe["normalize"], eps_outside=1e-5)
    masked = recipe.without("dropped_frames").with_stage("valid_frames", Valid(per=recipe.framing.hop_length))
    for start in dict.fromkeys([recipe, recipe.without("valid_frames"), masked]):
        yield start.without("normalize")
        for over in ("time", "clip", "frame"):
            yield start.with_stage("normalize", Normalize(over))
            for ddof in (0, 1):
                yield start.with_stage("normalize", replace(with_std, over=over, std=True, ddof=ddof))


def subtracted_peak(recipe: Recipe) -> Candidates:
    """Decibels below the clip's peak ignore its level too. The bank's norm decides which cell is the peak."""
    if "log" not in recipe:
        return
    clamp = recipe["below_peak"].range if "below_peak" in recipe else float(f"{80 * one_decibel(recipe):.12g}")
    plain = recipe.without("input_scale", "normalize")
    if plain["clip_mean"].std:
        plain = plain.with_stage("clip_mean", Normalize("clip"))
    yield from _with_each_offset(plain.with_keys("below_peak", range=clamp, subtract=True))


def standardised_audio(recipe: Recipe) -> Candidates:
    """Audio that is scaled to a variance of 1 hides its level as well. Its epsilon is fitted later."""
    if "clip_mean" in recipe and not recipe["clip_mean"].std:  # a removed mean has shown in the shape
        plain = recipe.without("input_scale").with_changes([Change("below_peak", "subtract", False)])
        yield from _with_each_offset(plain.with_keys("clip_mean", std=True, eps_inside=1e-7))


def _with_each_offset(recipe: Recipe) -> Candidates:
    for normed in variants(recipe.with_keys("window", normalized=False), "mel norm"):
        yield normed.without("affine")
        yield ToFit([normed.with_keys("affine")], (OUTPUT_SHIFT if "log" in recipe else OUTPUT_SCALE,))


def offsets(recipe: Recipe) -> Candidates:
    """Try the norms of the bank and the window together, since under a logarithm both shift the result."""
    for start in dict.fromkeys([recipe, recipe.without("input_scale")]):
        yield from variants(start, "mel norm", "window norm")
    yield from variants(recipe, "subtracted peak")


def numbers_of_the_offset(recipe: Recipe) -> Candidates:
    for normed in variants(recipe, "mel norm"):
        plain = normed.with_keys("window", normalized=False)
        unshifted = plain.with_keys("affine", shift=0.0) if "affine" in recipe else plain
        for start in dict.fromkeys([normed, unshifted, unshifted.with_keys("window", normalized=True)]):
            yield ToFit([start.with_keys("input_scale")], (INPUT_SCALE,))
        for start in dict.fromkeys([normed, plain.without("input_scale")]):
            yield ToFit([start.with_keys("affine")], (OUTPUT_SHIFT if "log" in recipe else OUTPUT_SCALE,))
        if "below_peak" in recipe:
            yield ToFit([plain.with_keys("below_peak", subtract=True).with_keys("affine")], (OUTPUT_SHIFT,))
