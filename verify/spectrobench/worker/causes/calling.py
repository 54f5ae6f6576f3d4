"""Finding out how an unknown front end is called: with which arrays and shapes, and where its result lies."""

import contextlib
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from spectrobench.diagnosis.recipe import Recipe
from spectrobench.errors import Malformed, Unsupported, describe
from spectrobench.results.check import features_shown_missing
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.worker.causes.black_box import output_of, trial_against
from spectrobench.worker.causes.variations import called_with, declaring, without_backward
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.command_subject import CommandSubject
from spectrobench.worker.subjects.onnx_signature import InputDoesNotFit
from spectrobench.worker.subjects.onnx_subject import OnnxSubject
from spectrobench.worker.subjects.subject import Subject
from spectrobench.worker.subjects.workload import Workload

MOST_OUTPUTS = 8  # that are tried, of a result with several
SAME = 1e-4  # results that differ by less than this fraction of their peak are the same
TRIED_ROWS = 3  # of the batch with which a way of calling is tried

# It is told the name of each call that may crash the process, and raises if that call has crashed an earlier one.
BeforeCall = Callable[[str], None]


def with_a_way_to_call(case: Case, before_call: BeforeCall = lambda name: None) -> tuple[Case, tuple[str, ...]]:
    """Return the case with the keys and the input under which each clip gives bands and frames, but not its layout.

    The remarks name other ways of calling it that work, but give another result.
    """
    try:
        subject = _built(case)
    except InputDoesNotFit as fixed:
        case = replace(case, batch=fixed.batch or case.batch, samples=fixed.samples or case.samples)
        subject = _built(case)
    if isinstance(subject, CommandSubject):  # its text says how
        return case, ()
    if isinstance(subject, OnnxSubject):  # the model says how
        _require_bands_and_frames(*_result_for_noise(Workload(case)))
        return replace(case, ragged=subject.signature.lengths is not None), ()
    case, remarks = _compared_with_other_shapes(_with_the_plainest_call(case, before_call), before_call)
    return (case if not case.supports("backward") or _has_a_gradient(case) else without_backward(case)), remarks


def with_its_missing_features(case: Case, recipe: Recipe) -> Case:
    """Declare what the checks soon show it to lack. That spares verifying the suite once more for each."""
    missing: set[str] = set()
    for check in (each for each in CHECKS.values() if each.shows_missing_features):
        with contextlib.suppress(Exception):
            if result := ask(
                check, trial_against(replace(case, batch=1) if case.implementation.kind.is_python else case, recipe)
            ):
                missing |= features_shown_missing(result)
    return declaring(case, unsupported=tuple(sorted({*case.implementation.unsupported, *missing})))


def _name_of_its_call(case: Case) -> str:
    convention = case.implementation.convention
    return f"{convention.arrays} {convention.one_clip} {convention.channel_axis}"


def _compared_with_other_shapes(case: Case, before_call: BeforeCall) -> tuple[Case, tuple[str, ...]]:
    """Give it one clip in each shape. Where the results differ, (samples,) wins, since it leaves no doubt."""
    clip = case.signals.noise("calling", (1, case.samples))
    results = {}
    for one_clip in (case.implementation.convention.one_clip, "flat", True):
        with contextlib.suppress(Exception):
            channel_axis = False if one_clip == "flat" else case.implementation.convention.channel_axis
            other = called_with(case, one_clip=one_clip, channel_axis=channel_axis)
            before_call(_name_of_its_call(other))
            y = output_of(Workload(other), clip).squeeze()
            if y.ndim == 2:
                results[one_clip == "flat"] = other, y
    if len(results) < 2:
        return case, ()
    (flat, on_flat), (_, on_a_row) = results[True], results[False]
    peak = np.abs(np.nan_to_num(on_flat, posinf=0, neginf=0)).max()
    if on_flat.shape == on_a_row.shape and np.allclose(on_flat, on_a_row, 0, SAME * peak, equal_nan=True):
        return case, ()
    how = f"shape {on_a_row.shape}, and not {on_flat.shape}"
    if on_flat.shape == on_a_row.shape:
        how = f"values that differ by up to {np.nanmax(np.abs(on_flat - on_a_row)):.3g}"
    return flat, (f"It also takes (1, samples), but then gives another result: {how}. This suite passes (samples,).",)


