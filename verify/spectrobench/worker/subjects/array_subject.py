"""The base class of every kind of implementation that does not take torch tensors."""

from typing import Any

from torch import Tensor

from spectrobench.stages import Stage
from spectrobench.worker.subjects.subject import Function, Subject, added_log

Array = Any  # of the implementation's own runtime


class ArraySubject(Subject):
    """An implementation that takes and returns the arrays of another runtime.

    A check's call converts its tensors, calls `forward` and converts the result. A timer converts beforehand, and times
    only `forward`, or `record` and `pull_back`, with `wait`.
    """

    # What a kind of implementation defines, besides `to_array`, `as_array`, `to_tensor` and `wait`.

    result_type = "an array"
    library: Any  # a module with NumPy's `log` and `clip` for its arrays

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
            y = self.added_step(stage, y)
        return y

    def added_step(self, stage: Stage, x: Array) -> Array:
        return added_log(stage, x, self.library)

    def invoke(self, arguments: list[Tensor]) -> Any:
        return self.to_tensor(self.forward([self.to_array(each) for each in arguments]))

    def steps(self) -> dict[str, Function]:
        return {"whole": self.call}  # `forward` includes the added stages
