"""The steps of a front end's search. Each takes the best recipe so far, and yields candidates that may be better.

Every convention of the table is a step by itself. The functions here add what a table cannot say: conventions that
hide each other and are tried together, and numbers that are fitted. `STEPS`, at the end, gives their order.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from spectrobench.diagnosis.conventions import (
    BAND_COUNTS,
    CONVENTIONS,
    ENERGY_FLOORS,
    EPSILONS,
    PLAIN_WINDOW,
    SAMPLE_RATES,
    Aspect,
    variants,
)
from spectrobench.diagnosis.number_fitting import Number
from spectrobench.diagnosis.recipe import FRAMING, Recipe
from spectrobench.stages import FrameEnergy, JoinEnergy, Normalize, Valid


class ToFit(NamedTuple):
    """A candidate that is still to be worked out: the best of the starts is taken, and its free numbers are fitted."""

    starts: list[Recipe]
    free: tuple[Number, ...] = ()


Candidates = Iterable[Recipe | ToFit]
Step = Callable[[Recipe], Candidates]

BAND_EDGES: tuple[Number, ...] = (("mel", "f_min"), ("mel", "f_max"))
PREEMPHASES: tuple[Number, ...] = (("preemphasis", "coefficient"), ("frame_preemphasis", "coefficient"))
INPUT_SCALE, OUTPUT_SCALE, OUTPUT_SHIFT = ("input_scale", "scale"), ("affine", "scale"), ("affine", "shift")
POWER_SCALE = ("power_scale", "scale")
PEAK_RANGE = ("below_peak", "range")
FLOORS: tuple[Number, ...] = (
    ("power", "add"), ("power", "floor"), ("log", "offset"), ("log", "floor"), PEAK_RANGE,
    ("normalize", "eps_inside"), ("normalize", "eps_outside"),
)  # fmt: skip
ENERGY_ROLES = ("raw_energy", "frame_energy")


def _together(*names: str) -> Step:
    """Make the step that tries every combination of these conventions."""
    return lambda recipe: variants(recipe, *names)


def _from_the_table(aspect: Aspect, rare: bool = False) -> list[Step]:
    return [_together(name) for name, each in CONVENTIONS.items() if each.shows_in is aspect and each.is_rare == rare]


def _varied(recipe: Recipe, role: str, key: str, values: Iterable[Any]) -> list[Recipe]:
    return [recipe.with_keys(role, **{key: value}) for value in values]


def _in_use(recipe: Recipe, *numbers: Number) -> tuple[Number, ...]:
    """Keep the numbers whose stage is in the recipe, and that are not zero."""
    return tuple((role, key) for role, key in numbers if role in recipe and getattr(recipe[role], key))


# Padding, windows and filters


def centrings(recipe: Recipe) -> Candidates:
    """Besides the usual centrings, code that pads by the right amount may put it all at one end."""
    yield from variants(recipe, "centring", "dropped frame")
    total = sum(replace(recipe.framing, center=True).margins)
    for center in ((0, total), (total, 0)):
        yield from variants(recipe.with_keys(FRAMING, center=center), "padding", "dropped frame")


def windows(recipe: Recipe) -> list[Recipe]:
    return variants(recipe, "window", "periodic window") + variants(recipe, "window that torch lacks")


def window_length(recipe: Recipe) -> Candidates:
    framing = recipe.framing
    nearby = [framing.win_length + sign * 2**power for sign in (1, -1) for power in range(9)]
    for length in dict.fromkeys([framing.n_fft, framing.n_fft // 2, 400, *nearby]):
        frame_follows = framing.frame_length == framing.win_length and length < framing.n_fft
        if length > 1:
            yield recipe.with_keys(FRAMING, win_length=length, frame_length=length if frame_follows else None)


def unusual_exponent_or_window(recipe: Recipe) -> Candidates:
    if "power" in recipe and "mel" in recipe:
        yield ToFit([recipe], (("power", "exponent"),))
    for plain in variants(recipe.with_keys("window", **PLAIN_WINDOW), "periodic window"):
        kaiser = plain.with_keys("window", name="kaiser")
        yield ToFit(_varied(kaiser, "window", "beta", (4.0, 8.0, 12.0)), (("window", "beta"),))
        yield ToFit([plain.with_keys("window", name="hann")], (("window", "exponent"),))


def filters(recipe: Recipe) -> Iterator[Recipe]:
    """Try pre-emphasis, before or after framing, together with a removed mean, since one can pass for another."""
    coefficient = recipe["preemphasis" if "preemphasis" in recipe else "frame_preemphasis"].coefficient
    plain = recipe.without("preemphasis", "padded_preemphasis", "frame_preemphasis", "clip_mean", "frame_mean")
    for unfiltered in (plain, plain.with_keys("frame_mean"), plain.with_keys("clip_mean")):
        for name in ("pre-emphasis of the clip", "pre-emphasis of each frame"):
            role = CONVENTIONS[name].role
            for each in variants(unfiltered, name):
                yield each.with_keys(role, coefficient=coefficient) if role in each else each


def preemphasis_after_the_padding(recipe: Recipe) -> Candidates:
    if "preemphasis" in recipe and "centring" in recipe:
        moved = recipe.without("preemphasis").with_stage("padded_preemphasis", recipe["preemphasis"])
        yield from variants(moved, "padding")


def filters_with_what_they_hide(recipe: Recipe) -> Candidates:
    """Pre-emphasis delays by half a sample, as a periodic window does, and it tilts each band as other edges do."""
    for filtered in dict.fromkeys(filters(recipe)):
        yield from variants(filtered, "padding")
        free = _in_use(filtered, *PREEMPHASES) + (BAND_EDGES if "mel" in recipe else ())
        if filtered["preemphasis"].first == "keep" and filtered["frame_preemphasis"].first == "replicate":
            yield from (ToFit([each], free) for each in variants(filtered, "periodic window"))


def preemphasis_coefficient(recipe: Recipe) -> Candidates:
    """Without a bank, single bins near zero make the misfit too rough for a fit from afar. So it starts on a grid."""
    if "mel" in recipe:
        return
    for number in _in_use(recipe, *PREEMPHASES):
        yield ToFit(_varied(recipe, *number, (each / 100 for each in (50, 70, 80, 85, *range(90, 101)))), (number,))


def numbers_of_the_shape(recipe: Recipe) -> Candidates:
    edges = BAND_EDGES if "mel" in recipe else ()
    yield ToFit([recipe], _in_use(recipe, *PREEMPHASES, ("window", "beta"), PEAK_RANGE) + edges)


# The mel bank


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
    return _varied(recipe, "mel", "n_mels", dict.fromkeys([*BAND_COUNTS, *range(max(1, count - 3), count + 4)]))


def usual_banks(recipe: Recipe) -> Iterator[Recipe]:
    """Behind a DCT, a wrong count of bands hides the right kind of bank, and the reverse. So both are varied."""
    if "mel" not in recipe or "dct" not in recipe:
        return
    plain = recipe.with_keys("mel", f_min=0.0, f_max=None, mel_scale="htk", triangles="hz", corners="exact")
    for counted in _varied(plain, "mel", "n_mels", BAND_COUNTS):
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


# Kaldi's energy


def _energy_width(recipe: Recipe) -> int:
    """Count the values that the energy adds to each frame of the result."""
    return 1 if "join_energy" in recipe and not recipe["join_energy"].overwrite else 0


def with_width(recipe: Recipe, width: int) -> Recipe:
    """Set the number of coefficients or bands so that a frame of the result has this many values."""
    count = max(1, width - _energy_width(recipe))
    return recipe.with_keys("dct", n_coefficients=count) if "dct" in recipe else recipe.with_keys("mel", n_mels=count)


def with_any_energy(recipe: Recipe) -> Iterator[Recipe]:
    """Yield each way to have an energy, or none. Only front ends that filter each frame as Kaldi does are tried."""
    if "mel" not in recipe or not any(role in recipe for role in ("frame_mean", "frame_preemphasis", "join_energy")):
        return
    has_dct = "dct" in recipe
    width = _energy_width(recipe) + (recipe["dct"].n_coefficients if has_dct else recipe["mel"].n_mels)
    floors = [recipe[role].floor for role in ENERGY_ROLES if role in recipe] or ENERGY_FLOORS
    without = recipe.without(*ENERGY_ROLES, "join_energy")
    for join in (JoinEnergy("first", has_dct), JoinEnergy("last", has_dct)):
        ordered = without.with_keys("dct", htk_compat=join.place == "last") if has_dct else without
        yield with_width(ordered, width)
        for role, floor in itertools.product(ENERGY_ROLES, floors):
            yield with_width(ordered.with_stage(role, FrameEnergy(floor)).with_stage("join_energy", join), width)


def place_of_the_energy(recipe: Recipe) -> Candidates:
    """Move an energy that is there. Whether there is one at all is tried only once, among the starts of a search."""
    if "join_energy" in recipe:
        yield from with_any_energy(recipe)


def energy_floor(recipe: Recipe) -> Candidates:
    for role in ENERGY_ROLES:
        if role in recipe:
            yield from _varied(recipe, role, "floor", ENERGY_FLOORS)
            yield ToFit(_varied(recipe, role, "floor", (1e2, 1.0, 1e-2, 1e-4, 1e-6)), ((role, "floor"),))


# Gains and offsets


def _logarithms(recipe: Recipe) -> list[Recipe]:
    return variants(recipe, "base of the log") + variants(recipe, "decibels")


def _with_the_clamp_of(original: Recipe, other_log: Recipe) -> Recipe:
    """Scale the range below the peak with the logarithm, so that it clamps the same cells as in the original."""
    if "below_peak" not in original:
        return other_log
    factor = abs(other_log["log"].factor / original["log"].factor)
    return other_log.with_keys("below_peak", range=float(f"{factor * original['below_peak'].range:.12g}"))


def _logarithms_with_either_clamp(recipe: Recipe) -> Iterator[Recipe]:
    for other_log in _logarithms(recipe):
        yield from dict.fromkeys([other_log, _with_the_clamp_of(recipe, other_log)])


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
            yield ToFit(_varied(normed, "dct", "lifter", range(0, 61, 2)))
            for liftered in variants(normed, "lifter"):
                yield ToFit(_varied(liftered, *OUTPUT_SCALE, (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)), (OUTPUT_SCALE,))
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


# Floors and epsilons


def clamp_below_the_peak(recipe: Recipe) -> Candidates:
    """Fit the clamp's range under each norm of the bank, since that too decides which cells are clamped."""
    if "log" not in recipe:
        return
    yield recipe.without("below_peak")
    decibel = abs(recipe["log"].factor) * math.log(10) / 20 * recipe["power"].exponent
    ranges = [decibel * each for each in (30, 45, 60, 80, 100, 130, 160)]
    for normed in variants(recipe, "mel norm"):
        yield ToFit(_varied(normed, *PEAK_RANGE, ranges), (PEAK_RANGE,))


