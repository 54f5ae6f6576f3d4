"""What an ONNX model declares of its inputs and outputs, and which of them stands for what in a case."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spectrobench.errors import BadInput
from spectrobench.stages import Port
from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Shape, Transform

_INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES: dict[str, np.dtype] = {
    "tensor(float)": np.dtype(np.float32),
    "tensor(double)": np.dtype(np.float64),
    **{f"tensor({dtype.name})": dtype for dtype in (np.dtype(np.float16), np.dtype(bool), *_INTEGERS)},
}


class InputDoesNotFit(BadInput):
    """The model fixes another batch or length than the suite's `input`. The fields hold those that it fixes."""

    def __init__(self, message: str, batch: int | None = None, samples: int | None = None) -> None:
        super().__init__(message)
        self.batch = batch
        self.samples = samples


@dataclass(frozen=True)
class ModelValue:
    """One input or output of a model."""

    name: str
    type: str  # in ONNX's words, such as "tensor(float)"
    sizes: tuple[int | None, ...]  # None where a size is free. It is empty for a scalar, and for an undeclared shape

    @classmethod
    def of(cls, value: Any) -> "ModelValue":
        """Read ONNX Runtime's description, in which a free size is a name, None or negative."""
        sizes = tuple(size if isinstance(size, int) and size > 0 else None for size in value.shape)
        return cls(value.name, value.type, sizes)

    @property
    def dtype(self) -> np.dtype:
        """NumPy's type for the elements. It is `object` for anything but a tensor of numbers that NumPy has."""
        return _DTYPES.get(self.type, np.dtype(object))

    @property
    def is_real(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_one_integer_a_row(self) -> bool:
        return self.dtype.kind in "iu" and len(self.sizes) <= 1

    def __str__(self) -> str:
        sizes = ", ".join(str(size or "any") for size in self.sizes)
        return f"`{self.name}`, a {self.type}" + (f" of shape ({sizes})" if sizes else "")


@dataclass(frozen=True)
class Axes:
    """Where a model's input has the axes of a batch of clips or spectra. Each of its other axes gets size 1."""

    rank: int  # 0 if the model declares no shape
    own: tuple[int, ...]  # the positions of one row's axes: the samples, or bins, frames and real and imaginary part
    rows: int | None  # the fixed size of the batch. It is 1 if there is no axis for it
    fixed: tuple[int | None, ...]  # the size at each of the positions in `own`

    @classmethod
    def of(cls, value: ModelValue, port: Port) -> "Axes":
        sizes = value.sizes
        count = len(port.axes) + 1 if port.is_complex else len(port.axes)  # ONNX computes on no complex type
        if not sizes:
            return cls(0, (), None, (None,) * count)
        own = tuple(axis for axis, size in enumerate(sizes) if size != 1)[-count:]
        others = [size for axis, size in enumerate(sizes) if axis and axis not in own]
        if len(own) < count or any(size not in (1, None) for size in others):
            wanted = "(batch, bins, frames, 2)" if port.is_complex else "mono audio, such as (batch, samples)"
            raise BadInput(f"the model's input {value}, is not {wanted}")
        return cls(len(sizes), own, 1 if own[0] == 0 else sizes[0], tuple(sizes[axis] for axis in own))

    def shape_for(self, given: Shape) -> Shape:
        """Return the shape in which the model takes an array that ends with one row's axes."""
        if not self.rank:
            return given
        shape = [1] * self.rank
        shape[0] = math.prod(given[: -len(self.own)])
        for axis, size in zip(self.own, given[-len(self.own) :]):
            shape[axis] = size
        return tuple(shape)


class Signature:
    """The part that each of a model's inputs and outputs plays in a case. What cannot play it raises `BadInput`."""

    def __init__(self, session: Any, case: Case, transform: Transform) -> None:
        self._case = case
        self._transform = transform
        self._name = case.implementation.source
        self.remarks: list[str] = []
        convention = case.implementation.convention

        inputs = [ModelValue.of(each) for each in session.get_inputs()]
        with_defaults = [ModelValue.of(each) for each in session.get_overridable_initializers()]
        self.audio = self._real_input(inputs, "its first input must be the audio")
        self.constants = self._constants(inputs[1:] + with_defaults, case.call_keywords)
        others = [each for each in inputs[1:] if each.name not in self.constants]
        self.lengths = self._lengths(others)
        others = [each for each in others if each != self.lengths]
        self.target = None
        if transform.has_target:
            self.target = self._real_input(others, "its second input must be the loss's target")
        self._require_values_for([each for each in others if each != self.target])

        self.axes = Axes.of(self.audio, transform.input)
        # A model of one row is called once a row, unless the rows depend on each other.
        splits_batches = self.axes.rows == 1 and not (transform.has_target or transform.takes_whole_batches)
        self.batch = None if splits_batches else self.axes.rows  # the only batch that it can be asked about
        self._require_a_fit()

        outputs = [ModelValue.of(each) for each in session.get_outputs()]
        self.output = self._selected(outputs, convention.select)
        counts = [each for each in outputs if each.is_one_integer_a_row and case.ragged]
        self.returned_lengths = counts[0] if len(counts) == 1 else next(filter(_is_named_a_length, counts), None)

    @property
    def has_one_shape(self) -> bool:
        """Whether the model takes no other shape than the timed one."""
        time_axis = len(self._transform.input.axes) - 1
        return bool(self.batch or self.axes.fixed[time_axis])

    def _real_input(self, candidates: Sequence[ModelValue], purpose: str) -> ModelValue:
        if not candidates:
            raise BadInput(f"{self._name} lacks an input: {purpose}")
        if not candidates[0].is_real:
            raise BadInput(f"{self._name} takes {candidates[0]}, but {purpose}, as floating-point numbers")
        return candidates[0]

    def _constants(self, inputs: Sequence[ModelValue], keywords: dict[str, Any]) -> dict[str, np.ndarray]:
        """Make an array of the declared type and shape from each of `call_keywords`."""
        by_name = {each.name: each for each in inputs}
        constants = {}
        for name, given in keywords.items():
            if name not in by_name:
                others = f"Beside the audio it takes {_names(inputs)}" if inputs else "It takes only the audio"
                raise BadInput(f"`call_keywords` names `{name}`, which is no further input of {self._name}. {others}")
            constant = _as_declared(given, by_name[name])
            if constant is None:
                raise BadInput(f"{given!r} under `call_keywords` does not fit the input {by_name[name]}")
            constants[name] = constant
        return constants

    def _lengths(self, inputs: Sequence[ModelValue]) -> ModelValue | None:
        """Find the input for each clip's length: by its name, or else as the first with one integer for each row."""
        integers = [each for each in inputs if each.is_one_integer_a_row]
        named = next(filter(_is_named_a_length, integers), None)
        if named:
            return named
        batch = self.audio.sizes[:1] or (None,)
        # One number beside a single clip may as well be a sample rate, so it counts only if the suite is ragged.
        could_be = [each for each in integers if each.sizes == batch and (batch != (1,) or self._case.ragged)]
        if could_be:
            self.remarks.append(f"the input `{could_be[0].name}` of {self._name} is given each clip's length")
            return could_be[0]
        if self._case.ragged:
            raise BadInput(f"{self._name} has no integer input for each clip's length. Remove `lengths: ragged`")
        return None

    def _require_values_for(self, inputs: Sequence[ModelValue]) -> None:
        if inputs:
            entries = ", ".join(f"{each.name}: ..." for each in inputs)
            takes = " and ".join(map(str, inputs))
            raise BadInput(f"{self._name} also takes {takes}. Write `call_keywords: {{{entries}}}`")

    def _require_a_fit(self) -> None:
        case = self._case
        takes = f"{self._name} takes {self.audio}"
        if case.implementation.convention.one_clip and self.axes.rows not in (1, None):
            raise BadInput(f"{takes}, and so not one clip. Remove `one_clip`")
        row = self._transform.input_shape((case.batch, case.samples))[1:]
        is_audio = not self._transform.input.is_complex
        if not is_audio and any(fixed not in (None, size) for fixed, size in zip(self.axes.fixed, (*row, 2))):
            raise BadInput(f"{takes}, but the suite's `params` and `input` give spectra of shape {(*row, 2)}")
        samples = self.axes.fixed[0] if is_audio else None
        if self.batch not in (None, case.batch) or samples not in (None, case.samples):
            keys = ", ".join(f"{key}: {size}" for key, size in (("batch", self.batch), ("samples", samples)) if size)
            given = f"the suite's input is {case.batch} clips of {case.samples} samples"
            raise InputDoesNotFit(f"{takes}, but {given}. Write `input: {{{keys}}}`", self.batch, samples)

    def _selected(self, outputs: Sequence[ModelValue], select: int | str | None) -> ModelValue:
        """Without `select`, take the first output of real numbers that can have the transform's number of bands."""
        if select is not None:
            chosen = [each for index, each in enumerate(outputs) if select in (each.name, index, index - len(outputs))]
            if not chosen:
                raise BadInput(f"`select: {select}` is no output of {self._name}, which has {_names(outputs)}")
            return chosen[0]
        real = [each for each in outputs if each.is_real] or outputs
        port = self._transform.output
        likely = [each for each in real if port.is_framed and port.width in each.sizes] or real
        if len(real) > 1:
            which = f"of the outputs {_names(real)} of {self._name}, `{likely[0].name}` is checked"
            self.remarks.append(f"{which}. `select` names another")
        return likely[0]


def _is_named_a_length(value: ModelValue) -> bool:
    return any(word in value.name.lower() for word in ("len", "samples"))


def _as_declared(given: Any, value: ModelValue) -> np.ndarray | None:
    """Convert a value of the suite to an input's type, or return None if it does not fit. One number fills a shape."""
    try:
        exact = np.array(given)
        array = exact.astype(value.dtype)
        if value.sizes and not exact.ndim:
            array = np.full([size or 1 for size in value.sizes], array)
    except (TypeError, ValueError, OverflowError):
        return None
    is_exact = exact.dtype.kind in "biuf" and (value.is_real or bool(np.all(array == exact)))
    has_the_sizes = array.ndim == len(value.sizes) and all(a in (None, b) for a, b in zip(value.sizes, array.shape))
    return array if is_exact and (has_the_sizes or not value.sizes) else None


def _names(values: Sequence[ModelValue]) -> str:
    return ", ".join(f"`{each.name}`" for each in values)
