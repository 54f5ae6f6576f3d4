"""Does it stay right through what is done to a module: inference mode, copies, `eval()` and other dtypes?"""

import contextlib
import copy
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from spectrobench.errors import Malformed
from spectrobench.suite.modes import MODES
from spectrobench.worker.checks.probes import Findings, optional_probe, required_probe
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.subject import Change

UNDER_INFERENCE = "a call under inference_mode"


def life(trial: Trial) -> Findings:
    trial = trial.rebuilt()  # so that no other check meets what is done to this instance
    yield from optional_probe(UNDER_INFERENCE, _under_inference_mode(trial))
    yield from _still_right(trial, "a call after a first one under inference_mode")
    is_module = trial.subject.module is not None
    if is_module:
        yield from optional_probe("a deep copy", _changed(trial, "a deep copy", copy.deepcopy))
        yield from optional_probe("eval()", _changed(trial, "a call after eval()", lambda module: module.eval()))
    if trial.lacks("float64"):  # a kernel for one dtype need not even look at its input's
        return
    if is_module and trial.case.dtype == "float32" and trial.has("module_moves"):
        yield from optional_probe("a move to float64", _changed(trial, "a call after a move to float64", _InFloat64))
        label = "a call after a move to float64 and back"
        yield from optional_probe("a move to float64 and back", _changed(trial, label, _in_float64_and_back))
    half_precisions = [mode.name for mode in MODES.values() if mode.autocasts]
    for dtype in ("float64", "float32", *half_precisions):
        if dtype != trial.case.dtype and trial.has(dtype):
            _call_in(trial, getattr(torch, dtype))
            yield from _still_right(trial, f"a call after one in {dtype}")


def _still_right(trial: Trial, label: str) -> Findings:
    return required_probe(label, trial.compare_on_short("life", label))


def _under_inference_mode(trial: Trial) -> Findings:
    with torch.inference_mode():
        value = trial.infer(trial.short.x)
    yield from trial.compare("life", {"value": value}, trial.short.expected, UNDER_INFERENCE)


def _changed(trial: Trial, label: str, change: Change) -> Findings:
    """Apply a change to the module, and compare the callable that this returns."""
    with trial.subject.module_changed(change):
        yield from trial.compare_on_short("life", label)


class _InFloat64:
    """A module that is moved to float64. It still takes and returns float32, since its constants were made in that."""

    def __init__(self, module: torch.nn.Module) -> None:
        has_complex = any(each.is_complex() for each in (*module.buffers(), *module.parameters()))
        self.moved: Any = module.double() if has_complex else module.to(torch.float64)  # `to` would make those real

    def __call__(self, *arguments: Tensor, **keywords: Any) -> Any:
        result = self.moved(*_cast(arguments, torch.float64), **keywords)
        if isinstance(result, Tensor) and result.numel() and result.real.dtype != torch.float64:
            raise Malformed(f"the output has dtype {result.dtype} for float64 input")
        return _cast(result, torch.float32)

    def flush(self) -> Any:
        """Return the last frames, if the module is a stream."""
        return _cast(self.moved.flush(), torch.float32) if hasattr(self.moved, "flush") else None


def _in_float64_and_back(module: torch.nn.Module) -> torch.nn.Module:
    return _InFloat64(module).moved.float()


def _call_in(trial: Trial, dtype: torch.dtype) -> None:
    """Make one call in another dtype. It may raise or return anything, since only the next call counts."""
    subject = trial.subject

    def in_that_dtype(x: Tensor) -> Any:
        return [subject.invoke(_cast(arguments, dtype)) for arguments in subject.arguments_for(x)]

    with contextlib.suppress(Exception), torch.no_grad():
        subject.in_mode(in_that_dtype)(trial.workload.tensor(trial.short.x))


def _cast(nested: Any, dtype: torch.dtype) -> Any:
    """Cast each real or complex tensor in a nested container to this precision."""

    def cast(tensor: Tensor) -> Tensor:
        if tensor.is_complex():
            return tensor.to(torch.promote_types(dtype, torch.complex64))
        return tensor.to(dtype) if tensor.is_floating_point() else tensor

    return tree_map_only(Tensor, cast, nested)
