"""An implementation that takes and returns JAX arrays.

The fork server imports this file, so JAX and the files that need it are imported only inside the methods.
"""

import collections
import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Shape
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.array_subject import Array, ArraySubject

SHORT_ROWS, SHORT_SAMPLES = 3, 4000  # of `Trial.short`, on which the checks of state run
MANY_COMPILING_CALLS = 12  # on one shape. Each grad mode, derivative and branch may need one
KEEPS_COMPILING = (
    "JAX compiles again at each call, and timings include that. A `lax.scan` outside `jax.jit` does so, and so does a "
    "`jax.jit` that is made inside the call. Jit the whole function once, or use `modes: compile`"
)


class JaxSubject(ArraySubject):
    """In eager mode the function is called as it is written, and in compile mode under `jax.jit`.

    The forward and backward of a jitted function are jitted too, since `jax.vjp` would trace them at each call.
    """

    @classmethod
    def set_flags(cls, case: Case) -> None:
        from spectrobench.worker.subjects import jax_runtime

        jax_runtime.set_flags(case)

    def build(self) -> Callable[..., Any]:
        import jax

        from spectrobench.worker.subjects import jax_bridge, jax_programs, jax_runtime

        self._jax = jax
        self._leaves = jax.tree_util.tree_leaves
        self._runtime = jax_runtime
        self._device = jax_runtime.device_of(self.case)
        self.library = jax.numpy
        self._compiling_calls: collections.Counter[Shape] = collections.Counter()  # by the input's shape
        if self.device.is_host and jax_runtime.pool_size() != self.case.threads:
            self.remarks.append(f"`threads` could not be seen to bind XLA's thread pool to {self.case.threads}")

        function = self.call_factory()
        compiles = self.case.mode.compiles
        is_jitted = compiles or jax_programs.is_jitted(function)
        self._timed = jax_programs.TimedPasses(self._pure, jit_forward=compiles, jit_backward=is_jitted)
        program = jax_programs.Program(self._pure if is_jitted else jax_programs.with_real_constants(self._pure))
        self._as_timed = jax_bridge.Bridge(program, self._device, self._timed)
        self._compiled_quickly = jax_bridge.Bridge(program, self._device)
        return function

    def call_factory(self) -> Any:
        return factory.build(self.case, self._device, getattr(self.library, self.case.dtype))

    def lacks(self, feature: str) -> str | None:
        reason = super().lacks(feature)
        return None if reason == self.case.mode.lacks.get(feature) else reason  # `jax.jit` takes nothing away

    def wrong_gradient_rule(self, is_gradient_right: Callable[[], bool]) -> str | None:
        from spectrobench.worker.subjects import jax_rules

        return jax_rules.wrong_rule(is_gradient_right)

    def compiling_quickly(self) -> contextlib.AbstractContextManager[None]:
        """Only a stream needs this. Any other function is compiled by the bridge, which chooses the options itself."""
        return self._runtime.compiling_quickly() if self.convention.stream else contextlib.nullcontext()

    @contextlib.contextmanager
    def raising_on_non_finite(self) -> Iterator[None]:
        with self._jax.disable_jit(), self._jax.debug_nans(True):
            yield

    def bytes_held(self) -> int:
        return sum(array.nbytes for array in self._jax.live_arrays())

    # The calls of checks.

    def invoke(self, arguments: list[Tensor]) -> Any:
        x = arguments[0]
        bridge = self._as_timed if _without_ones(x.shape) in self._shapes_run_as_timed else self._compiled_quickly
        is_wider = x.real.dtype == torch.float64 and self.case.dtype != "float64"
        with self._jax.enable_x64(True) if is_wider else self._noting_compilation(x):
            (y,), lengths = bridge(*arguments)
        self.returned_lengths += [np.array(each) for each in lengths]
        return y

    @contextlib.contextmanager
    def _noting_compilation(self, x: Tensor) -> Iterator[None]:
        """Remark on it if calls on one shape keep compiling, since no warm-up can keep that out of a timing."""
        events, compilation = self._runtime.events, self._runtime.COMPILATION
        before = events[compilation]
        yield
        if events[compilation] > before:
            self._compiling_calls[x.shape] += 1
            if self._compiling_calls[x.shape] == MANY_COMPILING_CALLS and KEEPS_COMPILING not in self.remarks:
                self.remarks.append(KEEPS_COMPILING)

    @cached_property
    def _shapes_run_as_timed(self) -> set[Shape]:
        """These are the timed shape and that of the checks of state, since compiling would hide Python's state."""
        batches = self.case.signals.shape, (SHORT_ROWS, self.transform.probe_length(SHORT_SAMPLES))
        shapes = (self.transform.input_shape(batch) for batch in batches)
        return {_without_ones(shape[1:] if self.convention.one_clip else shape) for shape in shapes}

    def _pure(self, *arguments: Array) -> tuple[tuple[Any], list[Any]]:
        """Call the implementation, and return a ragged batch's lengths too, since JAX allows no side effect."""
        earlier, self.returned_lengths = self.returned_lengths, []
        try:
            return (super().forward(list(arguments)),), self.returned_lengths
        finally:
            self.returned_lengths = earlier

    # The timed calls.

    def forward(self, arguments: list[Array]) -> Any:
        (y,), _ = self._timed.forward(*arguments)
        return y

    def record(self, arguments: list[Array]) -> tuple[Array, Any]:
        (y,), pullback, _ = self._timed.record(*arguments)
        return y, pullback

    def pull_back(self, pullback: Any, g: Array) -> Array:
        return self._timed.pull_back(pullback, g)

    def forward_backward(self, arguments: list[Array], g: Array) -> tuple[Array, Array]:
        return self._timed.forward_backward(g, *arguments)

    def wait(self, arrays: Sequence[Any]) -> None:
        for array in self._leaves(arrays):  # this is several microseconds quicker than `jax.block_until_ready`
            if hasattr(array, "block_until_ready"):
                array.block_until_ready()

    # Conversions. A complex gradient in JAX is the conjugate of torch's.

    def to_array(self, tensor: Tensor) -> Array:
        return self._runtime.to_array(tensor, self._device)

    def as_array(self, result: Any) -> Array | None:
        if isinstance(result, self._jax.Array):
            return result
        return self.library.asarray(result) if isinstance(result, np.ndarray | np.number) else None

    def to_tensor(self, result: Any) -> Any:
        return self._runtime.to_tensor(result)

    def upstream_gradient_to_array(self, g: Tensor) -> Array:
        return self.to_array(g.conj())

    def gradient_to_tensor(self, gradient: Array) -> Tensor:
        return self.to_tensor(gradient).conj()


def _without_ones(shape: Sequence[int]) -> Shape:
    return tuple(size for size in shape if size != 1)
