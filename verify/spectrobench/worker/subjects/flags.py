"""Putting a process and a function into a case's mode."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from spectrobench.errors import CannotRun
from spectrobench.suite.case import Case
from spectrobench.suite.modes import PLAIN
from spectrobench.worker.subjects.devices import Device

Function = Callable[[Tensor], Tensor]


def require_support(case: Case, device: Device) -> None:
    mode = case.mode
    if case.dtype == "float64" and not device.has_float64:
        raise CannotRun(f"torch has no float64 on {case.device}")
    if case.dtype == "float64" and mode.eps:
        raise CannotRun(f"torch leaves float64 alone in {mode.name} mode, so it would run as {PLAIN.name}")
    if mode.rounds_products and not device.can_round_products:
        raise CannotRun(mode.no_device)
    if mode.rounds_products and (harm := case.transform.upset_by_rounded_products):
        raise CannotRun(f"{mode.name.upper()} {harm}")


def set_flags(case: Case, device: Device) -> None:
    """All of a case's process-wide state."""
    torch.set_default_dtype(getattr(torch, case.dtype))
    torch.set_num_threads(case.threads)
    set_strict_mode(case.mode.is_strict)
    device.configure(case.mode.rounds_products)


def set_strict_mode(is_strict: bool) -> None:
    if is_strict:  # torch from before autumn 2025 refuses any product on CUDA without this
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.set_deterministic_debug_mode("error" if is_strict else "default")


def wrap(function: Function, case: Case) -> Function:
    if case.mode.autocasts:
        return torch.autocast(case.device_type, getattr(torch, case.mode.name))(function)
    return _compiled(function) if case.mode.compiles else function


def _compiled(function: Function) -> Function:
    """One whole graph, and proof at every call that its kernel ran: torch falls back silently."""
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
            raise CannotRun(f"torch.compile fell back to {PLAIN.name}")
        return y

    return checked
