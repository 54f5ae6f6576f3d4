"""What belongs to the whole process, and is no implementation's to change."""

import contextlib
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

TORCHS_GENERATOR, STRICT_MODE = "torch's random generator", "deterministic mode"
GENERATORS = {TORCHS_GENERATOR, "the GPU's random generator", "NumPy's random generator", "Python's random generator"}
PRECISION_FLAGS = {"the precision of float32 products", "cuDNN's allow_tf32", "fp32_precision"}

_READERS: dict[str, Callable[[], object]] = {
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


def precision_backends() -> list[Any]:
    """The objects whose `fp32_precision` torch's older flags leave alone. torch has them from 2.9."""
    backends: Any = torch.backends
    if not hasattr(backends.cudnn, "conv"):
        return []
    return [backends, backends.cudnn, backends.mkldnn, backends.mkldnn.conv, backends.mkldnn.rnn]


@contextlib.contextmanager
def watched(changes: set[str]) -> Iterator[None]:
    """Adds the name of whatever the block leaves changed."""
    before = _read()
    yield
    changes.update(name for name, value in _read().items() if value != before[name])


def _read() -> dict[str, object]:
    """torch refuses to read an older precision flag once a newer one was set, which is a change too."""
    found = dict.fromkeys(_READERS)
    for name, reader in _READERS.items():
        with contextlib.suppress(RuntimeError):
            found[name] = reader()
    return found
