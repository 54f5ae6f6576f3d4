"""What is timed of a case: its subject in its mode, with whatever spectrobench adds around it."""

import importlib
import importlib.util
import shlex
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import CannotRun, Malformed, MissingRuntime
from spectrobench.suite.case import Case
from spectrobench.suite.kinds import KINDS, SubjectKind
from spectrobench.suite.modes import PLAIN
from spectrobench.transforms.training import TrainingStep, front_end_of
from spectrobench.transforms.transform import Shape, Transform
from spectrobench.worker.subjects import devices, process_state
from spectrobench.worker.subjects.reference import transform_of
from spectrobench.worker.subjects.stream_subject import StreamSubject
from spectrobench.worker.subjects.subject import Function, Subject


def _import_subject_class(kind: SubjectKind) -> type[Subject]:
    file, _, name = kind.subject.partition(":")
    return getattr(importlib.import_module(f"{__package__}.{file}"), name)


# The fork server imports every kind, so a kind's file must not import its own runtime before `load` is called.
_SUBJECT_CLASSES = {name: _import_subject_class(kind) for name, kind in KINDS.items()}
_changed_by_importing: dict[tuple[str, str], frozenset[str]] = {}  # by kind and source


def load(case: Case) -> frozenset[str]:
    """Import the implementation, once in a process. Return the names of the process-wide state that this changed."""
    kind = case.implementation.kind
    key = kind.name, case.implementation.source
    if key not in _changed_by_importing:
        if kind.runtime and not importlib.util.find_spec(kind.runtime):
            install = shlex.join([sys.executable, "-m", "pip", "install", kind.runtime])  # a baseline may have its own
            raise MissingRuntime(f"{kind.runtime} is not installed. Install it with `{install}`")
        _SUBJECT_CLASSES[kind.name].set_flags(case)
        changes: set[str] = set()
        with process_state.watched(changes):
            _SUBJECT_CLASSES[kind.name].load(case)
        _changed_by_importing[key] = frozenset(changes)
    return _changed_by_importing[key]


def front_end_for(case: Case) -> Transform:
    """Return the part of the case's transform that takes audio, in the form that can be run."""
    return front_end_of(transform_of(case))


def workload_for(case: Case) -> "Workload":
    """Build the whole of what is timed. `Workload(case)` builds a training step's front end alone."""
    return TrainingWorkload(case) if isinstance(case.transform, TrainingStep) else Workload(case)


