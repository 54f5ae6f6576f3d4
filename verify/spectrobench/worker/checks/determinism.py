"""Does the same input give the same result, in this process and in another?"""

import numpy as np

from spectrobench.errors import describe
from spectrobench.results import Check, Evidence
from spectrobench.stages import Array, Port
from spectrobench.worker.checks.calls import LEARNED
from spectrobench.worker.checks.evidence import checksum, evidence
from spectrobench.worker.checks.locate import locate
from spectrobench.worker.checks.trial import Answers, Trial
from spectrobench.worker.subjects import flags

INFERRED = "value without grad mode"


def determinism(trial: Trial, first_process: Evidence | None = None) -> Answers:
    """A second process is given the evidence of the one that verified the case."""
    return _across_processes(trial, first_process) if first_process else _in_this_process(trial)


def _in_this_process(trial: Trial) -> Answers:
    """The error is the spread: the largest change of an element, relative to the peak of its row."""
    first, runs = trial.first_run | {INFERRED: trial.first_inference}, f"over {trial.case.repeats + 1} runs"
    yield Check.measured(0.0, _limit(trial, 1), runs)
    for _ in range(trial.case.repeats):
        for quantity, again in (trial.timed_run() | {INFERRED: trial.infer(trial.x)}).items():
            if np.array_equal(again, first[quantity]):
                continue
            terms, port = _terms(trial, quantity), trial.port(quantity)
            for row, (a, b) in enumerate(zip(first[quantity], again)):
                if not np.array_equal(a, b, equal_nan=True):
                    yield _spread(trial, port, a, b, terms, row, f"{quantity} {runs}")


def _spread(trial: Trial, port: Port, a: Array, b: Array, terms: Array, row: int, probe: str) -> Check:
    """Of the element that uses most of its own limit: the long sum at a padded edge excuses no other."""
    with np.errstate(all="ignore"):
        distance = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
        terms = np.broadcast_to(terms, distance.shape)
        grows = _limit(trial, terms.max()) > _limit(trial, 1)
        index = (distance / np.sqrt(terms) if grows else distance).argmax()
        spread, limit = distance.flat[index] / np.abs(a).max(), _limit(trial, terms.flat[index])
    if spread <= limit:
        return Check.measured(spread, limit, probe)
    return Check.measured(spread, limit, probe, locate(port, distance, row))


def _terms(trial: Trial, quantity: str) -> np.ndarray:
    """How many can add into each element of a row."""
    if quantity == "gradient":
        return trial.transform.summands(trial.case.samples).clip(min=1)
    return np.full(1, trial.x.size if quantity == LEARNED else trial.transform.value_summands(trial.signals.shape))


def _limit(trial: Trial, terms: float) -> float:
    return trial.limits.repeat(trial.workload.device.repeats_bitwise, terms)


def _across_processes(trial: Trial, first: Evidence) -> Answers:
    spread, limit = 0.0, _limit(trial, max(_terms(trial, quantity).max() for quantity in trial.first_run))
    if any(checksum(0, *item) not in first.checksums for item in trial.first_run.items()):
        spread = max(
            2.0**-53, *evidence(trial.first_run).distances(first).values()
        )  # a sketch can round one last bit away
    detail = "the result depends on the process: look for an unseeded generator or uninitialised memory"
    yield Check.measured(spread, limit, "across two fresh processes", detail)


def strict_mode(trial: Trial) -> str | None:
    """Reported apart: strict mode swaps kernels, so it is not the code that is timed."""
    if trial.case.mode.compiles:  # another flag would mean another graph
        return None
    flags.set_strict_mode(True)
    try:
        trial.probed.run(trial.probed.short.x, trial.probed.short.g)
    except Exception as error:
        return f"refused: {describe(error)}"
    finally:
        trial.workload.set_flags()
    return "accepted"
