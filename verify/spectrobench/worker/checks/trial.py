"""What checks share: a built case, its inputs, and the way to hold a call against the oracle."""

import contextlib
import copy
import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from spectrobench.results import Check
from spectrobench.stages import Port
from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Derivatives, Row
from spectrobench.worker.checks.calls import LEARNED, Calls, Operand
from spectrobench.worker.checks.conditioning import Oracles
from spectrobench.worker.checks.evidence import checksum
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.first_nan import first_non_finite_stage
from spectrobench.worker.checks.limits import Limits
from spectrobench.worker.checks.refusals import required_probe
from spectrobench.worker.subjects.process_state import watched
from spectrobench.worker.subjects.workload import Workload, workload_for

Answers = Iterator[Check]  # what a check yields: one for each probe


class Short(NamedTuple):
    """A few short clips of noise, for the probes that change something else than the input."""

    x: np.ndarray
    g: np.ndarray
    expected: Expected


class Trial(Calls):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.limits, self.signals, self.upstream_gradient = (
            Limits(self.case),
            self.case.signals,
            workload.upstream_gradient,
        )
        self.checksums: set[str] = set()  # of results that agreed with the oracle
        self.sensitivity: dict[str, float] = {}
        self.changed_by_calling: set[str] = set()
        self.sample = cache(workload.sample)  # inputs of the timed shape, by draw
        self._expected: dict[int, Expected] = {}

    @cached_property
    def probed(self) -> "Trial":
        """The trial of the part that takes audio of any length and level."""
        return self if self.workload.probed is self.workload else Trial(self.workload.probed)

    @cached_property
    def oracles(self) -> Oracles:
        disturbed = cache(lambda seed: self.transform.disturbed(self.signals, self.limits.roundings(seed)))
        return Oracles(self.transform, self.transform.oracle(self.signals), disturbed)

    @property
    def x(self) -> np.ndarray:
        """The timed input."""
        return self.sample(0)

    @cached_property
    def g(self) -> np.ndarray:
        """The timed cotangent."""
        return self.upstream_gradient(self.x.shape)

    @cached_property
    def first_run(self) -> Derivatives:
        """On the timed input. Later runs and processes are held against it."""
        with watched(self.changed_by_calling):
            return self.timed_run()

    @cached_property
    def first_inference(self) -> np.ndarray:
        with watched(self.changed_by_calling):
            return self.infer(self.x)

    @cached_property
    def short(self) -> Short:
        x = self.noise("short", self.probe_shape(3))
        g = self.upstream_gradient(x.shape)
        return Short(x, g, self.expected(x, g))

    def timed_run(self) -> Derivatives:
        return self.run(self.x, self.g) | self.learned()

    def port(self, quantity: str) -> Port:
        return Port("weights") if quantity == LEARNED else self.transform.port(quantity)

    def label(self, draw: int) -> str:
        return self.transform.label(self.signals, draw)

    def drawn(self, draw: int) -> Expected:
        """The right answers for `sample(draw)` with the timed cotangent."""
        if draw not in self._expected:
            self._expected[draw] = self.expected(self.sample(draw), self.g)
        return self._expected[draw]

    def forget(self) -> None:
        self._expected.clear()

    def probe_shape(self, rows: int, at_least: int = 4000) -> tuple[int, int]:
        """Of short audio, for questions that do not need the timed shape. Some modes have no other."""
        if self.lacks("other_shapes"):
            return self.case.batch, self.case.samples
        return rows, self.transform.probe_length(at_least)

    def noise(self, purpose: str, audio_shape: tuple[int, ...]) -> np.ndarray:
        """As an input, which for an inverse is complex."""
        return self.like(purpose, self.transform.input_shape(audio_shape))

    def like(self, purpose: str, input_shape: tuple[int, ...]) -> np.ndarray:
        draw = self.signals.complex_noise if self.transform.input.is_complex else self.signals.noise
        return draw(purpose, input_shape)

    @contextlib.contextmanager
    def variant(self, case: Case) -> Iterator["Trial"]:
        """The same implementation built for another case. This one's flags return afterwards."""
        try:
            yield Trial(workload_for(case))
        finally:
            self.workload.set_flags()

    def rebuilt(self, case: Case | None = None) -> "Trial":
        """Of `probed`: a new instance of the implementation, held to the same answers."""
        other = copy.copy(self)
        vars(other).update(workload=Workload(case or self.case, self.transform), probed=other, short=self.short)
        return other

    def expected(
        self, x: np.ndarray, g: np.ndarray | None = None, v: np.ndarray | None = None, by_target: bool = False
    ) -> Expected:
        subject, rows = self.workload.probed.subject, x.reshape(-1, *x.shape[-len(self.transform.input.axes) :])
        absent: Any = itertools.repeat(None)
        output_shape = self.transform.output_shape(rows.shape)
        gs = absent if g is None else np.broadcast_to(g.reshape(output_shape), (len(rows), *output_shape[1:]))
        vs = absent if v is None else v.reshape(rows.shape)
        targets = subject.targets.array(x.shape).reshape(rows.shape) if subject.targets else absent
        inputs = map(Row, rows, gs, vs, subject.lengths_for(x.shape) or absent, targets, itertools.repeat(by_target))
        return Expected(self.oracles, self.limits, list(inputs))

    def compare(self, check: str, results: Derivatives, expected: Expected, label: str) -> Answers:
        for quantity, found in results.items():
            probe = f"on {label}" if quantity == check else f"{quantity} on {label}"
            result = expected.compare(check, quantity, found, probe)
            if result.status == "fail" and not np.isfinite(found).all() and len(self.workload.parts) > 1:
                x = np.array([row.x for row in expected.inputs])
                g = (
                    self.upstream_gradient(x.shape)
                    if expected.inputs[0].g is None
                    else np.array([row.g for row in expected.inputs])
                )
                stage = first_non_finite_stage(self.workload, x, g)
                result = replace(result, detail="; ".join(filter(None, [stage, result.detail])))
            yield result

    def compare_drawn(self, check: str, results: Derivatives, draw: int, label: str = "") -> Answers:
        """As `compare`, and remember right results so that a timed process can recognise them."""
        found = list(self.compare(check, results, self.drawn(draw), label or self.label(draw)))
        self.checksums |= {
            checksum(draw, *item) for item, each in zip(results.items(), found) if each.passed is not False
        }
        return iter(found)

    def against(self, check: str, label: str, expected: Expected, x: Operand, g: Operand) -> Answers:
        """Value and gradient, and the value without grad mode."""
        if self.case.supports("backward"):
            yield from self.compare(check, self.run(x, g), expected, label)
        yield from self.compare(check, {"value": self.infer(x)}, expected, label)

    def on_short(self, check: str, label: str, x: Tensor | None = None, g: Tensor | None = None) -> Answers:
        """As `against`, on the short probe. A given tensor holds that one's values."""
        short = self.short
        yield from self.against(check, label, short.expected, short.x if x is None else x, short.g if g is None else g)

    def both_ways(self, check: str, label: str, x: np.ndarray) -> Answers:
        """As `against`, on any input."""
        g = self.upstream_gradient(x.shape, 1)
        yield from self.against(check, label, self.expected(x, g), x, g)

    def probe(self, check: str, label: str, x: np.ndarray, feature: str = "") -> Answers:
        """As `both_ways`, and an exception fails this probe alone."""
        return required_probe(label, self.both_ways(check, label, x), feature)