class Workload:
    """The subject, followed by any stage that it leaves to spectrobench. It takes and returns tensors on the device."""

    learned: Sequence[Tensor] = ()  # the parameters' gradients from the last backward, if the suite times those

    def __init__(self, case: Case, transform: Transform | None = None) -> None:
        """Build the case. A given transform replaces its own, as the one that the results should match."""
        self.case = case
        self.device = devices.get(case.device)
        self.transform: Transform = transform or front_end_for(case)
        self.front_end = self
        _require_support(case, self.device)
        self.changed_by_importing = load(case)  # importing may set flags, so it comes first
        self.set_flags()
        self.subject: Subject = _SUBJECT_CLASSES[case.implementation.kind.name](case, self.transform, self.device)
        if case.implementation.convention.stream:
            self.subject = StreamSubject(self.subject)
        self.set_flags()  # and so may building
        self._steps = self.subject.steps()
        self.function = self.subject.in_mode(self._call_all_steps)

    def set_flags(self) -> None:
        """Set the process's flags to the case's, whatever has changed them since."""
        process_state.set_flags(self.case, self.device)
        _SUBJECT_CLASSES[self.case.implementation.kind.name].set_flags(self.case)

    # Inputs.

    def sample(self, draw: int) -> np.ndarray:
        """Return an input of the timed shape. Draw 0 is the one that is timed."""
        return self.transform.sample(self.case.signals, draw)

    def upstream_gradient(self, input_shape: Shape, draw: int = 0) -> np.ndarray:
        """Return noise of the output's shape. It is contiguous in the implementation's own layout."""
        g = self.transform.upstream_gradient(self.case.signals, input_shape, draw)
        if self.case.implementation.convention.layout == "frames_bands" and self.transform.output.is_framed:
            return np.ascontiguousarray(g.swapaxes(-1, -2)).swapaxes(-1, -2)
        return g

    @cached_property
    def timed_operands(self) -> tuple[np.ndarray, np.ndarray]:
        """The timed input and its upstream gradient, which all passes share."""
        x = self.sample(0)
        return x, self.upstream_gradient(x.shape)

    @property
    def other_operands(self) -> list[Tensor]:
        """The tensors that a timed call reads besides its input."""
        return [self.subject.targets.tensor(self.case.signals.shape)] if self.subject.targets else []

    @cached_property
    def originals(self) -> list[Tensor]:
        """Copies of `other_operands`, from before timing changes those."""
        return [operand.clone() for operand in self.other_operands]

    def tensor(self, array: np.ndarray) -> Tensor:
        """Copy an array to the device."""
        return torch.tensor(array, device=self.device.torch)

    # Calls.

    def forward(self, x: Tensor) -> Tensor:
        """Run forward without grad mode."""
        with torch.no_grad():
            return self.function(x)

    def record(self, x: Tensor) -> Tensor:
        """Run forward, and record a graph for `backward`."""
        with torch.enable_grad():
            return self.function(x.requires_grad_())

    def backward(self, x: Tensor, y: Tensor, g: Tensor, create_graph: bool = False) -> Tensor:
        """Return the gradient to x. Where the suite asks for those of the parameters, keep them in `learned`."""
        trainable = self.subject.parameters if self.case.parameter_gradients else {}
        gradient, *self.learned = self.gradients(y, [x, *trainable.values()], g, create_graph)
        return gradient

    def gradients(
        self, y: Any, leaves: list[Tensor], g: Any, create_graph: bool = False, retain: bool = False
    ) -> Sequence[Any]:
        """Backpropagate g from one output or a list of them. A leaf that no gradient reaches gets None."""
        return self.subject.gradients(y, leaves, g, create_graph, retain)

    def separate_steps(self) -> dict[str, Function]:
        """Return the steps of the call by name, to be run one by one. They are under autocast, but never compiled."""
        if not self.case.mode.autocasts:
            return self._steps
        return {name: self.subject.in_mode(step) for name, step in self._steps.items()}

    def _call_all_steps(self, x: Tensor) -> Tensor:
        for step in self._steps.values():
            x = step(x)
        return x

    # Results. One that is read is copied to the host, so that no later call can change it.

    def read_output(self, y: Any, x: Tensor | np.ndarray) -> np.ndarray:
        return _on_the_host(self.well_formed_output(y, x))

    def read_gradient(self, gradient: Tensor | None, x: Tensor) -> np.ndarray:
        return _on_the_host(self.well_formed_gradient(gradient, x))

    def well_formed_output(self, y: Any, x: Tensor | np.ndarray) -> Tensor:
        """Return the output for the input x. One of the wrong type, shape, dtype or device raises `Malformed`."""
        dtypes = [getattr(torch, self.case.dtype)]
        if self.transform.output.is_complex:
            dtypes = [dtypes[0].to_complex()]
        elif self.case.mode.autocasts:
            dtypes.append(getattr(torch, self.case.mode.name))
        return self._well_formed("output", y, self.transform.output_shape(tuple(x.shape)), dtypes)

    def well_formed_gradient(self, gradient: Tensor | None, x: Tensor) -> Tensor:
        """Return a gradient to x. One that is missing, or unlike x in shape, dtype or device, raises `Malformed`."""
        if gradient is None:
            raise Malformed("no gradient reaches the input. If that is meant, declare `unsupported: [backward]`")
        return self._well_formed("gradient", gradient, tuple(x.shape), [x.dtype])

    def read_learned(self) -> np.ndarray | None:
        """Read all the gradients in `learned` as one row, or return None if there are none."""
        parts = [each.detach().to_dense().flatten().cpu() for each in self.learned if each is not None]
        return torch.cat(parts).resolve_conj().numpy()[None] if parts else None

    def _well_formed(self, what: str, tensor: Any, shape: Shape, dtypes: list[torch.dtype]) -> Tensor:
        """Accept any of the dtypes, and return the first."""
        device = self.device.torch
        if not isinstance(tensor, Tensor):
            raise Malformed(f"the {what} is a {type(tensor).__name__}, {self.subject.how_to_read(tensor)}")
        if tuple(tensor.shape) != shape:
            wanted = "a scalar" if what == "output" and shape == (1, 1) else shape
            raise Malformed(f"the {what} has shape {tuple(tensor.shape)}, expected {wanted}")
        if tensor.dtype not in dtypes:
            found, wanted = (str(dtype).removeprefix("torch.") for dtype in (tensor.dtype, dtypes[0]))
            raise Malformed(f"the {what} has dtype {found}, expected {wanted}")
        if tensor.device.type != device.type or (tensor.device.index or 0) != (device.index or 0):
            raise Malformed(f"the {what} is on {tensor.device}, expected {device}")
        self.device.synchronize()
        return tensor.detach().to(dtypes[0]).resolve_conj().resolve_neg()


