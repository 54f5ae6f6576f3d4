"""JAX's process-wide settings and devices, and the copies between its arrays and torch's tensors."""

import collections
import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import torch
from jax.experimental.compilation_cache import compilation_cache
from torch import Tensor

from spectrobench.errors import DeviceAbsent, describe
from spectrobench.suite.case import Case
from spectrobench.worker.subjects.process_state import READERS

POOL_THREAD = "tf_XLAEigen"  # the name that XLA gives each thread of its pool
COMPILATION = "/jax/core/compile/backend_compile_duration"  # the event by which JAX reports one

events: collections.Counter[str] = collections.Counter()  # how often JAX has reported each
jax.monitoring.register_event_duration_secs_listener(lambda event, seconds, **_: events.update([event]))


def _option(name: str) -> object:
    return jax.config.values[name]


READERS.update({name: functools.partial(_option, name) for name in jax.config.values})


def set_flags(case: Case) -> None:
    """Set the case's threads, device and precision. JAX reads the first two only when it first computes."""
    os.environ["PJRT_NPROC"] = str(case.threads)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or the first process would take most of the card
    if case.device_type == "cpu":
        jax.config.update("jax_platforms", "cpu")  # which leaves a card alone
        # Compute on the calling thread, which is the one that is pinned and whose wait for a core the clock sees.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_default_device", device_of(case))
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    jax.config.update("jax_default_matmul_precision", "highest")  # a GPU's default is TF32
    jax.config.update("jax_traceback_filtering", "off")  # the traceback tells whose fault an exception is


@contextlib.contextmanager
def compiling_quickly() -> Iterator[None]:
    """Compile without optimising, and only once for equal programs, such as the step that each new stream jits."""
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "jax_disable_most_optimizations": True,
            "jax_compilation_cache_dir": folder,
            "jax_persistent_cache_min_compile_time_secs": 0.0,
        }
        before = {name: _option(name) for name in options}
        _set_options(options)
        try:
            yield
        finally:
            _set_options(before)


def _set_options(options: dict[str, object]) -> None:
    for name, value in options.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # which has it read its folder again


def device_of(case: Case) -> Any:
    try:
        devices = jax.devices(case.device_type)
    except RuntimeError as error:
        advice = 'If it is the CPU build, install the other with `pip install "jax[cuda12]"`'
        raise DeviceAbsent(f"JAX has no {case.device_type} device ({describe(error)}). {advice}") from None
    index = torch.device(case.device).index or 0
    if index >= len(devices):
        raise DeviceAbsent(f"JAX sees only {len(devices)} {case.device_type} device(s)")
    return devices[index]


def pool_size() -> int:
    """Count the threads of XLA's pool. Only Linux shows them, and elsewhere this is 0."""
    return [name.read_text().strip() for name in Path("/proc/self/task").glob("*/comm")].count(POOL_THREAD)


def to_array(tensor: Tensor, device: Any) -> jax.Array:
    """Copy a tensor into a buffer that is JAX's own, so that a jitted function may donate it."""
    shared = jax.device_put(tensor.numpy(force=True), device)  # on the CPU, this is the tensor's memory
    return jax.device_put(shared, device, may_alias=False).block_until_ready()


def to_tensor(result: Any) -> Any:
    """Copy an array into a tensor on the same device. Anything else is returned as it is."""
    return torch.from_dlpack(result).clone() if isinstance(result, jax.Array) else result
