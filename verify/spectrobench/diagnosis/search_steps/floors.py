"""The steps that vary floors and epsilons."""

import itertools
from collections.abc import Iterator

from spectrobench.diagnosis.conventions import CONVENTIONS, EPSILONS, variants
from spectrobench.diagnosis.recipe import Change, Recipe
from spectrobench.diagnosis.search_steps.candidates import (
    FLOORS,
    INPUT_SCALE,
    OUTPUT_SCALE,
    OUTPUT_SHIFT,
    PEAK_RANGE,
    POWER_SCALE,
    Candidates,
    ToFit,
    in_use,
    varied,
)
from spectrobench.diagnosis.search_steps.energy import ENERGY_ROLES
from spectrobench.diagnosis.search_steps.gains import offsets, one_decibel


def clamp_below_the_peak(recipe: Recipe) -> Candidates:
    """Fit the clamp's range under each norm of the bank, since that too decides which cells are clamped."""
    if "log" not in recipe:
        return
    yield recipe.without("below_peak")
    ranges = [one_decibel(recipe) * each for each in (30, 45, 60, 80, 100, 130, 160)]
    for normed in variants(recipe, "mel norm"):
        yield ToFit(varied(normed, *PEAK_RANGE, ranges), (PEAK_RANGE,))


def floor_of_empty_bands(recipe: Recipe) -> Candidates:
    """Empty bands lie at the log's floor even in a loud clip, and a DCT spreads that over all its results."""
    if "dct" in recipe and "log" in recipe:
        yield ToFit(varied(recipe.with_keys("log", offset=0.0), "log", "floor", EPSILONS), (("log", "floor"),))


def _fitted_epsilon(recipe: Recipe, name: str) -> Candidates:
    """Give the stage of this convention neither of its two epsilons, one, or both. All floors are fitted along."""
    convention = CONVENTIONS[name]
    if convention.role not in recipe:
        return
    no_epsilon = convention.changes[0]
    bare = recipe.with_changes(no_epsilon)
    yield ToFit([bare], in_use(bare, *FLOORS))
    for role, key, _ in no_epsilon:
        assert key
        for start in dict.fromkeys([bare, recipe]):
            starts = varied(start, role, key, EPSILONS)
            yield ToFit(starts, in_use(starts[0], *FLOORS))


def log_epsilon(recipe: Recipe) -> Candidates:
    return _fitted_epsilon(recipe, "epsilon of the log")


def epsilon_of_either_power(recipe: Recipe) -> Candidates:
    for each in _with_either_power(recipe):
        yield from log_epsilon(each)


def log1p(recipe: Recipe) -> Candidates:
    """An offset of 1 shows in single bins even of a loud clip."""
    return [each.with_keys("log", offset=1.0, floor=0.0) for each in _with_either_power(recipe)]


def _with_either_power(recipe: Recipe) -> Iterator[Recipe]:
    """Without a bank, only an epsilon tells the log of a power from twice that of a magnitude."""
    if "log" not in recipe or "power" not in recipe or "mel" in recipe:
        return
    for each in variants(recipe.with_keys("power", add=0.0, floor=0.0), "exponent"):
        gain = recipe["log"].gain * recipe["power"].exponent / each["power"].exponent
        yield each if recipe["normalize"].std else each.with_keys("log", gain=gain)


def replaced_zeros(recipe: Recipe) -> Candidates:
    """Some NumPy libraries have no floor, and put a machine epsilon in place of each exact zero."""
    if "log" not in recipe:
        return
    for epsilon in (2.0**-52, 2.0**-23):
        changes = [Change("log", "offset", 0.0)]
        for role in ("log", *ENERGY_ROLES):
            changes += [Change(role, "floor", 0.0), Change(role, "at_zero", epsilon)]
        yield recipe.with_changes(changes)


def power_epsilon(recipe: Recipe) -> Candidates:
    return _fitted_epsilon(recipe, "epsilon of the power")


def deviation_epsilon(recipe: Recipe) -> Candidates:
    return _fitted_epsilon(recipe, "epsilon of the deviation") if recipe["normalize"].std else ()


def epsilon_of_standardised_audio(recipe: Recipe) -> Candidates:
    if recipe["clip_mean"].std:
        bare = recipe.with_keys("clip_mean", eps_inside=0.0, eps_outside=0.0)
        for key in ("eps_inside", "eps_outside"):
            yield ToFit(varied(bare, "clip_mean", key, EPSILONS), (("clip_mean", key),))


def both_epsilons(recipe: Recipe) -> Candidates:
    """The epsilons of the power and of the log each hide a part of the other, so they are also fitted together."""
    if "log" not in recipe or "power" not in recipe:
        return
    bare = recipe.with_keys("log", floor=0.0, offset=0.0).with_keys("power", floor=0.0, add=0.0)
    yield from log_epsilon(bare)
    yield from power_epsilon(bare)
    for power_key, size, log_key in itertools.product(("add", "floor"), (1e-6, 1e-9, 1e-12), ("floor", "offset")):
        starts = varied(bare.with_keys("power", **{power_key: size}), "log", log_key, EPSILONS)
        yield ToFit(starts, in_use(starts[0], *FLOORS))


def offsets_behind_a_normalisation(recipe: Recipe) -> Candidates:
    """A normalisation removes offsets, which then show only in where the floors act."""
    if "normalize" in recipe or recipe["below_peak"].subtract:
        yield from offsets(recipe)
        yield from (ToFit([normed], in_use(normed, *FLOORS)) for normed in variants(recipe, "mel norm"))


def all_numbers(recipe: Recipe) -> Candidates:
    yield ToFit([recipe], in_use(recipe, *FLOORS, INPUT_SCALE, POWER_SCALE, OUTPUT_SCALE, OUTPUT_SHIFT))
