"""Asking one check again in the foreground, and saving what it compared."""

import contextlib
import itertools
import pdb
import traceback
from typing import Any

import numpy as np
import torch

from spectrobench.results import Check
from spectrobench.results.messages import Replay, Replayed
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS, Tier
from spectrobench.worker.causes.black_box import as_array, without_network
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.failure_data import CheckWithData, FailureData, raised
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.subject import Subject
from spectrobench.worker.subjects.workload import Workload


def replay(task: Replay) -> Replayed:
    case, trial = without_network(task.case), None
    try:
        trial = Trial(Workload(case))
        check = _asked(trial, task.check)
    except Exception as error:
        check = raised(error)
    exception, exhibit = (check.exception, check.data) if isinstance(check, CheckWithData) else (None, None)
    x = _input_that_raised(exception) if exception else None
    arrays: dict[str, Any] = {"input": case.transform.sample(case.signals, 0) if x is None else x}
    limit = check.limit if exhibit else None
    with contextlib.suppress(Exception):  # a reference, too, may have no answer
        if trial and not exhibit:
            exhibit, limit = _of_one_call(trial, arrays["input"], has_raised=bool(exception))
    arrays |= _arrays(exhibit, case) if exhibit else {}
    np.savez_compressed(task.file, **arrays)
    if task.post_mortem and exception:
        pdb.post_mortem(exception.__traceback__)
    elif task.post_mortem:
        print(f"Nothing was raised. At hand are {', '.join(arrays)}, and the implementation as `function`.")
        pdb.run("pass", arrays | {"np": np, "function": trial and trial.workload.subject.function})
    found = _calling(case)
    if not exhibit:
        return found
    title = f"{check.name}: {check.probe}" if exhibit is getattr(check, "data", None) else "value"
    picture = exhibit.picture(title) if exhibit.found.size else None
    return Replayed(
        found.keywords,
        found.input_keyword,
        exhibit.quantity,
        exhibit.row,
        exhibit.order,
        limit,
        not exhibit.port.axes,
        picture,
    )


def _calling(case: Case) -> Replayed:
    try:
        function = factory.find(case.implementation.factory)
    except Exception:  # the script then fails on that import too
        return Replayed("{}", None)
    return Replayed(_literal(factory.keywords_for(case, torch.device(case.device))), factory.input_keyword(function))


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    return f"torch.{value.__name__}" if callable(value) else repr(value)


def _asked(trial: Trial, name: str) -> Check:
    """After the calls that come before it when a case is verified. Those of `life` must be a process's first."""
    question = CHECKS[name]
    for earlier in () if name in ("life", "value", "reference") else ("value", "gradient"):
        if earlier != name:
            ask(CHECKS[earlier], trial)
    return ask(question if question.tier is not Tier.SECOND else CHECKS["value"], trial) or Check("pass")


def _input_that_raised(error: BaseException) -> np.ndarray | None:
    calls = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code is Subject.call.__code__)
    return next((frame.f_locals["x"].detach().cpu().numpy() for frame in calls), None)


def _of_one_call(trial: Trial, x: np.ndarray, has_raised: bool) -> tuple[FailureData, float]:
    """Its values, of any shape, and their plain limit."""
    expected = trial.expected(x, trial.upstream_gradient(x.shape))
    found = np.empty(0) if has_raised else as_array(trial.workload.forward(trial.workload.tensor(x)))
    weight = 1 / (np.linalg.norm(expected.rows[0]["value"]) or 1.0)
    return expected.failure_data("value", found, 0, weight, 2), trial.limits.against_oracle(
        "value", "value", np.zeros(2)
    )[0].item()


def _arrays(exhibit: FailureData, case: Case) -> dict[str, Any]:
    """In the shapes that the call had."""
    rows = list(itertools.islice(itertools.cycle(exhibit.inputs), len(exhibit.right)))
    right = np.array([row[exhibit.quantity] for row in exhibit.right])
    leading = exhibit.found.shape[: 1 - right.ndim] if exhibit.found.size == right.size else right.shape[:1]
    columns = dict(zip(("input", "cotangent", "direction", "lengths", "target"), zip(*rows)))
    arrays = {name: np.array(column) for name, column in columns.items() if column[0] is not None}
    arrays = {name: a.reshape(*leading, *a.shape[1:]) for name, a in (arrays | {"expected": right}).items()}
    if "cotangent" not in arrays:
        arrays["cotangent"] = np.ones((*leading, *exhibit.right[0]["value"].shape), case.dtype)
    return (
        arrays
        | {"weight": exhibit.weight * np.ones(right.shape[1:])}
        | ({"result": exhibit.found} if exhibit.found.size else {})
    )
