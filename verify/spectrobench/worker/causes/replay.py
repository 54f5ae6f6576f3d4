"""Running one check again in the foreground, for `explain`, and saving what it compared."""

import contextlib
import itertools
import pdb
import traceback
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from spectrobench.diagnosis.drawing import draw
from spectrobench.errors import Malformed
from spectrobench.results import Check, Picture
from spectrobench.results.messages import Replay, Replayed
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECK_OF_QUANTITY, CHECKS, CheckDefinition, Tier
from spectrobench.worker.causes.black_box import output_of
from spectrobench.worker.causes.script_values import how_to_call
from spectrobench.worker.causes.variations import as_offline, without_network
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.chunked_clip import in_chunks_of
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.failure_data import CheckWithData, FailureData, raised
from spectrobench.worker.checks.feeding import CheckWithFeeding, Feeding, deliveries, stream_subject_of
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.stream_subject import StreamSubject
from spectrobench.worker.subjects.subject import Subject
from spectrobench.worker.subjects.workload import Workload

SAVED_INPUTS = ("input", "cotangent", "direction", "lengths", "target")  # the saved names of the fields of a `Row`


def replay(task: Replay) -> Replayed:
    """Run the check, save its arrays, and open the debugger if that was asked for."""
    case = without_network(task.case)
    trial = None
    fault = task.failure.memory_fault if task.failure else None  # without guards, a call might corrupt this process
    try:
        trial = Trial(Workload(case))
        check = task.failure if fault and task.failure else _run_as_when_verifying(trial, CHECKS[task.check])
        check = next((each for each in check.failures if task.failure and each.probe == task.failure.probe), check)
    except Exception as error:
        check = raised(error)
    exception = check.exception if isinstance(check, CheckWithData) else None
    data = check.data if isinstance(check, CheckWithData) else None
    feeding = check.feeding if isinstance(check, CheckWithFeeding) else None

    x = _input_that_raised(exception) if exception else None
    if feeding:
        x = feeding.x
    if trial and fault and fault.audio_shape:
        x = trial.noise_input("memory", fault.audio_shape)
    if x is None:
        x = case.transform.sample(case.signals, 0)
    limit = check.limit
    title = f"{check.name}: {check.probe}"
    if trial and feeding:
        data = None
        with contextlib.suppress(Exception):  # a reference may have no answer
            data, limit = _fed_again(trial, task.check, feeding, has_raised=exception is not None)
    elif trial and not data:  # the check kept no arrays, so those of one plain call are saved
        title = "value"
        with contextlib.suppress(Exception):  # a reference, too, may have no answer
            data, limit = _one_plain_call(trial, x, may_call=not (exception or fault))
    arrays = _arrays(data, case) if data else {"input": x}
    if case.chunk:
        feeding = feeding or Feeding(arrays["input"], in_chunks_of(case.chunk, arrays["input"].shape[-1]))
        arrays = _with_its_chunks(arrays, feeding)
    np.savez_compressed(task.file, **arrays)
    if task.post_mortem:
        _debug(exception, arrays, trial)

    subject = trial.workload.subject if trial else None
    replayed = replace(how_to_call(case, subject), raised=type(exception).__name__ if exception else "")
    if feeding:
        replayed = replace(replayed, calling=replayed.calling | _how_to_feed(feeding, check))
    if not data:
        return replayed
    if feeding:
        frame_shape = list(data.right[0]["value"].shape[:-1])
        replayed = replace(replayed, calling=replayed.calling | {"frame_shape": frame_shape})
    return replace(
        replayed,
        quantity=data.quantity,
        row=data.row,
        order=data.order,
        limit=limit,
        is_scalar=not data.port.axes,
        picture=_picture(data, title),
    )


def _picture(data: FailureData, title: str) -> Picture | None:
    if data.found.size:
        return data.picture(title)
    is_a_result_without_frames = data.found.ndim > 1  # a stream may lose every one
    return draw(title, data.port, data.right[0][data.quantity], data.found[0]) if is_a_result_without_frames else None


def _run_as_when_verifying(trial: Trial, definition: CheckDefinition) -> Check:
    """Run the check after the calls that precede it when a case is verified.

    A check that needs a process of its own cannot be run here, so the value is compared in its place.
    """
    timed_checks = [CHECKS[name] for name in CHECK_OF_QUANTITY.values()]
    if not definition.starts_in_inference_mode and definition.tier is not Tier.PREMISE:
        for earlier in itertools.takewhile(lambda each: each is not definition, timed_checks):
            ask(earlier, trial)
    if definition.tier in (Tier.MEMORY, Tier.SECOND):
        definition = CHECKS[CHECK_OF_QUANTITY["value"]]
    return ask(definition, trial) or Check("pass")


