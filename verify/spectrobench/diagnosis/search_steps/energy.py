"""The steps that vary a frame's energy."""

import itertools
from collections.abc import Iterator

from spectrobench.diagnosis.conventions import ENERGY_FLOORS
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.diagnosis.search_steps.candidates import Candidates, ToFit, varied
from spectrobench.stages import FrameEnergy, JoinEnergy

ENERGY_ROLES = ("raw_energy", "frame_energy", "spectrum_energy")


def _energy_width(recipe: Recipe) -> int:
    """Count the values that the energy adds to each frame of the result."""
    return 1 if "join_energy" in recipe and not recipe["join_energy"].overwrite else 0


def with_width(recipe: Recipe, width: int) -> Recipe:
    """Set the number of coefficients or bands so that a frame of the result has this many values."""
    count = max(1, width - _energy_width(recipe))
    return recipe.with_keys("dct", n_coefficients=count) if "dct" in recipe else recipe.with_keys("mel", n_mels=count)


def with_any_energy(recipe: Recipe) -> Iterator[Recipe]:
    """Yield each way to have an energy, or none: for cepstra, and for frames that met Kaldi's filters."""
    has_dct = "dct" in recipe
    is_like_kaldi = any(role in recipe for role in ("frame_mean", "frame_preemphasis", "join_energy"))
    if "bank" in recipe or not (has_dct or is_like_kaldi):
        return
    floors = [recipe[role].floor for role in ENERGY_ROLES if role in recipe] or ENERGY_FLOORS
    without = recipe.without(*ENERGY_ROLES, "join_energy")

    def with_each_energy(plain: Recipe, join: JoinEnergy) -> Iterator[Recipe]:
        yield plain
        for role, floor in itertools.product(ENERGY_ROLES, floors):
            yield plain.with_stage(role, FrameEnergy(floor)).with_stage("join_energy", join)

    if "mel" not in recipe:  # in Kaldi's spectrogram, the energy takes the place of the first bin
        yield from with_each_energy(without, JoinEnergy("first", overwrite=True))
        return
    width = _energy_width(recipe) + (recipe["dct"].n_coefficients if has_dct else recipe["mel"].n_mels)
    for join in (JoinEnergy("first", has_dct), JoinEnergy("last", has_dct)):
        ordered = without.with_keys("dct", htk_compat=join.place == "last") if has_dct else without
        yield from (with_width(each, width) for each in with_each_energy(ordered, join))


def place_of_the_energy(recipe: Recipe) -> Candidates:
    """Move an energy that is there. The search for a cause tries only among its starts whether there is one."""
    if "join_energy" in recipe:
        yield from with_any_energy(recipe)


def energy_floor(recipe: Recipe) -> Candidates:
    for role in ENERGY_ROLES:
        if role in recipe:
            yield from varied(recipe, role, "floor", ENERGY_FLOORS)
            yield ToFit(varied(recipe, role, "floor", (1e2, 1.0, 1e-2, 1e-4, 1e-6)), ((role, "floor"),))
