"""Saying edits and other weights in the keys of a case's own suite."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from spectrobench.diagnosis import spelling
from spectrobench.diagnosis.descent import weighted
from spectrobench.diagnosis.edits import TERM, Edit, edited
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.suite.case import Case
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.transform import Transform


def edit_keys(case: Case, edits: Sequence[Edit], factors: Sequence[float]) -> Iterator[str]:
    origin = case.transform
    for edit in (Edit(role, {key: value}) for role, keys in edits for key, value in keys.items()):
        wanted = edited(origin, [edit])
        if spelling.described(wanted) == spelling.described(origin):
            continue
        if parameter := _parameter(case, wanted, dict.fromkeys(_values(case), (*edit.keys.values(), edit.keys))):
            yield parameter
        else:
            of_a_chain = " of a written loss" if case.definition.params and isinstance(origin, Loss) else ""
            yield from (each + of_a_chain for each in _stage_keys(origin, wanted, edit))
    if isinstance(origin, Loss):
        yield from _weights(case, origin, factors)


def terms_named(loss: Loss, chosen: Sequence[int]) -> str:
    """By what they share, if no others do."""
    names = {
        index: ("every term", f"the `{term.distance}` terms", f"the terms at n_fft {term.of.n_fft}")
        for index, term in enumerate(loss.terms)
        if term.weight
    }
    for name in names[chosen[0]] if len(chosen) > 1 or len(names) == 1 else ():
        if [index for index, own in names.items() if name in own] == list(chosen):
            return name
    numbers = {index: number for number, index in enumerate(names, 1)}
    return ", ".join(f"term {numbers[index]} (`{loss.terms[index].distance}`)" for index in chosen)


def _weights(case: Case, loss: Loss, factors: Sequence[float]) -> Iterator[str]:
    """Terms of one distance and factor are said together, since one parameter may weigh them."""
    kinds = [(term.distance, factor) for term, factor in zip(loss.terms, factors)]
    for kind in dict.fromkeys(kind for kind in kinds if kind[1] != 1):
        factor, chosen = kind[1], [index for index, own in enumerate(kinds) if own == kind]
        wanted = weighted(loss, [factor if own == kind else 1 for own in kinds])
        scaled = {name: [factor * value] for name, value in _values(case).items() if isinstance(value, int | float)}
        yield _parameter(case, wanted, scaled) or f"{factor:.4g} times the `weight` of {terms_named(loss, chosen)}"


def _values(case: Case) -> dict[str, object]:
    return case.definition.values(case.keywords) if case.definition.params else {}


def _parameter(case: Case, wanted: Transform, choices: Mapping[str, Sequence[object]]) -> str | None:
    """The one setting of a named transform that makes it the wanted one, which is found by trying."""
    for name, values in choices.items():
        for value in values:
            if not case.definition.can_state(case.keywords | {name: value}):
                continue
            with contextlib.suppress(TypeError, ValueError, ArithmeticError, LookupError, AttributeError):
                built = case.definition.build(case.keywords | {name: value}, case.implementation.as_declared)
                if spelling.described(built) == spelling.described(wanted):
                    return spelling.parameter(case.definition.naming, name, value)
    return None


def _stage_keys(origin: Transform, wanted: Transform, edit: Edit) -> list[str]:
    recipes = [(Recipe.of(new), Recipe.of(old)) for new, old in zip(wanted.chains, origin.chains)]
    said = [line for new, old in recipes if new and old for line in spelling.differences(new, old)]
    place = "" if edit.role == TERM else f" in `{edit.role}`"
    return list(dict.fromkeys(said)) or [f"`{key}: {spelling.flow(value)}`{place}" for key, value in edit.keys.items()]
