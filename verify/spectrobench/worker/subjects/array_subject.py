"""The base class of every kind of implementation that does not take torch tensors."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from spectrobench.worker.subjects.subject import Function, Subject, added_log

Array = Any  # of the implementation's own runtime


class ArraySubject(Subject):
    """An implementation that takes and returns the arrays of another runtime.

    A check's call converts its tensors, calls `forward` and converts the result. A timer converts beforehand, and times
    only `forward`, or `record` and `pull_back`, with `wait`.
    """

    # What a kind of implementation defines.

    result_type = "an array"
    library: Any  # a module with NumPy's `log` and `clip` for its arrays

    @abstractmethod
    def to_array(self, tensor: Tensor) -> Array:
        """Return a tensor's values as an array on the case's device."""

    @abstractmethod
    def as_array(self, result: Any) -> Array | None:
        """Read the `selected` part of a result as an array, or return None if it is none."""

    @abstractmethod
    def to_tensor(self, result: Any) -> Any:
        """Return what `forward` gave as a tensor. What is not an array is returned as it is."""

    def wait(self, arrays: Sequence[Any]) -> None:
        """Wait until these arrays, or lists of them, have been computed."""

    # What a kind with a gradient also defines.

    def record(self, arguments: list[Array]) -> tuple[Array, Any]:
        """Run `forward`, and return its output with the pullback: what the runtime needs for a backward."""
        raise NotImplementedError

    def pull_back(self, pullback: Any, g: Array) -> Array:
        """Return the gradient to the first argument, for an upstream gradient of the output's own shape."""
        raise NotImplementedError

    def forward_backward(self, arguments: list[Array], g: Array) -> tuple[Array, Array]:
        """Return the output and the gradient from one call, for an upstream gradient with as many elements."""
        raise NotImplementedError

    def upstream_gradient_to_array(self, g: Tensor) -> Array:
        """Convert an upstream gradient. Runtimes differ in whether a complex one is conjugated."""
        return self.to_array(g)

    def gradient_to_tensor(self, gradient: Array) -> Tensor:
        return self.to_tensor(gradient)

    # What all of them share.

    def forward(self, arguments: list[Array]) -> Any:
        """Call the implementation once, followed by any stage that it leaves to spectrobench."""
        result = self.selected(self.function(*arguments, **self.call_keywords))
        y = self.as_array(result)
        if y is None:
            return result
        for stage in self.added_stages:
            y = added_log(stage, y, self.library)
        return y

    def invoke(self, arguments: list[Tensor]) -> Any:
        return self.to_tensor(self.forward([self.to_array(each) for each in arguments]))

    def steps(self) -> dict[str, Function]:
        return {"whole": self.call}  # `forward` includes the added stages
