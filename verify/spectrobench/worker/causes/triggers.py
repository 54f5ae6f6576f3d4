"""Finding what makes an implementation raise, by changing one thing about the failing call at a time."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from spectrobench.diagnosis.failing_lengths import Count, LengthRule, rule_of_lengths
from spectrobench.diagnosis.observations import OutOfTime
from spectrobench.errors import Malformed
from spectrobench.results.messages import Diagnose, Trigger
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS, Tier
from spectrobench.suite.modes import PLAIN
from spectrobench.transforms.transform import Transform
from spectrobench.worker.causes.variations import without_network
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.blame import frames_of
from spectrobench.worker.checks.failure_data import CheckWithData
from spectrobench.worker.checks.trial import Operand, Trial
from spectrobench.worker.subjects.workload import Workload

SECONDS = 6.0  # for all calls of the search
LONGEST = 2**20  # no longer clip is tried


class _Call(NamedTuple):
    case: Case
    x: Operand
    has_backward: bool


class _WatchedWorkload(Workload):
    """Remembers the call behind each exception, as do the variants that a check builds of it."""

    calls: ClassVar[dict[BaseException, _Call]] = {}

    def forward(self, x: Tensor) -> Tensor:
        with self._watching(x, has_backward=False):
            return super().forward(x)

    def record(self, x: Tensor) -> Tensor:
        with self._watching(x, has_backward=True):
            return super().record(x)

    def backward(self, x: Tensor, y: Tensor, g: Tensor, create_graph: bool = False) -> Tensor:
        with self._watching(x, has_backward=True):
            return super().backward(x, y, g, create_graph)

    @contextlib.contextmanager
    def _watching(self, x: Tensor, has_backward: bool) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.calls[error] = _Call(self.case, x.detach(), has_backward)
            raise


def triggers(task: Diagnose) -> tuple[Trigger, ...]:
    """Run each check that raised once more, and find the trigger of each of its exceptions."""
    search = _Search(time.monotonic() + SECONDS)
    found = []
    with contextlib.suppress(OutOfTime):
        for name in task.raised:
            for probe, error in _exceptions(without_network(task.case), name):
                call = _WatchedWorkload.calls.get(error)
                cures = list(search.cures(call, frames_of(error))) if call else []
                if cures:
                    texts, features = zip(*cures)
                    found.append(Trigger(name, probe, f"it raises {', and only '.join(texts)}", features))
    return tuple(found)


def _exceptions(case: Case, name: str) -> list[tuple[str, BaseException]]:
    """Return each exception with the id of its probe, which is empty for one that stops the case."""
    if CHECKS[name].tier not in (Tier.CORE, Tier.DEFAULT, Tier.OPT_IN, Tier.SMALL):
        return []
    trial = Trial(_WatchedWorkload(case))
    try:
        result = ask(CHECKS[name], trial)
    except Exception as error:
        return [("", error)]
    failures = result.failures if result else ()
    return [(each.probe_id, each.exception) for each in failures if isinstance(each, CheckWithData) and each.exception]


class _Search:
    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._trials: dict[str, Trial] = {}
        self._length_rules: dict[tuple[str, ...], LengthRule] = {}  # by the lines of code that raised
        self._noise_raises: dict[tuple[object, ...], bool] = {}

    def cures(self, call: _Call, frames: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """Yield each change that alone lets the call succeed: as the end of a sentence, and with any feature."""
        case, x, has_backward = call
        if not self._raises(call):
            return  # it takes more than this call, such as an earlier one, or a view as upstream gradient
        values = x.detach().cpu().resolve_conj().numpy().copy() if isinstance(x, Tensor) else x
        if isinstance(x, Tensor) and not self._raises(call._replace(x=values)):
            yield f"on a tensor with strides {x.stride()} and offset {x.storage_offset()}, but not on a copy", "strided"
            return
        if not self._raises_on_noise(call, values.shape):
            yield "on these values, but not on noise of the same shape", ""
            return
        other_dtype = "float32" if case.dtype == "float64" else "float64"
        if not self._raises_on_noise(call._replace(case=replace(case, dtype=other_dtype)), values.shape):
            yield f"in {case.dtype}, but not in {other_dtype}", case.dtype
        if case.mode != PLAIN and not self._raises_on_noise(
            call._replace(case=replace(case, mode=PLAIN)), values.shape
        ):
            yield f"in {case.mode.name} mode, but not in {PLAIN.name} mode", case.mode.name
        if not case.mode.compiles and case.supports("other_shapes"):
            yield from self._cures_by_shape(call, values.shape, frames)
        if has_backward and not self._raises_on_noise(call._replace(has_backward=False), values.shape):
            yield "when a gradient is taken", "backward"

    def _cures_by_shape(
        self, call: _Call, shape: tuple[int, ...], frames: tuple[str, ...]
    ) -> Iterator[tuple[str, str]]:
        transform = self._trial(call.case).transform
        rank = len(transform.input.axes)
        leading, (*inner, length) = shape[:-rank], shape[-rank:]

        def raises(rows: tuple[int, ...] = leading, time: int = length) -> bool:
            return self._raises_on_noise(call, (*rows, *inner, time))

        if len(leading) != 1 and not raises(rows=(int(np.prod(leading)),)):
            yield f"on an input of {len(shape)} axes, but not on the same clips as one batch", "ranks"
        elif len(leading) == 1:
            on_batches = _rule_of_batches(lambda rows: raises(rows=(rows,)), *leading, call.case.batch)
            if on_batches:
                yield on_batches, "other_shapes"

        earlier = self._length_rules.get(frames)
        if earlier and not raises(time=earlier.working):
            yield f"on {earlier.text}", "other_shapes"
            return
        timed = transform.input_shape(call.case.signals.shape)[-1]
        usable = range(min(length, transform.input_shape((1, transform.shortest()))[-1]), LONGEST)
        counts: list[Count] = [chain.framing.frames for chain in transform.chains if not transform.input.is_complex]
        if transform.reference and transform.output.is_framed:
            counts.append(_frames_of_a_reference(transform))
        unit = f"{transform.input.axes[-1]}s"
        if rule := rule_of_lengths(lambda n: raises(time=n), length, usable, unit, counts, timed):
            self._length_rules[frames] = rule
            yield f"on {rule.text}", "other_shapes"

    def _trial(self, case: Case) -> Trial:
        if repr(case) not in self._trials:
            self._trials[repr(case)] = Trial(Workload(case))
        return self._trials[repr(case)]

    def _raises_on_noise(self, call: _Call, shape: tuple[int, ...]) -> bool:
        key = (repr(call.case), shape, call.has_backward)
        if key not in self._noise_raises:
            try:
                x = self._trial(call.case).noise_like("trigger", shape)
            except Exception:
                return True
            self._noise_raises[key] = self._raises(call._replace(x=x))
        return self._noise_raises[key]

    def _raises(self, call: _Call) -> bool:
        if time.monotonic() > self._deadline:
            raise OutOfTime
        try:
            trial = self._trial(call.case)
            if call.has_backward:
                trial.run(call.x, trial.upstream_gradient(tuple(call.x.shape)))
            else:
                trial.infer(call.x)
        except Malformed:
            return False
        except Exception:
            return True
        return False


def _frames_of_a_reference(reference: Transform) -> Count:
    """A reference may have its frames on either axis, so the one that grows is taken."""
    shape = functools.cache(lambda samples: reference.output_shape((1, samples)))
    axis = -1 if shape(4 * reference.shortest())[-1] > shape(reference.shortest())[-1] else -2
    return lambda samples: shape(samples)[axis]


def _rule_of_batches(raises: Callable[[int], bool], failing: int, timed: int) -> str | None:
    working = [rows for rows in sorted({1, 2, 3, 4, timed, failing + 1, max(1, failing - 1)}) if not raises(rows)]
    if not working:
        return None
    if working[-1] > failing:
        return f"on a batch of {failing:,}, but not of {min(working, key=lambda rows: abs(rows - failing)):,}"
    first_to_raise = next(rows for rows in range(working[-1], failing + 1) if raises(rows))
    return f"on a batch of {first_to_raise:,}, but not of {first_to_raise - 1:,}"