def _built(case: Case) -> Subject:
    """Build the implementation, and add advice to the error if its factory lacks an argument."""
    try:
        return Workload(case).subject
    except TypeError as error:
        if case.implementation.convention.key != "factory" or not _lacks_an_argument(case):
            raise
        advice = "Give its arguments with --keyword, or add --function if it takes the audio itself"
        raise Unsupported(f"{describe(error)}. {advice}") from error


def _lacks_an_argument(case: Case) -> bool:
    given = factory.keywords_for(case, torch.device(case.device))
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    parameters = factory.parameters_of(factory.find(case.implementation.source)).values()
    return any(
        each.default is each.empty and each.kind not in variadic and each.name not in given for each in parameters
    )


def _with_the_plainest_call(case: Case, before_call: BeforeCall) -> Case:
    errors = []
    for candidate in _ways_to_call(case):
        try:
            before_call(_name_of_its_call(candidate))
            return _with_its_output_selected(candidate)
        except Exception as error:
            errors.append(error)
    malformed = next((error for error in errors if isinstance(error, Malformed)), None)
    if malformed:
        raise Unsupported(f"no way to call it was found. Where it returns, {malformed}") from malformed
    raise Unsupported(f"no way to call it was found. With (batch, samples): {describe(errors[0])}") from errors[0]


def _ways_to_call(case: Case) -> Iterator[Case]:
    """Yield the case with each way of calling Python code, the plainest first.

    `flat` comes before (1, samples), since code for one clip may take that shape too, and treat it as one sample.
    (batch, samples, 1) comes after all others, since most code would take each sample there for a clip.
    """
    for arrays in _kinds_of_array():
        for one_clip, channel_axis, ragged in itertools.product((False, "flat", True), (False, True), (False, True)):
            if not (one_clip == "flat" and channel_axis):
                candidate = called_with(case, arrays=arrays, one_clip=one_clip, channel_axis=channel_axis)
                yield replace(candidate, ragged=ragged)
    for arrays in _kinds_of_array():
        yield called_with(case, arrays=arrays, channel_axis="last")


def _kinds_of_array() -> Iterator[str]:
    yield "torch"
    if "jax" in sys.modules:  # by now, JAX code has imported it
        yield "jax"
    yield "numpy"


def _with_its_output_selected(case: Case) -> Case:
    """Of several outputs, select the first with bands and frames. Raise if the call fails, or gives none."""
    workload = Workload(case)
    subject = workload.subject
    function = subject.function
    returned = []

    def watched(*arguments: Any, **keywords: Any) -> Any:
        returned.append(function(*arguments, **keywords))
        return returned[-1]

    with subject.replaced_by(watched):
        y, rows = _result_for_noise(workload)
    if isinstance(y, Mapping | tuple | list) and subject.convention.select is None:
        keys = list(y) if isinstance(y, Mapping) else range(len(y))
        for key in keys[:MOST_OUTPUTS]:
            with contextlib.suppress(Malformed):
                return _with_its_output_selected(called_with(case, select=key))
        raise Malformed(f"the output is a {type(y).__name__}, and no element of it has bands and frames")
    _require_bands_and_frames(y, rows)
    # Code of JAX and of NumPy each take the other's arrays, so only the result tells them apart.
    if subject.convention.arrays == "jax" and not isinstance(subject.selected(returned[0]), sys.modules["jax"].Array):
        raise TypeError("it does not return a JAX array")
    return case


def _result_for_noise(workload: Workload) -> tuple[Any, int]:
    """Call the implementation. Return its result, and the number of clips that it was given."""
    case = workload.case
    rows = 1 if workload.subject.convention.one_clip else TRIED_ROWS
    if workload.subject.lacks("other_shapes"):
        rows = case.batch
    return workload.forward(workload.tensor(case.signals.noise("calling", (rows, case.samples)))), rows


def _require_bands_and_frames(y: Any, rows: int) -> None:
    if not isinstance(y, torch.Tensor):
        raise Malformed(f"the output is a {type(y).__name__}, not an array of numbers")
    long_axes = sum(size > 1 for size in y.shape)
    is_right = long_axes == 2 if rows == 1 else (long_axes == 3 and len(y) == rows)
    if not is_right:
        raise Malformed(f"a batch of {rows} gives shape {tuple(y.shape)}, which is not bands and frames for each clip")


def _has_a_gradient(case: Case) -> bool:
    workload = Workload(case)
    try:
        x = workload.tensor(case.signals.noise("calling", (1, case.samples)))
        y = workload.record(x)
        return workload.backward(x, y, y.detach()) is not None
    except Exception:
        return False
