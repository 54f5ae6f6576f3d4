"""State that belongs to the whole process: setting it for a case, and noticing when an implementation changes it."""

import contextlib
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterator

import numpy as np
import torch

from spectrobench.suite.case import Case
from spectrobench.worker.subjects.devices import Device, precision_backends

TORCHS_GENERATOR = "torch's random generator"
STRICT_MODE = "deterministic mode"
GENERATORS = {TORCHS_GENERATOR, "the GPU's random generator", "NumPy's random generator", "Python's random generator"}
PRECISION_FLAGS = {"the precision of float32 products", "cuDNN's allow_tf32", "fp32_precision"}

# How to read each piece of state, by the name that a report gives it. A kind may add those of its runtime.
READERS: dict[str, Callable[[], object]] = {
    "torch's seed": torch.initial_seed,
    TORCHS_GENERATOR: lambda: torch.get_rng_state().numpy().tobytes(),
    "the GPU's random generator": lambda: torch.cuda.is_initialized() and torch.cuda.get_rng_state().tolist(),
    "NumPy's random generator": lambda: pickle.dumps(np.random.get_state()),
    "Python's random generator": random.getstate,
    "the default dtype": torch.get_default_dtype,
    "the default device": lambda: torch.empty(0).device,
    "grad mode": torch.is_grad_enabled,
    "anomaly detection": torch.is_anomaly_enabled,
    "autocast": lambda: (torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled("cuda")),
    STRICT_MODE: torch.get_deterministic_debug_mode,
    "the precision of float32 products": torch.get_float32_matmul_precision,
    "cuDNN's allow_tf32": lambda: torch.backends.cudnn.allow_tf32,
    "fp32_precision": lambda: [backend.fp32_precision for backend in precision_backends()],
    "cuDNN's choice of kernels": lambda: (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic),
    "the precision of half-precision sums": lambda: (
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction,
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction,
    ),
    "the flushing of subnormals": lambda: sys.float_info.min / 2 == 0,
}


def set_flags(case: Case, device: Device) -> None:
    """Set everything that a case decides for its whole process: the dtype, the threads, the mode and the device."""
    torch.set_default_dtype(getattr(torch, case.dtype))
    torch.set_num_threads(case.threads)
    set_strict_mode(case.mode.is_strict)
    device.configure(case.mode.rounds_products)


def set_strict_mode(is_strict: bool) -> None:
    if is_strict:  # torch from before autumn 2025 refuses any product on CUDA without this
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.set_deterministic_debug_mode("error" if is_strict else "default")


@contextlib.contextmanager
def watched(changes: set[str]) -> Iterator[None]:
    """Add to `changes` the name of each piece of state that the block leaves changed."""
    before = _read()
    yield
    changes.update(name for name, value in _read().items() if value != before[name])


def _read() -> dict[str, object]:
    """Read all of the state.

    torch refuses to read an older precision flag once a newer one was set. That reads as None, and so as a change.
    """
    found = dict.fromkeys(READERS)
    for name, reader in READERS.items():
        with contextlib.suppress(RuntimeError):
            found[name] = reader()
    return found