def floor_of_empty_bands(recipe: Recipe) -> Candidates:
    """Empty bands lie at the log's floor even in a loud clip, and a DCT spreads that over all its results."""
    if "dct" in recipe and "log" in recipe:
        yield ToFit(_varied(recipe.with_keys("log", offset=0.0), "log", "floor", EPSILONS), (("log", "floor"),))


def _fitted_epsilon(recipe: Recipe, name: str) -> Candidates:
    """Give the stage of this convention neither of its two epsilons, one, or both. All floors are fitted along."""
    convention = CONVENTIONS[name]
    if convention.role not in recipe:
        return
    no_epsilon = convention.changes[0]
    bare = recipe.with_changes(no_epsilon)
    yield ToFit([bare], _in_use(bare, *FLOORS))
    for role, key, _ in no_epsilon:
        assert key
        for start in dict.fromkeys([bare, recipe]):
            starts = _varied(start, role, key, EPSILONS)
            yield ToFit(starts, _in_use(starts[0], *FLOORS))


def log_epsilon(recipe: Recipe) -> Candidates:
    return _fitted_epsilon(recipe, "epsilon of the log")


def power_epsilon(recipe: Recipe) -> Candidates:
    return _fitted_epsilon(recipe, "epsilon of the power")


def deviation_epsilon(recipe: Recipe) -> Candidates:
    return _fitted_epsilon(recipe, "epsilon of the deviation") if recipe["normalize"].std else ()


