"""What a step of the search yields, and the numbers that several steps fit."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from spectrobench.diagnosis.number_fitting import Number
from spectrobench.diagnosis.recipe import Recipe


class ToFit(NamedTuple):
    """A candidate that is still to be worked out: the best of the starts is taken, and its free numbers are fitted."""

    starts: list[Recipe]
    free: tuple[Number, ...] = ()


Candidates = Iterable[Recipe | ToFit]
Step = Callable[[Recipe], Candidates]

BAND_EDGES: tuple[Number, ...] = (("mel", "f_min"), ("mel", "f_max"))
INPUT_SCALE, OUTPUT_SCALE, OUTPUT_SHIFT = ("input_scale", "scale"), ("affine", "scale"), ("affine", "shift")
POWER_SCALE = ("power_scale", "scale")
PEAK_RANGE = ("below_peak", "range")
FLOORS: tuple[Number, ...] = (
    ("power", "add"), ("power", "floor"), ("log", "offset"), ("log", "floor"), PEAK_RANGE,
    ("normalize", "eps_inside"), ("normalize", "eps_outside"),
)  # fmt: skip


def varied(recipe: Recipe, role: str, key: str, values: Iterable[Any]) -> list[Recipe]:
    return [recipe.with_keys(role, **{key: value}) for value in values]


def in_use(recipe: Recipe, *numbers: Number) -> tuple[Number, ...]:
    """Keep the numbers whose stage is in the recipe, and that are not zero."""
    return tuple((role, key) for role, key in numbers if role in recipe and getattr(recipe[role], key))
