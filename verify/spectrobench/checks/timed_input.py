"""Are value and gradient right on the very call that is timed, and would an error have shown?"""

from collections.abc import Callable, Iterator

import numpy as np

from spectrobench.checks.trial import Trial
from spectrobench.verdict import Check

DRAWS = 4  # an input that decides nothing, such as a recorded tone, is followed by noise of the same shape


def value(trial: Trial) -> Iterator[Check]:
    def with_and_without_grad_mode(x: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        yield "", trial.infer(x)
        if trial.case.supports("backward"):
            yield " in grad mode", trial.output(trial.workload.record(trial.workload.tensor(x)), x)

    return _until_decided(trial, "value", with_and_without_grad_mode)


def gradient(trial: Trial) -> Iterator[Check]:
    trial.require("backward")
    return _until_decided(trial, "gradient", lambda x: iter([("", trial.run(x, trial.g)["gradient"])]))


def _until_decided(
    trial: Trial, quantity: str, calls: Callable[[np.ndarray], Iterator[tuple[str, np.ndarray]]]
) -> Iterator[Check]:
    for draw in range(DRAWS):
        for manner, found in calls(trial.sample(draw)):
            (result,) = trial.compare_drawn(quantity, {quantity: found}, draw, trial.label(draw) + manner)
            yield result
            if result.status == "fail":
                return
        if (smallest := trial.drawn(draw).sensitivity(quantity, found)) is not None:
            trial.sensitivity[quantity] = smallest
            return


def sensitivity(trial: Trial) -> Iterator[Check]:
    """The error of this check is the smallest gradient error that the case would have caught."""
    ceiling = trial.limits.ceiling
    remedy = f"an error of {ceiling:.0%} could pass. Tighten the suite's tolerances"
    quantities = ("value", "gradient") if trial.case.supports("backward") else ("value",)
    for quantity in quantities:
        if quantity not in trial.sensitivity:
            why = "it was ill-conditioned or all zero on each. Is a floor above the signal?"
            yield Check("fail", probe=f"no input could decide the {quantity}", detail=why)
        elif quantity == quantities[-1] or trial.sensitivity[quantity] > ceiling:
            yield Check.measured(trial.sensitivity[quantity], ceiling, f"the smallest {quantity} error caught", remedy)
    for name in {tolerance.check for tolerance in trial.case.tolerances}:
        declared = trial.limits.declared(name)
        if declared and min(declared.limit, declared.max_limit) >= ceiling:
            yield Check("fail", declared.limit, ceiling, f"the tolerance for {name or 'all checks'}", remedy)
