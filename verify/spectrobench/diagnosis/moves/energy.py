"""Kaldi's conventions for a frame's energy: whether it is there, where it is measured, and where it is put."""

import itertools
from collections.abc import Iterator

from spectrobench.diagnosis.moves.offers import Move, Offers, varied
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.stages import FrameEnergy, JoinEnergy

ENERGY_ROLES = ("raw_energy", "frame_energy")
FLOORS = (1.0, FrameEnergy.floor)  # torchaudio's default, and what is left of the floor when it is turned off


def _added_width(recipe: Recipe) -> int:
    return 1 if "join_energy" in recipe and not recipe["join_energy"].overwrite else 0


def with_width(recipe: Recipe, width: int) -> Recipe:
    """Set the number of coefficients or bands so that a frame of the result has this many values."""
    count = max(1, width - _added_width(recipe))
    return recipe.set("dct", n_coefficients=count) if "dct" in recipe else recipe.set("mel", n_mels=count)


def with_any_energy(recipe: Recipe) -> Iterator[Recipe]:
    """Offer each way to have an energy, or none. Only front ends that filter each frame as Kaldi does are tried."""
    if "mel" not in recipe or not any(role in recipe for role in ("frame_mean", "frame_preemphasis", "join_energy")):
        return
    has_dct = "dct" in recipe
    width = _added_width(recipe) + (recipe["dct"].n_coefficients if has_dct else recipe["mel"].n_mels)
    floors = [recipe[role].floor for role in ENERGY_ROLES if role in recipe] or FLOORS
    without = recipe.put("raw_energy", None).put("frame_energy", None).put("join_energy", None)
    for join in (JoinEnergy("first", has_dct), JoinEnergy("last", has_dct)):
        ordered = without.set("dct", htk_compat=join.place == "last") if has_dct else without
        yield with_width(ordered, width)
        for role, floor in itertools.product(ENERGY_ROLES, floors):
            yield with_width(ordered.put(role, FrameEnergy(floor)).put("join_energy", join), width)


def placement(recipe: Recipe) -> Offers:
    """Whether there is an energy at all is tried only once, among the starts of a search."""
    if "join_energy" in recipe:
        yield from with_any_energy(recipe)


def floor(recipe: Recipe) -> Offers:
    for role in ENERGY_ROLES:
        if role in recipe:
            yield from varied(recipe, role, "floor", FLOORS)
            yield Move(varied(recipe, role, "floor", (1e2, 1.0, 1e-2, 1e-4, 1e-6)), ((role, "floor"),))
