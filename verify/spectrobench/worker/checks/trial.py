"""A trial: a workload together with its inputs and its oracle. This is what every check works on."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from spectrobench.results import Check
from spectrobench.stages import Port
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECK_OF_QUANTITY
from spectrobench.transforms.parallel import cores, in_background
from spectrobench.transforms.transform import Derivatives, Row, Shape
from spectrobench.worker.checks.conditioning import Oracles
from spectrobench.worker.checks.evidence import checksum
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.first_non_finite import first_operator, first_step
from spectrobench.worker.checks.limits import Limits
from spectrobench.worker.checks.probes import Findings, required_probe
from spectrobench.worker.checks.shared_answers import key_of
from spectrobench.worker.subjects.process_state import watched
from spectrobench.worker.subjects.subject import Subject
from spectrobench.worker.subjects.workload import Workload

LEARNED = "gradient of the parameters"  # a quantity that the oracle does not have
TIMED_INPUT = "the timed input"  # the label that gives its probe an id
# A subject without batches is started once for each clip, so it gets only this many rows of the timed batch.
MOST_CLIPS_OF_NOISE = 1
MOST_RECORDED_CLIPS = 16

Operand = np.ndarray | Tensor  # an array is copied to the device, and a tensor is used as it is


class Short(NamedTuple):
    """A few short clips of noise, for the probes that vary something other than the input."""

    x: np.ndarray
    g: np.ndarray
    expected: Expected


class Trial:
    """Calls a workload on NumPy arrays, and compares its results with the oracle's.

    Throughout the checks, x is an input, y an output, g an upstream gradient and v a direction. A `check` argument is
    the name of the check that is running, which selects the suite's tolerances.
    """

    def __init__(self, workload: Workload, shared_folder: Path | None = None) -> None:
        """Other processes that need the same answers at the timed shape are given the same folder."""
        self._shared_folder = shared_folder
        self.workload = workload
        self.case = workload.case
        self.transform = workload.transform
        self.signals = self.case.signals
        self.limits = Limits(self.case)
        self.sample = cache(self._sample)  # inputs of the timed shape, by draw
        self.upstream_gradient = workload.upstream_gradient
        # What earlier checks leave for later ones.
        self.checksums: set[str] = set()  # of the results that agreed with the oracle
        self.sensitivity: dict[str, float] = {}  # by quantity, the smallest error that would have been caught
        self.changed_by_calling: set[str] = set()  # the names of process-wide state
        self._drawn: dict[int, Callable[[], Expected]] = {}
        self._front_end = None if workload.front_end is workload else Trial(workload.front_end)

    @property
    def front_end(self) -> "Trial":
        """The trial of the part that takes audio of any length and level. Only a training step has more than that."""
        return self._front_end or self

    @property
    def subject(self) -> Subject:
        return self.workload.subject

    def lacks(self, feature: str) -> str | None:
        """Say why the subject does not have a feature, or return None if it has it."""
        return self.subject.lacks(feature)

    def has(self, feature: str) -> bool:
        return self.lacks(feature) is None

    @contextlib.contextmanager
    def variant(self, case: Case) -> Iterator["Trial"]:
        """Build the same part of another case, such as this one in float64. This case's flags return afterwards."""
        try:
            yield Trial(type(self.workload)(case))
        finally:
            self.workload.set_flags()

    def rebuilt(self, case: Case | None = None) -> "Trial":
        """Build a new instance of the front end, which is compared with the same right answers."""
        other = copy.copy(self)
        other.workload = Workload(case or self.case, self.transform)
        other.short = self.short
        return other

    # Inputs.

    def _sample(self, draw: int) -> np.ndarray:
        x = self.workload.sample(draw)
        if self.has("batches"):
            return x
        return x[: MOST_RECORDED_CLIPS if draw < self.first_noise_draw else MOST_CLIPS_OF_NOISE].copy()

    @property
    def x(self) -> np.ndarray:
        """The timed input."""
        return self.sample(0)

    @cached_property
    def g(self) -> np.ndarray:
        """The timed upstream gradient."""
        return self.upstream_gradient(self.x.shape)

    @cached_property
    def short(self) -> Short:
        x = self.noise_input("short", self.probe_shape(3 if self.has("batches") else 1))
        g = self.upstream_gradient(x.shape)
        return Short(x, g, self.expected(x, g))

    @property
    def first_noise_draw(self) -> int:
        """The first draw of `sample` that is noise, and not a recording."""
        return 1 if self.case.recording else 0

    def label(self, draw: int) -> str:
        """Return what a report calls the input of this draw."""
        return self.transform.label(self.signals, draw)

    def probe_shape(self, rows: int, at_least: int = 4000) -> tuple[int, int]:
        """Return the shape of a batch of short clips, or the timed shape if the subject takes no other."""
        if self.lacks("other_shapes"):
            return self.case.batch if self.has("batches") else rows, self.case.samples
        return rows, self.subject.usable_length(self.transform.probe_length(at_least))

    def input_for(self, audio: np.ndarray) -> np.ndarray:
        """Return the input for this audio: the audio itself in the case's dtype, or for an inverse its spectrum."""
        return self.transform.as_input(audio.astype(self.case.dtype, "C"))

    def noise_input(self, purpose: str, audio_shape: Shape) -> np.ndarray:
        """Return an input of noise, as large as audio of this shape gives. `purpose` seeds it.

        For an inverse this is a complex spectrum. For audio to work on, use `signals.noise` and then `input_for`.
        """
        return self.noise_like(purpose, self.transform.input_shape(audio_shape))

    def noise_like(self, purpose: str, input_shape: Shape) -> np.ndarray:
        """Return noise of an input's own shape, which is complex if the transform is an inverse."""
        if self.transform.input.is_complex:
            return self.signals.complex_noise(purpose, input_shape)
        return self.signals.noise(purpose, input_shape)

    # Calls.

    def infer(self, x: Operand) -> np.ndarray:
        """Return the output without grad mode."""
        return self.workload.read_output(self.workload.forward(self._on_device(x).requires_grad_(False)), x)

    def run(self, x: Operand, g: Operand) -> Derivatives:
        """Return value and gradient from a fresh forward and backward, or the value alone if there is no backward."""
        if self.lacks("backward"):
            return {"value": self.infer(x)}
        leaf = self._on_device(x)
        upstream = self._on_device(g)
        y = self.workload.record(leaf)
        return {"value": self.workload.read_output(y, x), "gradient": self.gradient(leaf, y, upstream)}

    def gradient(self, x: Tensor, y: Tensor, g: Tensor) -> np.ndarray:
        """Run backward through the graph that gave y, and return the gradient to x."""
        return self.workload.read_gradient(self.workload.backward(x, y, g) if y.requires_grad else None, x)

    def learned(self) -> Derivatives:
        """Return what the last backward gave the parameters, if the suite times that."""
        found = self.workload.read_learned()
        return {} if found is None else {LEARNED: found}

    @cached_property
    def first_run(self) -> Derivatives:
        """The results of the first timed call. Later runs and other processes must repeat them."""
        if self.lacks("backward"):  # it is never called in grad mode, so one call serves for both
            return {"value": self.first_inference}
        value, leaf, y = self._first_recording
        del self._first_recording  # so that its tensors are freed
        self.first_recorded_value = value
        with watched(self.changed_by_calling):
            gradient = self.gradient(leaf, y, self._on_device(self.g))
        return {"value": value, "gradient": gradient} | self.learned()

    @cached_property
    def first_recorded_value(self) -> np.ndarray:
        """The first output for the timed input in grad mode. `first_run` goes on with the same call."""
        return self._first_recording[0]

    @cached_property
    def _first_recording(self) -> tuple[np.ndarray, Tensor, Tensor]:
        leaf = self._on_device(self.x)
        with watched(self.changed_by_calling):
            y = self.workload.record(leaf)
        return self.workload.read_output(y, leaf), leaf, y

    @cached_property
    def first_inference(self) -> np.ndarray:
        """The first output for the timed input without grad mode."""
        with watched(self.changed_by_calling):
            return self.infer(self.x)

    def _on_device(self, operand: Operand) -> Tensor:
        return operand if isinstance(operand, Tensor) else self.workload.tensor(operand)

    # Right answers.

    @cached_property
    def oracles(self) -> Oracles:
        disturbed = cache(lambda seed: self.transform.disturbed(self.signals, self.limits.roundings(seed)))
        return Oracles(self.transform, self.transform.oracle(self.signals), disturbed)

    def expected(
        self, x: np.ndarray, g: np.ndarray | None = None, v: np.ndarray | None = None, by_target: bool = False
    ) -> Expected:
        """Return the right values for x, with the gradient if g is given, and the second order if v is too."""
        return Expected(self.oracles, self.limits, self._rows(x, g, v, by_target))

    def _rows(
        self, x: np.ndarray, g: np.ndarray | None, v: np.ndarray | None = None, by_target: bool = False
    ) -> list[Row]:
        rows = x.reshape(-1, *x.shape[-len(self.transform.input.axes) :])
        output_shape = self.transform.output_shape(rows.shape)
        absent: Any = itertools.repeat(None)
        gs = absent if g is None else np.broadcast_to(g.reshape(output_shape), (len(rows), *output_shape[1:]))
        vs = absent if v is None else v.reshape(rows.shape)
        lengths = self.subject.lengths_for(x.shape) or absent
        targets = self.subject.targets.array(x.shape).reshape(rows.shape) if self.subject.targets else absent
        return list(map(Row, rows, gs, vs, lengths, targets, itertools.repeat(by_target)))

    def drawn(self, draw: int) -> Expected:
        """Return the right answers for `sample(draw)` with the timed upstream gradient. They are kept."""
        self.work_ahead(draw)
        return self._drawn[draw]()

    def work_ahead(self, draw: int) -> None:
        """Start on the right answers for this draw, beside the implementation's calls if there is a core for that."""
        if draw in self._drawn:
            return
        x = self.sample(draw)
        rows, oracles, limits = self._rows(x, self.g[: len(x)]), self.oracles, self.limits
        if self.transform.reference:  # it runs in torch, and is part of the version of the code that is verified
            self._drawn[draw] = cache(lambda: Expected(oracles, limits, rows))
            return
        key = key_of(
            self.transform, self.signals, self.signals.clips, limits.roundings(0), x.shape, rows[0].length, draw
        )
        shared_as = self._shared_folder / key if self._shared_folder else None
        # `sensitivity` needs the conditioning of the timed input, and the gradient of a loss that of every input.
        needs_conditioning = draw == 0 or (self.transform.has_target and self.has("backward"))

        def answers() -> Expected:
            expected = Expected(oracles, limits, rows, shared_as)
            if needs_conditioning and cores() > 1:
                with np.errstate(all="ignore"):
                    expected.conditioning.moved(0)
            return expected

        self._drawn[draw] = in_background(answers)

    def forget_drawn(self) -> None:
        """Free the memory of the right answers at the timed shape."""
        self._drawn.clear()

    def port(self, quantity: str) -> Port:
        return Port("weights") if quantity == LEARNED else self.transform.port(quantity)

    # Comparisons.

    def probe(self, check: str, label: str, x: np.ndarray, feature: str = "") -> Findings:
        """Run a whole probe: compare value and gradient for x with the oracle's. An exception fails this probe alone.

        `feature` is what to declare unsupported if the implementation cannot take this input by design.
        """
        return required_probe(label, self.compare_on(check, label, x), feature)

    def compare_on(self, check: str, label: str, x: np.ndarray) -> Findings:
        """Call the workload on x and a random upstream gradient, and compare its results."""
        g = self.upstream_gradient(x.shape, 1)
        yield from self.compare_calls(check, label, self.expected(x, g), x, g)

    def compare_on_short(self, check: str, label: str, x: Tensor | None = None, g: Tensor | None = None) -> Findings:
        """Call the workload on `short`, and compare its results. A given tensor must hold the values of `short`."""
        short = self.short
        yield from self.compare_calls(
            check, label, short.expected, short.x if x is None else x, short.g if g is None else g
        )

    def compare_calls(self, check: str, label: str, expected: Expected, x: Operand, g: Operand) -> Findings:
        """Compare value and gradient in grad mode, and then the value without it."""
        if self.has("backward"):
            yield from self.compare(check, self.run(x, g), expected, label)
        yield from self.compare(check, {"value": self.infer(x)}, expected, label)

    def compare_drawn(self, check: str, results: Derivatives, draw: int, label: str) -> Findings:
        """Compare results for `sample(draw)`. Right ones are remembered, so that a timed process can recognise them."""
        found = list(self.compare(check, results, self.drawn(draw), label))
        for (quantity, array), result in zip(results.items(), found):
            if result.passed is not False:
                self.checksums.add(checksum(draw, quantity, array))
        return iter(found)

    def compare(self, check: str, results: Derivatives, expected: Expected, label: str) -> Findings:
        """Compare results that are at hand with the right answers, and yield one `Check` for each quantity."""
        for quantity, found in results.items():
            is_named_by_the_check = CHECK_OF_QUANTITY.get(quantity) == check
            probe = f"on {label}" if is_named_by_the_check else f"{quantity} on {label}"
            result = expected.compare(check, quantity, found, probe)
            if result.status == "fail" and not np.isfinite(found).all():
                result = self._with_first_non_finite(result, expected.inputs)
            yield result

    def _with_first_non_finite(self, result: Check, inputs: list[Row]) -> Check:
        x = np.array([row.x for row in inputs])
        g = self.upstream_gradient(x.shape) if inputs[0].g is None else np.array([row.g for row in inputs])
        step = first_step(self.workload, x, g)
        operator = None
        with contextlib.suppress(Exception):  # code that cannot be traced has failed all the same
            operator = first_operator(self.workload, x, g if result.quantity == "gradient" else None)
        return replace(result, detail="; ".join(filter(None, [step, result.detail])), cause=operator or "")
