"""What a convention offers: recipes, and moves whose numbers are still to be fitted."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from spectrobench.diagnosis.numbers import Number
from spectrobench.diagnosis.recipe import Recipe


class Move(NamedTuple):
    starts: list[Recipe]  # the best of them is taken
    free: tuple[Number, ...] = ()  # and then these are fitted


Offers = Iterator[Recipe | Move]
Convention = Callable[[Recipe], Offers]


def varied(recipe: Recipe, role: str, key: str, values: Any) -> list[Recipe]:
    return [recipe.set(role, **{key: value}) for value in values]


def either(recipe: Recipe, role: str) -> list[Recipe]:
    return [recipe.put(role, None), recipe.put(role, recipe[role])]


def present(recipe: Recipe, *numbers: Number) -> tuple[Number, ...]:
    return tuple((role, key) for role, key in numbers if role in recipe and getattr(recipe[role], key))
