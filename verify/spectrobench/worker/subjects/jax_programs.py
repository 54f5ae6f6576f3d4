"""A JAX function and its derivatives, in the ways in which they are run: as written, jitted, or compiled quickly.

A function here maps arrays to a pair: a tuple of outputs, and further results that have no derivative.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

Function = Callable[..., tuple[tuple[Any, ...], Any]]

# These make compiling about four times as quick, and the result slower to run.
QUICK_OPTIONS = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_llvm_disable_expensive_passes": True,
}


def is_jitted(function: Any) -> bool:
    """Tell whether a callable is the result of `jax.jit`, perhaps as a method or with some arguments bound."""
    if isinstance(function, functools.partial):
        return is_jitted(function.func)
    candidates = function, getattr(function, "__func__", None), type(function).__call__
    return any(hasattr(each, "lower") for each in candidates)  # the jits of Equinox and Flax have this method too


def conjugate(array: Any) -> Any:
    """Convert a gradient between torch's convention and JAX's, each of which is the conjugate of the other."""
    return jnp.conj(array) if jnp.iscomplexobj(array) else array


class TimedPasses:
    """The calls that are timed: the forward, and the gradient to the first argument in two steps or in one."""

    def __init__(self, function: Function, jit_forward: bool, jit_backward: bool) -> None:
        def record(x: Any, *others: Any) -> Any:
            return jax.vjp(lambda x: function(x, *others), x, has_aux=True)

        def pull_back(pullback: Any, g: Any) -> Any:
            return pullback((g,))[0]

        def forward_backward(g: Any, *arrays: Any) -> tuple[Any, Any]:
            (y,), pullback, _ = record(*arrays)
            return y, pull_back(pullback, g if g.shape == y.shape else g.reshape(y.shape))

        self.forward = jax.jit(function) if jit_forward else function
        self.record = jax.jit(record) if jit_backward else record
        self.pull_back = jax.jit(pull_back) if jit_backward else pull_back
        self.forward_backward = jax.jit(forward_backward) if jit_backward else forward_backward


class Program:
    """A function or one of its derivatives, for the calls that are never timed.

    Code that is not jitted compiles each of its operations for each new shape, which takes seconds. So a program is
    compiled whole. If that fails, as it does for code that branches on values, it runs as it is written.
    """

    def __init__(self, function: Function) -> None:
        self._function = function
        self._compiled = jax.jit(function, compiler_options=QUICK_OPTIONS)
        self._can_compile = True
        self.gradient = functools.cache(self._gradient)

    def __call__(self, *arrays: Any) -> tuple[tuple[Any, ...], Any]:
        if self._can_compile:
            with contextlib.suppress(Exception):
                return self._compiled(*arrays)
        result = self._function(*arrays)
        self._can_compile = False  # this is not reached if it was the input that the function refused
        return result

    def _gradient(self, wanted: tuple[bool, ...]) -> "Program":
        """Return the gradients to the wanted arguments, in torch's convention.

        The new program takes this one's arguments, followed by an upstream gradient for each of its outputs.
        """

        def gradients(*arrays: Any) -> tuple[tuple[Any, ...], None]:
            function, point = _of_some_arguments(self._function, arrays[: len(wanted)], wanted)
            _, pullback, _ = jax.vjp(function, *point, has_aux=True)
            upstream = tuple(map(conjugate, arrays[len(wanted) :]))
            return tuple(map(conjugate, pullback(upstream))), None

        return Program(gradients)

    def with_tangents(self, wanted: tuple[bool, ...]) -> "Program":
        """Return the outputs, followed by their forward-mode derivatives.

        The new program takes this one's arguments, followed by a direction for each of the wanted ones.
        """

        def outputs_and_tangents(*arrays: Any) -> tuple[tuple[Any, ...], Any]:
            function, point = _of_some_arguments(self._function, arrays[: len(wanted)], wanted)
            outputs, tangents, further = jax.jvp(function, point, arrays[len(wanted) :], has_aux=True)
            return (*outputs, *tangents), further

        return Program(outputs_and_tangents)


def with_real_constants(function: Function) -> Function:
    """Have all that does not depend on the arguments computed at once, even while the function is traced.

    Code that was not written for `jax.jit` may keep a window or an index that it makes. That must not be a tracer.
    """

    def call(*arrays: Any) -> tuple[tuple[Any, ...], Any]:
        with jax.ensure_compile_time_eval():
            return function(*arrays)

    return call


def _of_some_arguments(
    function: Function, arrays: tuple[Any, ...], wanted: tuple[bool, ...]
) -> tuple[Function, tuple[Any, ...]]:
    """Hold the arguments that are not wanted fixed. Return a function of the others, and their values."""

    def of_wanted(*given: Any) -> tuple[tuple[Any, ...], Any]:
        remaining = iter(given)
        return function(*(next(remaining) if is_wanted else each for each, is_wanted in zip(arrays, wanted)))

    return of_wanted, tuple(each for each, is_wanted in zip(arrays, wanted) if is_wanted)
