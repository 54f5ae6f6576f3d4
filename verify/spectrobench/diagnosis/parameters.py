"""Saying a recipe in the keys of a case's own suite."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin, get_type_hints

from spectrobench.diagnosis import spelling
from spectrobench.diagnosis.recipe import Change, Recipe
from spectrobench.suite.case import Case
from spectrobench.transforms.chain import Chain

_hints = functools.cache(get_type_hints)
_DECLARED = {"add": "add", "floor": "clamp"}  # keys of `power`, as an implementation's `floor` has them


def suite_keys(case: Case, wanted: Recipe) -> list[str]:
    """A named transform's own parameters as far as they go, which is found by trying them. Then keys of stages."""
    given: dict[str, Any] = {}

    def recipe(more: dict[str, Any]) -> Recipe | None:
        if not case.definition.can_state(case.keywords | given | more):
            return None
        with contextlib.suppress(TypeError, ValueError, ArithmeticError, LookupError):
            chain = case.definition.build(case.keywords | given | more, case.implementation.as_declared)
            return Recipe.of(chain) if isinstance(chain, Chain) else None
        return None

    def distance(more: dict[str, Any]) -> int:
        return len(wanted.changes_from(other)) if (other := recipe(more)) else 1000

    while True:
        reached = recipe({})
        assert reached
        changes = wanted.changes_from(reached)
        if not (best := min([{}, *_settings(case, wanted, changes)], key=distance)):
            break
        given |= best
    said = [spelling.parameter(case.definition.naming, key, value) for key, value in given.items()]
    if not case.definition.params:
        return spelling.differences(wanted, reached)
    floors = {key: value for role, key, value in changes if role == "power" and key in _DECLARED}
    if floors and any(floors.values()):
        declared = {name: value for key, name in _DECLARED.items() if (value := wanted["power"].keys[key])}
        said.append(f"`floor: {spelling.flow(declared)}` on the implementation")
        reached = reached.set("power", **floors)
    rest = spelling.differences(wanted, reached)
    return said + [each if case.definition.log and each.endswith("`log`") else f"{each} of a chain" for each in rest]


def _settings(case: Case, wanted: Recipe, changes: list[Change]) -> Iterator[dict[str, Any]]:
    values = [each for _, key, value in changes for each in ([value] if key or not value else value.keys.values())]
    numbers = [each for each in values if type(each) in (int, float)]
    seconds = [each / case.sample_rate for each in numbers if isinstance(each, int)]
    numbers += [0, 1, *(1000 * each / case.sample_rate for each in numbers if isinstance(each, int))]  # milliseconds
    window = {key: value for key in ("periodic", "alpha", "beta") if (value := wanted["window"].keys[key]) is not None}
    for name, hint in _hints(case.definition.params).items() if case.definition.params and changes else ():
        kinds = (hint, *get_args(hint))
        choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
        choices += [True, False] if bool in kinds else []
        choices += [None] if type(None) in kinds else []
        choices += numbers if float in kinds else []
        choices += seconds if float in kinds and name in case.keywords else []  # else prefer a key in samples
        choices += [each for each in numbers if isinstance(each, int)] if int in kinds or hint is Any else []
        choices += [window] if name == "wkwargs" else []
        yield from ({name: choice} for choice in choices)
