"""Following a NaN or an infinity in a result back to the step and the operator that made it."""

import contextlib
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from spectrobench.worker.checks.blame import is_the_users, short_path
from spectrobench.worker.subjects.workload import Workload

LOUD = 100  # a peak above this is far beyond the usual full scale of 1


class _Origin(NamedTuple):
    sentence: str
    is_nan: bool  # or else an infinity, which a later operator may turn into a NaN


def first_step(workload: Workload, x: np.ndarray, g: np.ndarray) -> str | None:
    """Say where a NaN or an infinity first appears, if the call has several steps."""
    steps = workload.separate_steps()
    if len(steps) == 1:
        return None
    values = [workload.tensor(x).requires_grad_(not workload.subject.lacks("backward"))]
    for name, step in steps.items():
        values.append(step(values[-1]))
        if not values[-1].isfinite().all():
            return f"first non-finite in the {name} stage, forward"
    if not values[-1].requires_grad:
        return None
    gradients = workload.gradients(values[-1], values[:-1], workload.tensor(g))
    for name, gradient in reversed(list(zip(steps, gradients))):
        if gradient is not None and not gradient.isfinite().all():
            return f"first non-finite in the {name} stage, backward"
    return None


def first_operator(workload: Workload, x: np.ndarray, g: np.ndarray | None) -> str | None:
    """Name the operator that spoils the value or, if g is given, the gradient. This call is never compiled."""

    def call() -> Tensor:
        y = leaf = workload.tensor(x).requires_grad_(g is not None)
        for step in workload.separate_steps().values():
            y = step(y)
        return y if g is None else workload.gradients(y, [leaf], workload.tensor(g))[0]

    if not workload.subject.lacks("torch_tensors"):
        return traced(call, is_loud=np.abs(x).max() > LOUD)
    raising = workload.subject.raising_on_non_finite()
    return _first_to_raise(call, raising) if raising else None


def traced(call: Callable[[], Tensor], is_loud: bool = False) -> str | None:
    """Follow torch's operators. A NaN that is masked before it reaches the result does not count."""
    tracer = _Tracer(" on loud audio" if is_loud else "")
    with warnings.catch_warnings(action="ignore"), torch.autograd.detect_anomaly(check_nan=False), tracer:
        result = call()
    origin = None if result.isfinite().all() else tracer.origins.get(_storage(result))
    return origin.sentence if origin else None


def _first_to_raise(call: Callable[[], Tensor], raising: contextlib.AbstractContextManager[object]) -> str | None:
    """NumPy and JAX name the operator in their own words."""
    try:
        with raising:
            call()
    except FloatingPointError as error:
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        words = re.split(r"\.\s|\n", str(error))[0]
        return f"the first NaN or infinity arises{_line_of_the_user(frames)}: {words}"
    return None


def _line_of_the_user(frames: list[tuple[str, int]]) -> str:
    """Name the innermost of these files and lines that lies in the code under test, as the end of a phrase.

    Frames further out than this file belong to whatever started the process.
    """
    start = next((index for index, (file, _) in enumerate(frames) if file == __file__), 0)
    own = [(short_path(file), line) for file, line in frames[start:] if is_the_users(Path(file))]
    places = [f" at {file}:{line}" for file, line in own if not file.startswith("jax/")]
    return places[-1] if places else ""


class _Tracer(TorchDispatchMode):
    def __init__(self, on_what: str) -> None:
        super().__init__()
        self._on_what = on_what
        self.origins: dict[int, _Origin] = {}  # by the storage that holds a NaN or an infinity

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds on importing its compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operands = tree_map_only(Tensor, torch.clone, args) if func._schema.is_mutable else args
        spoiled = [each for each in _floats(args) if not each.isfinite().all()]
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        for output in _floats(result):
            if func.is_view:
                continue
            if "empty" in name or output.isfinite().all():
                if not func._schema.is_mutable:
                    self.origins.pop(_storage(output), None)
            elif spoiled:
                self.origins[_storage(output)] = self._inherited(name, spoiled, output)
            else:
                self.origins[_storage(output)] = _made_by(func, operands, kwargs, output, self._on_what)
        return result

    def _inherited(self, name: str, spoiled: list[Tensor], output: Tensor) -> _Origin:
        with_nan = [each for each in spoiled if each.isnan().any()]
        source = (with_nan or spoiled)[0]
        unseen = f"it is not finite before {_here(name)}, so it comes from a constant, or from code outside torch"
        origin = self.origins.get(_storage(source), _Origin(unseen, is_nan=True))
        if origin.is_nan or not output.isnan().any():
            return origin
        return _Origin(f"{origin.sentence}, which {_here(name)} turns into NaN", is_nan=True)


def _made_by(func: Any, operands: Any, keywords: Any, output: Tensor, on_what: str) -> _Origin:
    """Describe an operator whose operands are finite, and whose output is not."""
    name = func.overloadpacket.__name__
    is_nan = bool(output.isnan().any())
    with contextlib.suppress(Exception):
        wider = tree_map_only(Tensor, _in_double_precision, operands)
        exact = next(_floats(func(*wider, **{key: each for key, each in keywords.items() if key != "dtype"})))
        if exact.isfinite().all() and exact.abs().max() > torch.finfo(output.dtype).max:
            dtype = str(output.real.dtype).removeprefix("torch.")
            sizes = f"{exact.abs().max():.3g}, and {dtype} ends at {torch.finfo(output.dtype).max:,.5g}"
            return _Origin(f"values overflow {dtype}{on_what}: {_here(name)} should give {sizes}", is_nan=True)
    sentence = f"the first {'NaN' if is_nan else 'infinity'} comes from {_here(name)}"
    if torch.Tag.pointwise in func.tags:
        first = tuple((~output.isfinite()).nonzero()[0].tolist())
        values = [
            torch.as_tensor(each).broadcast_to(output.shape)[first].item() for each in operands[:2] if _is_numeric(each)
        ]
        is_division = name.startswith("div") and len(values) == 2
        sentence += f", where it {'divides' if is_division else 'is given'} "
        sentence += (" by " if is_division else " and ").join("zero" if each == 0 else f"{each:.3g}" for each in values)
    return _Origin(sentence, is_nan)


def _here(name: str) -> str:
    """Name the running operator and the user's line. In a backward, that is the line of the forward that it undoes."""
    node: Any = torch._C._current_autograd_node()
    stack = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe())][::-1]
    operator = "the conversion" if name == "_to_copy" else f"`{name.strip('_')}`"
    if node is None:
        return operator + _line_of_the_user(stack)
    recorded = re.findall(r'File "(.+)", line (\d+)', "".join(node.metadata.get("traceback_", [])))
    place = _line_of_the_user(stack) or _line_of_the_user([(file, int(line)) for file, line in recorded])
    return f"{operator} in `{node.name()}`{place}"


def _floats(values: Any) -> Iterator[Tensor]:
    for each in tree_leaves(values):
        if (
            isinstance(each, Tensor)
            and each.layout == torch.strided
            and (each.is_floating_point() or each.is_complex())
        ):
            yield each


def _is_numeric(operand: Any) -> bool:
    return isinstance(operand, Tensor | int | float)


def _in_double_precision(tensor: Tensor) -> Tensor:
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata
