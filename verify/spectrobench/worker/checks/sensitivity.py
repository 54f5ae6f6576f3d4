"""Would a small error of value or gradient have been caught?"""

from spectrobench.results import Check
from spectrobench.worker.checks.trial import Answers, Trial


def sensitivity(trial: Trial) -> Answers:
    """The error of this check is the smallest gradient error that the case would have caught."""
    ceiling = trial.case.mode.ceiling
    remedy = f"an error of {ceiling:.0%} could pass. Tighten the suite's tolerances"
    quantities = ("value", "gradient") if trial.case.supports("backward") else ("value",)
    for quantity in quantities:
        if quantity not in trial.sensitivity:
            why = "it was ill-conditioned or all zero on each, as it is where a floor lies above the signal"
            yield Check("fail", probe=f"no input could decide the {quantity}", detail=why)
        elif quantity == quantities[-1] or trial.sensitivity[quantity] > ceiling:
            yield Check.measured(trial.sensitivity[quantity], ceiling, f"the smallest {quantity} error caught", remedy)
    for name in {tolerance.check for tolerance in trial.case.tolerances} - {"quiet_cells"}:  # relative to one cell
        declared = trial.limits.declared(name)
        if declared and min(declared.limit, declared.max_limit) >= ceiling:
            yield Check("fail", declared.limit, ceiling, f"the tolerance for {name or 'all checks'}", remedy)
