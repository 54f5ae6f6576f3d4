"""Finding why a program's result changes from one start to the next."""

from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.suite.checks import CHECK_OF_QUANTITY, CHECKS
from spectrobench.worker.checks.determinism import differs_beyond_rounding
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

RUNS = 4  # on each kind of memory, so that a fault which comes and goes is hardly ever put down to the memory
UNINITIALISED = (
    "it reads uninitialised memory: the result changes with what malloc's new blocks hold, and repeats once they all "
    "hold the same. Look for a buffer that is not zeroed, a cell that is never written, or a read past the end"
)
UNSTEADY = (
    "the result is random: it changes from one start to the next, by more than rounding. "
    "Look for dither, which has no oracle, for an uninitialised variable, or for threads that race"
)


def unsteady_program(task: Diagnose) -> Diagnosis | None:
    """No convention can be fitted to a result that does not repeat, so this is the cause of a wrong value too."""
    telling = [name for name in task.failed if CHECKS[name].shows_randomness]
    if not telling or task.case.supports("shared_process"):
        return None
    trial = Trial(Workload(task.case))
    assert trial.subject.on_dirty_memory
    x = trial.x[:1]
    usual = [trial.infer(x) for _ in range(RUNS)]
    with trial.subject.replaced_by(trial.subject.on_dirty_memory):
        dirty, *dirty_again = (trial.infer(x) for _ in range(RUNS))
    explains = (CHECK_OF_QUANTITY["value"], *telling)
    if any(differs_beyond_rounding(trial, dirty, again) for again in dirty_again):
        return Diagnosis(UNSTEADY, explains)
    if all(differs_beyond_rounding(trial, each, dirty) for each in usual):
        return Diagnosis(UNINITIALISED, explains)
    return None
