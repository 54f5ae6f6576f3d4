"""Does it stay right through all that a module meets in its life?"""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from spectrobench.errors import Malformed
from spectrobench.suite.modes import MODES
from spectrobench.worker.checks.refusals import optional_probe, required_probe
from spectrobench.worker.checks.trial import Answers, Trial

AFTER_INFERENCE = "a call after a first one under inference_mode"


def life(trial: Trial) -> Answers:
    """On an instance of its own, so that no other check meets what is done to it."""
    trial = trial.probed.rebuilt()
    yield from optional_probe("a call under inference_mode", _under_inference_mode(trial))
    yield from required_probe(AFTER_INFERENCE, trial.on_short("life", AFTER_INFERENCE))
    if is_module := trial.workload.subject.module is not None:
        yield from optional_probe("a deep copy", _changed(trial, "a deep copy", copy.deepcopy))
        yield from optional_probe("eval()", _changed(trial, "a call after eval()", lambda module: module.eval()))
    if trial.lacks("float64"):  # a kernel for one dtype need not even look at another's
        return
    if is_module and trial.case.dtype == "float32" and trial.case.implementation.convention.arrays == "torch":
        yield from optional_probe("a move to float64", _changed(trial, "a call after a move to float64", _in_float64))
        label = "a call after a move to float64 and back"
        yield from optional_probe("a move to float64 and back", _changed(trial, label, lambda module: module.float()))
    halves = [mode.name for mode in MODES.values() if mode.autocasts]
    for dtype in ("float64", "float32", *halves):
        if dtype != trial.case.dtype and trial.case.supports(dtype):
            _call_in(trial, getattr(torch, dtype))
            yield from required_probe(label := f"a call after one in {dtype}", trial.on_short("life", label))


def _under_inference_mode(trial: Trial) -> Answers:
    with torch.inference_mode():
        value = trial.infer(trial.short.x)
    yield from trial.compare("life", {"value": value}, trial.short.expected, "a call under inference_mode")


def _changed(trial: Trial, label: str, change: Callable[[Any], Callable[..., Any]]) -> Answers:
    with trial.workload.subject.replaced_by(change(trial.workload.subject.module)):
        yield from trial.on_short("life", label)


def _in_float64(module: torch.nn.Module) -> Callable[..., Any]:
    """Its constants were made in float32, so it is held to that. `to` would make a complex one real."""
    has_complex = any(each.is_complex() for each in (*module.buffers(), *module.parameters()))
    moved = module.double() if has_complex else module.to(torch.float64)

    def call(*arguments: Tensor) -> Any:
        result = moved(*_cast(arguments, torch.float64))
        if isinstance(result, Tensor) and result.real.dtype != torch.float64:
            raise Malformed(f"the output has dtype {result.dtype} for float64 input")
        return _cast(result, torch.float32)

    return call


def _call_in(trial: Trial, dtype: torch.dtype) -> None:
    """What it makes of that is its own affair."""
    subject = trial.workload.subject
    function = subject.function
    with contextlib.suppress(Exception), subject.replaced_by(lambda *arguments: function(*_cast(arguments, dtype))):
        trial.workload.forward(trial.workload.tensor(trial.short.x))


def _cast(nested: Any, dtype: torch.dtype) -> Any:
    def cast(tensor: Tensor) -> Tensor:
        if tensor.is_complex():
            return tensor.to(torch.promote_types(dtype, torch.complex64))
        return tensor.to(dtype) if tensor.is_floating_point() else tensor

    return tree_map_only(Tensor, cast, nested)
