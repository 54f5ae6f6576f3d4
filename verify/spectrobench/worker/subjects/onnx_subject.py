"""An implementation that is an ONNX model, run by ONNX Runtime."""

import importlib
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import CannotRun, is_out_of_memory
from spectrobench.suite.case import Case
from spectrobench.worker.subjects.array_subject import Array, ArraySubject
from spectrobench.worker.subjects.onnx_file import has_fourier_node, model_path, note_files
from spectrobench.worker.subjects.onnx_session import CpuSession, CudaSession, ModelFailed, words_of
from spectrobench.worker.subjects.onnx_signature import ModelValue, Signature

_ARRAY_TYPES = (np.ndarray, Tensor)  # on the CPU and on a GPU
INEXACT_DFT = (
    "{model} has an STFT or DFT node, and {size} is not a power of two. At such sizes ONNX Runtime 1.32 rounds about "
    "100 times as much as torch in float32 on the CPU, which can fail a right model. To avoid that, cast to float64 "
    "around the node, or compute it as a convolution"
)


class OnnxSubject(ArraySubject):
    """A model, called in the shapes and element types that it declares."""

    @classmethod
    def load(cls, case: Case) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # otherwise each worker would start an uploader
        importlib.import_module("onnxruntime")
        note_files(case.implementation)

    def build(self) -> Callable[..., Any]:
        case = self.case
        path = model_path(case.implementation)
        session = CpuSession(path, case) if self.device.is_host else CudaSession(path, case, self.device.torch)
        signature = Signature(session.session, case, self.transform)
        self._session = session
        self.signature = signature
        self.library = session.library
        self.remarks += signature.remarks
        self._require_the_cases_precision()
        size = self.transform.n_fft
        if size.bit_count() > 1 and self.device.is_host and self.lacks("float64") and has_fourier_node(path):
            self.remarks.append(INEXACT_DFT.format(model=case.implementation.source, size=size))
        if signature.axes.rows == 1:
            self.convention = replace(self.convention, one_clip=self.convention.one_clip or True)

        # Everything that a call needs beside its arguments is made once.
        self.call_keywords = {}
        self._constants = {name: session.constant(array) for name, array in signature.constants.items()}
        self._argument_names = [each.name for each in (signature.audio, signature.target, signature.lengths) if each]
        self._output_names = [each.name for each in (signature.output, signature.returned_lengths) if each]
        if not self.device.is_host:
            session.require_placement(self._output_names, self._example_inputs())
        return self._run

    def lacks(self, feature: str) -> str | None:
        return super().lacks(feature) or self._why_the_model_lacks(feature)

    def arguments_for(self, x: Tensor) -> list[list[Tensor]]:
        """A model that takes lengths also gets them for a batch that is not ragged."""
        calls = super().arguments_for(x)
        if self.lengths or not self.signature.lengths:
            return calls
        return [[*arguments, lengths] for arguments, lengths in zip(calls, _full_lengths(x).chunk(len(calls)))]

    def to_array(self, tensor: Tensor) -> Array:
        """Convert the audio, a target or the lengths. ONNX Runtime takes only contiguous tensors."""
        signature = self.signature
        tensor = tensor.detach()
        if tensor.is_complex():
            tensor = torch.view_as_real(tensor.resolve_conj())
        if tensor.is_floating_point():
            tensor = tensor.reshape(signature.axes.shape_for(tuple(tensor.shape))).to(_torch_dtype(signature.audio))
        else:
            assert signature.lengths
            is_scalar = not signature.lengths.sizes and signature.axes.rows == 1
            tensor = tensor.reshape(() if is_scalar else (-1,)).to(_torch_dtype(signature.lengths))
        array = self._session.array(tensor.contiguous())
        self.device.synchronize()  # ONNX Runtime reads it on a stream of its own
        return array

    def selected(self, result: Any) -> Any:
        output, *lengths = result
        self.returned_lengths += lengths
        return output

    def as_array(self, result: Any) -> Array | None:
        return result if isinstance(result, _ARRAY_TYPES) else None

    def to_tensor(self, result: Any) -> Any:
        """Round a wider output to the case's dtype, and read a last axis of 2 as complex where that is expected."""
        if not isinstance(result, (*_ARRAY_TYPES, np.number)):
            return result
        y = torch.as_tensor(result)
        if not y.is_floating_point():
            return y
        y = y.to(getattr(torch, self.case.dtype))
        if self.transform.output.is_complex and y.shape[-1:] == (2,):
            return torch.view_as_complex(y.contiguous())
        return y

    def _run(self, *arguments: Array) -> list[Array]:
        inputs = self._inputs(arguments)
        try:
            return self._session.run(self._output_names, inputs)
        except Exception as error:  # its errors have no common base class
            if is_out_of_memory(error):
                raise
            words = words_of(error)
        takes = f"{self.case.implementation.source} takes {self.signature.audio}"
        raise ModelFailed(f"{takes}, but failed on shape {tuple(arguments[0].shape)}: {words}")

    def _inputs(self, arguments: Iterable[Array]) -> dict[str, Array]:
        return dict(zip(self._argument_names, arguments), **self._constants)

    def _example_inputs(self) -> dict[str, Array]:
        """Return the inputs of one call of the timed shape, in which every row is full."""
        sample = self.transform.sample(self.case.signals, 0)
        x = torch.tensor(sample[:1] if self.convention.one_clip else sample, device=self.device.torch)
        target = [x] if self.signature.target else []
        lengths = [_full_lengths(x)] if self.signature.lengths else []
        return self._inputs(map(self.to_array, [x, *target, *lengths]))

    @property
    def _narrowest(self) -> np.dtype:
        """The less precise of the element types of the audio and the output."""
        real = [each.dtype for each in (self.signature.audio, self.signature.output) if each.is_real]
        return min(real, key=lambda dtype: dtype.itemsize)

    def _require_the_cases_precision(self) -> None:
        """Raise `CannotRun` unless the tolerances of the case's dtype and mode are fair to the model."""
        case = self.case
        own = self._narrowest
        has = f"{case.implementation.source} takes or returns {own.name}"
        if own == np.float16 and case.mode.name != own.name:
            raise CannotRun(f"{has}. To judge it in that precision, write `modes: [{own.name}]`")
        if case.mode.autocasts and case.mode.name != own.name:
            raise CannotRun(f"{has}, and no mode changes the precision of a model")
        if not case.mode.autocasts and own.itemsize < np.dtype(case.dtype).itemsize:
            raise CannotRun(f"{has}, and not {case.dtype}")
        if own.itemsize > np.dtype(case.dtype).itemsize:
            self.remarks.append(f"{has}, and runs in that. Its output is rounded to {case.dtype} for the checks")

    def _why_the_model_lacks(self, feature: str) -> str | None:
        signature = self.signature
        if feature == "other_shapes" and signature.has_one_shape:
            return f"the model's input is {signature.audio}"
        if feature == "ranks":
            return "an ONNX model takes inputs of one rank"
        if feature == "float64" and self._narrowest != np.float64:
            return f"the model takes or returns {self._narrowest.name}"
        return None


def _full_lengths(x: Tensor) -> Tensor:
    return torch.full(x.shape[:1], x.shape[-1], device=x.device)


def _torch_dtype(value: ModelValue) -> torch.dtype:
    return getattr(torch, value.dtype.name)