def _input_that_raised(error: BaseException) -> np.ndarray | None:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code in (Subject.call.__code__, StreamSubject.call.__code__):
            return frame.f_locals["x"].detach().cpu().numpy()
    return None


def _one_plain_call(trial: Trial, x: np.ndarray, may_call: bool) -> tuple[FailureData, float]:
    """Return the values for this input, whatever their shape, and the usual limit on their relative L2 error."""
    found = np.empty(0)
    if may_call:
        with contextlib.suppress(Malformed):  # as when a program's output cannot be read
            found = output_of(trial.workload, x)
    return _with_the_usual_limit(trial, trial.expected(x, trial.upstream_gradient(x.shape)), found)


def _fed_again(trial: Trial, check: str, feeding: Feeding, has_raised: bool) -> tuple[FailureData, float | None]:
    """Return all frames of a stream that is fed as the script will feed it, and the limit on their error."""
    expected = trial.expected(feeding.x)
    found = np.empty(0)
    if not has_raised:
        with contextlib.suppress(Malformed):
            found = np.concatenate(deliveries(stream_subject_of(trial), feeding), -1)
    if found.shape == expected.stacked("value").shape:
        result = expected.compare(check, "value", found, "")
        if isinstance(result, CheckWithData) and result.data:
            return result.data, result.limit
    return _with_the_usual_limit(trial, expected, found)


def _with_the_usual_limit(trial: Trial, expected: Expected, found: np.ndarray) -> tuple[FailureData, float]:
    weight = 1 / (np.linalg.norm(expected.rows[0]["value"]) or 1.0)
    limit, _ = trial.limits.against_oracle(CHECK_OF_QUANTITY["value"], "value", np.zeros(2))
    return expected.failure_data("value", found, 0, weight, 2), float(limit)


def _arrays(data: FailureData, case: Case) -> dict[str, Any]:
    """Gather the arrays to save, in the shapes that the call had."""
    rows = list(itertools.islice(itertools.cycle(data.inputs), len(data.right)))
    right = np.array([row[data.quantity] for row in data.right])
    leading_shape = data.found.shape[: 1 - right.ndim] if data.found.size == right.size else right.shape[:1]
    by_row = {name: np.array(column) for name, column in zip(SAVED_INPUTS, zip(*rows)) if column[0] is not None}
    by_row["expected"] = right
    arrays = {name: array.reshape(*leading_shape, *array.shape[1:]) for name, array in by_row.items()}
    arrays.setdefault("cotangent", np.ones((*leading_shape, *data.right[0]["value"].shape), case.dtype))
    arrays["weight"] = data.weight * np.ones(right.shape[1:])
    if data.found.size or data.found.ndim > 1:  # a result without frames is one too
        arrays["result"] = data.found
    return arrays


def _with_its_chunks(arrays: dict[str, Any], feeding: Feeding) -> dict[str, Any]:
    """Add the sizes of a stream's chunks and any further audio. A stream has no upstream gradient."""
    added = {"chunks": np.array(feeding.sizes, int), "other": feeding.other, "before_reset": feeding.before_reset}
    return {name: array for name, array in (arrays | added).items() if array is not None and name != "cotangent"}


def _how_to_feed(feeding: Feeding, check: Check) -> dict[str, Any]:
    return {
        "checks_chunks": check.kind == "side_effect",
        "overwrites": feeding.overwrites,
        "keeps_frames": feeding.keeps_frames,
        "has_other": feeding.other is not None,
        "is_reset": feeding.before_reset is not None,
        "flushed_before_reset": feeding.flushed_before_reset,
    }


def _debug(exception: BaseException | None, arrays: dict[str, Any], trial: Trial | None) -> None:
    if exception:
        pdb.post_mortem(exception.__traceback__)
        return
    name, what, implementation = "function", "the implementation", trial.subject.function if trial else None
    if trial and trial.case.chunk:
        name, what, implementation = "new_stream", "the factory", Workload(as_offline(trial.case)).subject.call_factory
    print(f"Nothing was raised. At hand are {', '.join(arrays)}, and {what} as `{name}`.")
    pdb.run("pass", arrays | {"np": np, "torch": torch, name: implementation})
