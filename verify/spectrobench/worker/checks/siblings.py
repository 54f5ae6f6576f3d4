"""Is it right beside another instance that differs in one parameter?

Here it was built first, so a cache that they share spoils the sibling. That proves nothing against a kernel written
for one setting. So the sibling only becomes a suspect, and a fresh process builds the two the other way round.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from spectrobench.results.messages import Sibling
from spectrobench.suite.case import Case
from spectrobench.worker.checks.refusals import required_probe
from spectrobench.worker.checks.trial import Answers, Trial
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.workload import Workload

_hints = functools.cache(get_type_hints)
MOST = 12
SHARED = "instances share state. Look for a cache whose key lacks a parameter, or an attribute of the class"


def siblings(trial: Trial, suspects: list[Sibling]) -> Answers:
    probed, last = trial.probed, None
    probed.run(probed.short.x, probed.short.g)  # so that whatever it makes in a first call is its own
    for last in itertools.islice(_siblings(trial.case, probed.probe_shape(1)[1]), MOST):
        if _looks_spoiled(probed, last):
            suspects.append(last)
    if last:
        yield from _explained(probed, "a call after siblings were built")
        yield from _explained(probed.rebuilt(), "an instance built after its siblings")


def after_sibling(case: Case, sibling: Sibling) -> Answers:
    """For a process that has built nothing yet."""
    with contextlib.suppress(Exception):
        first = Trial(Workload(_case_of(case, sibling)))
        first.run(first.short.x, first.short.g)
    name = ".".join(case.definition.naming.path(sibling.key))
    label = f"an instance built after a sibling with {name}={sibling.value}"
    yield from required_probe(label, _explained_anew(case, label))


def _explained_anew(case: Case, label: str) -> Answers:
    yield from _explained(Trial(Workload(case)), label)


def _explained(trial: Trial, label: str) -> Answers:
    return (
        replace(each, detail="", cause=SHARED) if each.passed is False else each
        for each in required_probe(label, trial.on_short("siblings", label))
    )


def _looks_spoiled(trial: Trial, sibling: Sibling) -> bool:
    """Only a named transform has an oracle for other parameters. Any other is suspect if they change nothing."""
    case = _case_of(trial.case, sibling)
    try:
        if not case.definition.params:
            return np.array_equal(trial.rebuilt(case).infer(trial.short.x), trial.infer(trial.short.x))
        other = Trial(Workload(case))
        x = other.noise("sibling", trial.probe_shape(1))
        return other.expected(x).compare("siblings", "value", other.infer(x), "").status == "fail"
    except Exception:
        return True
    finally:
        trial.workload.set_flags()


def _case_of(case: Case, sibling: Sibling) -> Case:
    return replace(case, keywords=case.keywords | {sibling.key: sibling.value})


def _siblings(case: Case, samples: int) -> Iterator[Sibling]:
    """By the parameters that the suite gives, and then those that the factory names."""
    values, params = case.definition.values(case.keywords), case.definition.params
    hints = _hints(params) if params else {}
    named = factory.parameters_of(factory.find(case.implementation.factory))
    passed = [key for key in reversed(hints) if key in values]
    if case.implementation.convention.keywords is None:
        passed = [key for key in passed if case.definition.naming.path(key)[0] in named]
    for key in dict.fromkeys([*case.keywords, *passed]):
        others = (Sibling(key, other) for other in _other_values(values[key], hints.get(key)))
        working = (each for each in others if _works(_case_of(case, each), case, samples))
        yield from itertools.islice(working, 2 if key == "n_fft" else 1)


def _other_values(value: Any, hint: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [each for each in (type(value)(value / 2), 2 * value or 1) if each]
    if isinstance(value, list | tuple) and value:
        return [[other, *value[1:]] for other in _other_values(value[0], None)]
    choices = (choice for part in (hint, *get_args(hint)) if get_origin(part) is Literal for choice in get_args(part))
    return [choice for choice in choices if choice != value]


def _works(sibling: Case, case: Case, samples: int) -> bool:
    params = sibling.definition.params
    if sibling.arguments == case.arguments or not sibling.definition.can_state(sibling.keywords):
        return False
    if params and (any(params.of(sibling.keywords).problems()) or sibling.transform == case.transform):
        return False
    transform = sibling.transform
    if any(problem for stage in transform.every_stage for problem in stage.problems()):
        return False
    return not (sibling.declared_unsupported or any(chain.too_short_for(samples) for chain in transform.chains))
