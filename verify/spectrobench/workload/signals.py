"""Seeded inputs, made in NumPy so that every device and torch version gets the same numbers."""

import zlib

import numpy as np

from spectrobench.suite.case import Case


def generator(case: Case, purpose: str) -> np.random.Generator:
    return np.random.default_rng([case.seed, zlib.crc32(purpose.encode())])


def noise(case: Case, purpose: str, shape: tuple[int, ...]) -> np.ndarray:
    return generator(case, purpose).standard_normal(shape, dtype=np.dtype(case.dtype).type)


def audio(case: Case, draw: int) -> np.ndarray:
    """Draw 0 is the timed audio: consecutive excerpts of the recording if there is one."""
    shape = case.batch, case.samples
    if case.recording and draw == 0:
        return np.resize(np.frombuffer(case.recording.data, np.float32), shape).astype(case.dtype)
    return noise(case, f"audio {draw}", shape)


def cotangent(case: Case, input_shape: tuple[int, ...], draw: int = 0) -> np.ndarray:
    shape = case.output_shape(input_shape)
    real = noise(case, f"cotangent {draw}", shape)
    return real + 1j * noise(case, f"imaginary {draw}", shape) if case.params.power is None else real
