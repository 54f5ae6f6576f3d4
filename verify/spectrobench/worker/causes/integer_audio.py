"""Finding that an implementation clips its input, or takes it through 16-bit integers, as many audio readers do."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.stages import Array, Reach, Stage
from spectrobench.suite.checks import CHECK_OF_QUANTITY, CHECKS
from spectrobench.transforms.chain import Chain
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

FULL_SCALE = 2**15
QUIET_STEPS = 30  # the RMS of a quiet clip, in steps of a 16-bit integer
SCALES = (FULL_SCALE, FULL_SCALE - 1)
ROUNDINGS = {"rounded": np.rint, "truncated": np.trunc, "rounded down": np.floor}
# What may become of a sample beyond full scale, with the words for it.
OVERFLOWS = {"kept": "", "clipped": ", and clipped at ±1", "wrapped": ", which wrap around beyond ±1"}


@dataclass(frozen=True)
class _ThroughIntegers(Stage):
    """y = round(up x) / down, within the range of a 16-bit integer. Without `rounded`, y = clip(x, -1, 1)."""

    rounded: str = ""
    up: int = FULL_SCALE
    down: int = FULL_SCALE
    overflow: str = "kept"

    reach = Reach.ELEMENT

    def forward(self, x: Array) -> Array:
        if not self.rounded:
            return x.clip(-1, 1)
        steps = ROUNDINGS[self.rounded](x.astype(np.float32) * np.float32(self.up)).astype(float)
        if self.overflow == "clipped":
            steps = steps.clip(-self.up, FULL_SCALE - 1)
        elif self.overflow == "wrapped":
            steps = (steps + FULL_SCALE) % (2 * FULL_SCALE) - FULL_SCALE
        return steps / self.down

    def adjoint(self, x: Array, g: Array) -> Array:
        return g  # only values are compared

    @property
    def text(self) -> str:
        if not self.rounded:
            return "the input is clipped at ±1"
        return f"the input is {self.rounded} to 16-bit integers{OVERFLOWS[self.overflow]}"


def integer_audio(task: Diagnose) -> Diagnosis | None:
    """Name the conversion of the input with which the failed checks pass, if there is one."""
    chain = task.case.transform
    failed = [name for name in task.failed if CHECKS[name].fails_under_another_chain]
    if not isinstance(chain, Chain) or chain.input.is_framed or not failed:
        return None
    without_backward = replace(
        task.case.implementation, unsupported=(*task.case.implementation.unsupported, "backward")
    )
    case = replace(task.case, implementation=without_backward)
    conversion = _conversion(Trial(Workload(case)))
    if not conversion:
        return None
    converted = Trial(Workload(case, Chain.of([conversion, *chain.stages])))
    answers = {name: ask(CHECKS[name], converted) for name in failed}
    explains = [name for name, answer in answers.items() if answer and answer.passed]
    if CHECK_OF_QUANTITY["value"] in explains:
        explains.append(CHECK_OF_QUANTITY["gradient"])  # another function has another gradient
    return Diagnosis(f"{conversion.text}: it matches on that", tuple(explains)) if explains else None


def _conversion(trial: Trial) -> _ThroughIntegers | None:
    """Find the rounding on quiet noise, and then on loud noise what happens beyond full scale.

    The oracle is asked only once the implementation is seen to ignore a small change, or one beyond full scale.
    """
    loud = trial.noise_input("integers", trial.probe_shape(1))
    steps = np.round(QUIET_STEPS * loud)
    # No way of rounding tells 0.2 of a step from 0.3.
    if _gives_the_same(trial, (steps + 0.2) / FULL_SCALE, (steps + 0.3) / FULL_SCALE):
        ways = itertools.product(ROUNDINGS, SCALES, SCALES)
        roundings = [_ThroughIntegers(rounded=how, up=up, down=down) for how, up, down in ways]
        rounding = _first_that_matches(trial, QUIET_STEPS / FULL_SCALE * loud, roundings)
        if not rounding:
            return None
        return _first_that_matches(trial, loud, [replace(rounding, overflow=overflow) for overflow in OVERFLOWS])
    if _gives_the_same(trial, loud, loud.clip(-1, 1)):
        return _first_that_matches(trial, loud, [_ThroughIntegers()])
    return None


def _gives_the_same(trial: Trial, x: Array, other: Array) -> bool:
    return np.array_equal(trial.infer(x), trial.infer(other))


def _first_that_matches(trial: Trial, x: Array, conversions: list[_ThroughIntegers]) -> _ThroughIntegers | None:
    found = trial.infer(x)
    for conversion in conversions:
        if trial.expected(conversion.forward(x)).compare(CHECK_OF_QUANTITY["value"], "value", found, "").passed:
            return conversion
    return None