def both_epsilons(recipe: Recipe) -> Candidates:
    """The epsilons of the power and of the log each hide a part of the other, so they are also fitted together."""
    if "log" not in recipe or "power" not in recipe:
        return
    bare = recipe.with_keys("log", floor=0.0, offset=0.0).with_keys("power", floor=0.0, add=0.0)
    yield from log_epsilon(bare)
    yield from power_epsilon(bare)
    for power_key, size, log_key in itertools.product(("add", "floor"), (1e-6, 1e-9, 1e-12), ("floor", "offset")):
        starts = _varied(bare.with_keys("power", **{power_key: size}), "log", log_key, EPSILONS)
        yield ToFit(starts, _in_use(starts[0], *FLOORS))


def offsets_behind_a_normalisation(recipe: Recipe) -> Candidates:
    """A normalisation removes offsets, which then show only in where the floors act."""
    if "normalize" in recipe or recipe["below_peak"].subtract:
        yield from offsets(recipe)
        yield from (ToFit([normed], _in_use(normed, *FLOORS)) for normed in variants(recipe, "mel norm"))


def all_numbers(recipe: Recipe) -> Candidates:
    yield ToFit([recipe], _in_use(recipe, *FLOORS, INPUT_SCALE, POWER_SCALE, OUTPUT_SCALE, OUTPUT_SHIFT))


# Other ways to write the same function


def without_offsets(recipe: Recipe) -> Candidates:
    """Remove all that shifts a logarithm, since two such things may cancel."""
    plain = recipe.with_keys("window", normalized=False).without("input_scale")
    return all_numbers(plain.with_keys("affine", shift=0.0))