def _on_the_host(result: Tensor) -> np.ndarray:
    return result.to("cpu", copy=True).numpy()


class TrainingWorkload(Workload):
    """A network, the front end and a loss. The mode applies to the front end, and the rest always runs plainly."""

    def __init__(self, case: Case) -> None:
        step = case.transform
        assert isinstance(step, TrainingStep)
        self.case = case
        self.transform = step
        self.front_end = Workload(case)
        self.device = self.front_end.device
        self.subject = self.front_end.subject
        self.changed_by_importing = self.front_end.changed_by_importing
        self._network = step.network
        self._blocks = self.tensor(step.network.blocks(case.signals.audio(0)))
        self._target = self.tensor(step.target(case.signals, case.signals.shape))
        self.function = lambda weights: self._loss(self.front_end.function(self._predict(weights)))

    @property
    def other_operands(self) -> list[Tensor]:
        return [self._blocks, self._target]

    def separate_steps(self) -> dict[str, Function]:
        return {"network": self._predict, **self.front_end.separate_steps(), "loss": self._loss}

    def _predict(self, weights: Tensor) -> Tensor:
        shapes = self._network.shapes
        pieces = weights.flatten().split(self._network.sizes)  # each layer's matrix, and then its bias
        h = self._blocks
        for index in range(0, len(shapes), 2):
            h = torch.addmm(pieces[index + 1], h.relu() if index else h, pieces[index].view(shapes[index]))
        return h.view(self.case.batch, -1)[:, : self.case.samples]

    def _loss(self, features: Tensor) -> Tensor:
        distance = (features - self.front_end.function(self._target)).to(self._target.dtype)
        return distance.square().mean().view(1, 1)


def _require_support(case: Case, device: devices.Device) -> None:
    """Raise `CannotRun` if the case's dtype or mode cannot run on this device, or cannot be judged there."""
    mode = case.mode
    if case.dtype == "float64" and not device.has_float64:
        raise CannotRun(f"torch has no float64 on {case.device}")
    if case.dtype == "float64" and mode.eps:
        raise CannotRun(f"torch leaves float64 alone in {mode.name} mode, so it would run as {PLAIN.name}")
    if mode.rounds_products and not device.can_round_products:
        raise CannotRun(mode.no_device)
    if mode.rounds_products and case.transform.upset_by_rounded_products:
        raise CannotRun(f"{mode.name.upper()} {case.transform.upset_by_rounded_products}")
