"""The Triton kernel, in an interpreter that rounds as a card does where TF32 is asked for. Triton's own never does."""

import numpy as np
from fused_triton import build  # noqa: F401
from triton.runtime import interpreter

exact_dot = interpreter.InterpreterBuilder.create_dot


def in_tf32(handle):
    return interpreter.TensorHandle((handle.data.view(np.int32) & ~0x1FFF).view(np.float32), handle.dtype)


def dot(builder, a, b, accumulator, precision, *others):
    if precision.name == "TF32":
        a, b = in_tf32(a), in_tf32(b)
    return exact_dot(builder, a, b, accumulator, precision, *others)


interpreter.InterpreterBuilder.create_dot = dot