def moved_gains(recipe: Recipe) -> Candidates:
    """Trade the log's gain for a later scale or normalisation, and the input's scale for a later shift."""
    if "log" not in recipe:
        return
    for other_log in _logarithms(recipe):
        other_log = _with_the_clamp_of(recipe, other_log)
        ratio = recipe["log"].factor / other_log["log"].factor
        yield from all_numbers(other_log.with_keys("affine", scale=ratio * recipe["affine"].scale))
        normalize = recipe["normalize"]
        if normalize.std:
            epsilons = {"eps_outside": normalize.eps_outside / ratio, "eps_inside": normalize.eps_inside / ratio**2}
            yield from all_numbers(other_log.with_keys("normalize", **epsilons))
    input_scale = abs(recipe["input_scale"].scale)
    if "power" in recipe and recipe["affine"].scale and input_scale:
        for factor in (_factor_of_the_shift(recipe), 2.0**15 / input_scale, 1 / input_scale):
            yield from all_numbers(_with_scaled_input(recipe, factor))


def scale_of_the_power(origin: Recipe, recipe: Recipe) -> Candidates:
    """Trade the input's scale and an added shift for a scale of the power, which may be a plain number such as 2."""
    if "power" not in recipe or "log" not in recipe or not recipe["affine"].scale:
        return
    factor = _factor_of_the_shift(recipe, down_to=origin["affine"].shift)
    for start in dict.fromkeys([recipe, _with_scaled_input(recipe, factor)]):
        yield from _with_scaled_power(start)


def _with_scaled_power(recipe: Recipe) -> Candidates:
    factor = abs(recipe["input_scale"].scale)
    power = recipe["power"]
    unscaled = recipe.without("input_scale").with_keys(
        "power", add=power.add / factor**2, floor=power.floor / factor**2
    )
    scale = recipe["power_scale"].scale * factor**power.exponent
    yield from all_numbers(unscaled.with_keys("power_scale", scale=scale))


def _factor_of_the_shift(recipe: Recipe, down_to: float = 0.0) -> float:
    """Return the scale of the input that would make up for lowering the result's shift."""
    return math.exp(min(max((recipe["affine"].shift - down_to) / _shift_per_neper(recipe), -40), 40))


def _shift_per_neper(recipe: Recipe) -> float:
    """Tell by how much the result rises when the input is multiplied by e."""
    return recipe["affine"].scale * recipe["log"].factor * recipe["power"].exponent


def _with_scaled_input(recipe: Recipe, factor: float) -> Recipe:
    """Multiply the input by the factor, and change the floors and the shift so that the result stays the same."""
    log = recipe["log"]
    power = recipe["power"]
    level = factor**power.exponent
    shift = recipe["affine"].shift - _shift_per_neper(recipe) * math.log(factor)
    recipe = recipe.with_keys("input_scale", scale=factor * recipe["input_scale"].scale).with_keys(
        "affine", shift=shift
    )
    recipe = recipe.with_keys("log", floor=log.floor * level, offset=log.offset * level)
    return recipe.with_keys("power", add=power.add * factor**2, floor=power.floor * factor**2)


# For each aspect, groups of steps from the usual to the rare. A group is tried once none before it helps any more.
STEPS: dict[Aspect, list[list[Step]]] = {
    Aspect.SHAPE: [
        [centrings, *_from_the_table(Aspect.SHAPE), banks, windows, filters, band_counts],
        [place_of_the_energy, energy_floor, preemphasis_after_the_padding, usual_banks],
        [preemphasis_coefficient, band_edges],
        [numbers_of_the_shape, normalisation, clamp_below_the_peak, edges_on_whole_bins],
        [triangles_or_fft_size, band_counts_with_their_edges],
        [filters_with_what_they_hide],
        [window_length],
        [unusual_exponent_or_window],
    ],
    Aspect.GAIN: [
        [gains, gains_with_a_lifter, normalisation, *_from_the_table(Aspect.GAIN)],
        [numbers_of_the_gain],
        [clamp_below_the_peak],
    ],
    Aspect.OFFSET: [
        [offsets, normalisation, *_from_the_table(Aspect.OFFSET)],
        [numbers_of_the_offset],
        [clamp_below_the_peak, floor_of_empty_bands],
    ],
    Aspect.QUIET_CELLS: [
        [log_epsilon, energy_floor],
        [clamp_below_the_peak, deviation_epsilon],
        [power_epsilon, offsets_behind_a_normalisation, all_numbers],
        [both_epsilons],
        _from_the_table(Aspect.QUIET_CELLS),
    ],
}
for _aspect, _groups in STEPS.items():
    _groups.append(_from_the_table(_aspect, rare=True))

# Once a recipe fits, these may find a simpler way to write it. A second gain can move only after the first has.
SIMPLIFYING_STEPS: list[Step] = [offsets, without_offsets, moved_gains, moved_gains, all_numbers]
