"""Is it right beside a sibling: another instance that differs in one parameter?

The case is built first, so a cache that the two share spoils the sibling. A wrong sibling proves nothing against a
kernel that was written for one setting. It only becomes a suspect, and a fresh process builds the two the other way
round.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from spectrobench.results import Check, worst
from spectrobench.results.messages import Sibling, SiblingResult
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.probes import Findings, required_probe
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.workload import Workload

MOST_SIBLINGS = 12
SHARED = "instances share state. Look for a cache whose key lacks a parameter, or an attribute of the class"

_type_hints = functools.cache(get_type_hints)


def siblings(trial: Trial, suspects: list[Sibling]) -> Findings:
    """Build the siblings after the case, and add each that looks wrong to `suspects`."""
    trial.run(trial.short.x, trial.short.g)  # so that whatever it makes in a first call is its own
    built = list(itertools.islice(_siblings(trial.case, trial.probe_shape(1)[1]), MOST_SIBLINGS))
    suspects += [sibling for sibling in built if _looks_spoiled(trial, sibling)]
    if built:
        yield from _still_right(trial, "a call after siblings were built")
        yield from _still_right(trial.rebuilt(), "an instance built after its siblings")


def check_before_siblings(case: Case) -> SiblingResult:
    """Build the case and run the check. The result names the siblings that need a fresh process."""
    trial = Trial(Workload(case))
    suspects: list[Sibling] = []
    return SiblingResult(ask(CHECKS["siblings"], trial, suspects), tuple(suspects))


def check_after_sibling(case: Case, sibling: Sibling) -> Check:
    """Build and call the sibling, and then check the case. The process must not have built anything yet."""
    with contextlib.suppress(Exception):
        first = Trial(Workload(_case_of(case, sibling)))
        first.run(first.short.x, first.short.g)
    name = ".".join(case.definition.naming.path(sibling.key))
    label = f"an instance built after a sibling with {name}={sibling.value}"

    def build_and_compare() -> Findings:
        yield from _still_right(Trial(Workload(case)), label)

    return worst("siblings", required_probe(label, build_and_compare()))


def _still_right(trial: Trial, label: str) -> Findings:
    for result in required_probe(label, trial.compare_on_short("siblings", label)):
        yield replace(result, detail="", cause=SHARED) if result.passed is False else result


def _looks_spoiled(trial: Trial, sibling: Sibling) -> bool:
    """Compare the sibling with its own oracle.

    Only a named transform has an oracle for other parameters. Any other sibling is suspect if it equals the case.
    """
    case = _case_of(trial.case, sibling)
    try:
        if not case.definition.params:
            return np.array_equal(trial.rebuilt(case).infer(trial.short.x), trial.infer(trial.short.x))
        other = Trial(Workload(case))
        x = other.noise_input("sibling", trial.probe_shape(1))
        return other.expected(x).compare("siblings", "value", other.infer(x), "").status == "fail"
    except Exception:
        return True
    finally:
        trial.workload.set_flags()


def _case_of(case: Case, sibling: Sibling) -> Case:
    return replace(case, keywords=case.keywords | {sibling.key: sibling.value})


def _siblings(case: Case, samples: int) -> Iterator[Sibling]:
    """Vary each parameter that the suite gives, and then each that the factory names."""
    values = case.definition.values(case.keywords)
    hints = _type_hints(case.definition.params) if case.definition.params else {}
    accepted = [key for key in reversed(hints) if key in values]
    if case.implementation.convention.keywords is None:
        signature = factory.parameters_of(factory.find(case.implementation.source))
        accepted = [key for key in accepted if case.definition.naming.path(key)[0] in signature]
    for key in dict.fromkeys([*case.keywords, *accepted]):
        candidates = (Sibling(key, other) for other in _other_values(values[key], hints.get(key)))
        usable = (each for each in candidates if _is_usable(_case_of(case, each), case, samples))
        yield from itertools.islice(usable, 2 if key == "n_fft" else 1)


def _other_values(value: Any, hint: Any) -> list[Any]:
    """Return the value switched, halved and doubled, or the other choices that its type allows."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [each for each in (type(value)(value / 2), 2 * value or 1) if each]
    if isinstance(value, list | tuple) and value:
        return [[other, *value[1:]] for other in _other_values(value[0], None)]
    choices = (choice for part in (hint, *get_args(hint)) if get_origin(part) is Literal for choice in get_args(part))
    return [choice for choice in choices if choice != value]


def _is_usable(sibling: Case, case: Case, samples: int) -> bool:
    """Whether the sibling is a valid case that differs from this one, and takes a clip of this length."""
    params = sibling.definition.params
    if sibling.arguments == case.arguments or not sibling.definition.can_state(sibling.keywords):
        return False
    if params and (any(params.of(sibling.keywords).problems()) or sibling.transform == case.transform):
        return False
    transform = sibling.transform
    if any(problem for stage in transform.every_stage for problem in stage.problems()):
        return False
    return not (sibling.declared_unsupported or any(chain.too_short_for(samples) for chain in transform.chains))
