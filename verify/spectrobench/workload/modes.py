"""The ways to run a transform: eager, compiled, autocast, TF32 and strict deterministic."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from spectrobench.errors import CannotRun
from spectrobench.suite.case import Case
from spectrobench.workload.devices import Device

Function = Callable[[Tensor], Tensor]

AUTOCAST = {"bfloat16": torch.bfloat16, "float16": torch.float16}


def require_support(case: Case, device: Device) -> None:
    if case.dtype == "float64" and not device.has_float64:
        raise CannotRun(f"torch has no float64 on {case.device}")
    if case.dtype == "float64" and case.mode in (*AUTOCAST, "tf32"):
        raise CannotRun(f"torch leaves float64 alone in {case.mode} mode, so it would run as eager")
    if case.mode == "tf32" and not device.has_tf32:
        raise CannotRun("torch offers TF32 on CUDA devices of compute capability 8.0 or later")
    if case.mode == "tf32" and case.layers:
        raise CannotRun("TF32 flips ReLUs near zero, so the weight gradients have no reference")


def set_flags(case: Case, device: Device) -> None:
    """All of a case's process-wide state."""
    torch.set_default_dtype(getattr(torch, case.dtype))
    torch.set_num_threads(case.threads)
    torch.set_deterministic_debug_mode("error" if case.mode == "deterministic" else "default")
    device.configure(tf32=case.mode == "tf32")


def wrap(function: Function, case: Case) -> Function:
    if case.mode in AUTOCAST:
        return torch.autocast(case.device_type, AUTOCAST[case.mode])(function)
    return _compiled(function) if case.mode == "compile" else function


def _compiled(function: Function) -> Function:
    """One whole graph, and proof at every call that its kernel ran: torch falls back to eager silently."""
    kernel_calls = 0

    def counting_inductor(graph: Any, inputs: Any) -> Callable[..., Any]:
        kernel = torch._dynamo.lookup_backend("inductor")(graph, inputs)

        def counted(*arguments: Any) -> Any:
            nonlocal kernel_calls
            kernel_calls += 1
            return kernel(*arguments)

        return counted

    compiled = torch.compile(lambda x: function(x), backend=counting_inductor, fullgraph=True, dynamic=False)

    def checked(x: Tensor) -> Tensor:
        before = kernel_calls
        y = compiled(x)
        if kernel_calls == before:
            raise CannotRun("torch.compile fell back to eager")
        return y

    return checked
