"""Guarding the arrays that a project makes with NumPy for its kernels to write into.

NumPy has no hook for its allocations that Python can use. So each of the project's modules gets a stand-in for `numpy`
whose constructors allocate guarded blocks. Installed libraries keep the real one.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from spectrobench.worker.checks.blame import is_installed, is_the_users
from spectrobench.worker.guards.allocator import UNINITIALISED, GuardedAllocator, Origin

CONSTRUCTORS = ("empty", "empty_like", "zeros", "zeros_like", "ascontiguousarray", "pad", "concatenate")


@contextlib.contextmanager
def guarded_constructors(allocator: GuardedAllocator, modules: list[ModuleType]) -> Iterator[None]:
    stand_in = _StandIn("numpy")
    replacements: dict[int, Any] = {id(np): stand_in}  # by the identity of what they replace
    for name in CONSTRUCTORS:
        setattr(stand_in, name, _guarding(name, allocator))
        replacements[id(getattr(np, name))] = getattr(stand_in, name)
    replaced = [
        (module, name, value) for module in modules for name, value in vars(module).items() if id(value) in replacements
    ]
    for module, name, value in replaced:
        setattr(module, name, replacements[id(value)])
    try:
        yield
    finally:
        for module, name, value in replaced:
            setattr(module, name, value)


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


def _guarding(name: str, allocator: GuardedAllocator) -> Callable[..., Any]:
    def construct(*arguments: Any, **keywords: Any) -> Any:
        array = getattr(np, name)(*arguments, **keywords)
        is_new = type(array) is np.ndarray and array.flags.owndata and not any(array is each for each in arguments)
        if not is_new or "out" in keywords or not array.size or array.dtype.kind not in "biufc":
            return array
        origin = Origin("intermediate", array.shape, f"np.{name}", allocator.own_code.current_line())
        own_bytes = torch.from_numpy(array.ravel("K").view(np.uint8))
        moved = allocator.guard(own_bytes, origin, is_initialised=name not in UNINITIALISED)
        return np.ndarray(array.shape, array.dtype, moved.numpy(), strides=array.strides)

    return construct


def project_modules() -> list[ModuleType]:
    modules = [each for each in list(sys.modules.values()) if type(each) is ModuleType]
    with_numpy = [each for each in modules if not {"np", "numpy", *CONSTRUCTORS}.isdisjoint(vars(each))]
    files = [(each, vars(each).get("__file__")) for each in with_numpy]
    return [each for each, file in files if file and not is_installed(file) and is_the_users(Path(file))]
