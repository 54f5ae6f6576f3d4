"""A session of ONNX Runtime on one provider, which never falls back to another."""

import json
import math
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import BadInput, CannotRun, DeviceAbsent, is_card_busy, is_out_of_memory, one_line
from spectrobench.suite.case import Case

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
FATAL_ONLY = 4  # the level of ONNX Runtime's log. An error also comes as an exception, with the same text
# ONNX Runtime deliberately keeps arithmetic on shapes on the CPU, with constants of up to this many elements.
SMALL_TENSOR = 100
# The parts of ONNX Runtime's messages that are about its own source code, and not about the model.
_INTERNALS = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status code returned |Name:'' |Status Message: "
    r"|\S+\.(h|cc):\d+ .*? was false\. "
)


class ModelFailed(Exception):
    """ONNX Runtime could not run the model on an input."""


def words_of(error: Exception) -> str:
    """Return what ONNX Runtime says of the model."""
    return one_line(_INTERNALS.sub("", str(error)))


class CpuSession:
    """Runs a model on NumPy arrays."""

    library: Any = np  # of its arrays
    provider = CPU

    def __init__(self, path: Path, case: Case) -> None:
        self._path = path
        self._case = case
        self._name = case.implementation.source
        self.session = self._open()
        self.run = self.session.run  # takes the names of the outputs, and the inputs by name

    def array(self, tensor: Tensor) -> Any:
        """Return a contiguous tensor as an array that `run` takes."""
        return tensor.numpy()

    def constant(self, array: np.ndarray) -> Any:
        """Return a NumPy array as one that `run` takes."""
        return array

    def require_placement(self, outputs: list[str], inputs: dict[str, Any]) -> None:
        """Raise `CannotRun` if any of the work for these inputs would be done on another device."""

    def _provider_options(self) -> dict[str, int]:
        return {}

    def _open(self, profile_in: str = "") -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._case.threads
        options.inter_op_num_threads = 1
        options.log_severity_level = FATAL_ONLY
        # Otherwise its pool spins for tens of milliseconds after a call, and slows whichever case is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if profile_in:
            options.enable_profiling = True
            options.profile_file_prefix = str(Path(profile_in, "profile"))
        providers = [(self.provider, self._provider_options())]
        try:
            return onnxruntime.InferenceSession(str(self._path), options, providers, enable_fallback=False)
        except Exception as error:  # its errors have no common base class
            if is_out_of_memory(error) or is_card_busy(error):
                raise
            raise self._why_not_loaded(error, f"ONNX Runtime {onnxruntime.__version__}") from None

    def _why_not_loaded(self, error: Exception, runtime: str) -> Exception:
        return BadInput(f"{self._name} is not a model that {runtime} can load: {words_of(error)}")


class CudaSession(CpuSession):
    """Runs a model on torch's tensors on the GPU, which ONNX Runtime reads where they lie."""

    library = torch
    provider = CUDA

    def __init__(self, path: Path, case: Case, device: torch.device) -> None:
        import onnxruntime

        if CUDA not in onnxruntime.get_available_providers():
            raise DeviceAbsent("this ONNX Runtime has no CUDA provider. Install onnxruntime-gpu in its place")
        if not hasattr(onnxruntime.OrtValue, "from_dlpack"):
            raise DeviceAbsent("this ONNX Runtime is too old to share tensors on a GPU. Upgrade onnxruntime-gpu")
        self._device = device
        self._index = device.index or 0
        super().__init__(path, case)
        if CUDA not in self.session.get_providers():  # it only logs that, and goes on with the CPU
            raise DeviceAbsent("ONNX Runtime could not start its CUDA provider. Check its CUDA and cuDNN libraries")
        self.run = lambda outputs, inputs: self._run_on_device(self.session, outputs, inputs)

    def array(self, tensor: Tensor) -> Tensor:
        return tensor

    def constant(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def require_placement(self, outputs: list[str], inputs: dict[str, Any]) -> None:
        """Profile one call in a session of its own, and look at where each node ran.

        ONNX Runtime's `disable_cpu_ep_fallback` would also refuse the arithmetic on shapes that most models have.
        """
        with tempfile.TemporaryDirectory() as folder:
            session = self._open(profile_in=folder)
            try:
                self._run_on_device(session, outputs, inputs)
            finally:
                events = json.loads(Path(session.end_profiling()).read_text())
        nodes = [event["args"] for event in events if event["cat"] == "Node"]
        on_cpu = sorted({node["op_name"] for node in nodes if node.get("provider") == CPU and _computes(node)})
        if on_cpu:
            raise CannotRun(
                f"ONNX Runtime's CUDA provider leaves {', '.join(on_cpu)} in {self._name} to the CPU. "
                "Export the model with other operators, or declare `unsupported: [cuda]`"
            )

    def _provider_options(self) -> dict[str, int]:
        return {"device_id": self._index, "use_tf32": 0}  # TF32 is on by default

    def _why_not_loaded(self, error: Exception, runtime: str) -> Exception:
        if isinstance(error, RuntimeError):  # a provider raises this, whereas a model's faults have types of their own
            return DeviceAbsent(f"{runtime} could not start its CUDA provider: {words_of(error)}")
        return super()._why_not_loaded(error, runtime)

    def _run_on_device(self, session: Any, outputs: list[str], inputs: dict[str, Tensor]) -> list[Tensor]:
        """Return when ONNX Runtime's stream has finished. The inputs must be ready, since that stream is its own."""
        import onnxruntime

        binding = session.io_binding()
        for name, tensor in inputs.items():
            binding.bind_ortvalue_input(name, onnxruntime.OrtValue.from_dlpack(tensor))
        for name in outputs:
            binding.bind_output(name, self._device.type, self._index)
        session.run_with_iobinding(binding)
        return [torch.from_dlpack(value) for value in binding.get_outputs()]


def _computes(node: dict[str, Any]) -> bool:
    """Whether a node of a profile reads or writes more real numbers than arithmetic on shapes does."""
    tensors = [each for side in ("input_type_shape", "output_type_shape") for each in node[side]]
    return any(
        element_type.startswith(("float", "double")) and math.prod(shape) > SMALL_TENSOR
        for tensor in tensors
        for element_type, shape in tensor.items()
    )
