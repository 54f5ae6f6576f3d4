"""Was the callable still right once it had been timed, and does it still look at its input?"""

from collections.abc import Iterable

from spectrobench.results import Check, Evidence
from spectrobench.worker.checks.evidence import checksum, evidence
from spectrobench.worker.checks.trial import Answers, Trial
from spectrobench.worker.sampling.timed_pass import Pass


def after_timing(trial: Trial, passes: Iterable[Pass], verified: Evidence) -> Answers:
    for timed in passes:
        yield from _one_pass(trial, timed, verified)


def _one_pass(trial: Trial, timed: Pass, verified: Evidence) -> Answers:
    for draw, label in enumerate(("the last timed call", "new data after timing")):
        timed.time_on(trial.sample(draw))
        results = {"value": trial.output(timed.results["value"], timed.x)}
        if "gradient" in timed.results:
            results["gradient"] = trial.like_input(timed.results["gradient"], timed.x)
            for name, distance in evidence({} if draw else trial.learned()).distances(verified).items():
                yield Check.measured(distance, trial.limits.derived[0], f"the {name} of {label}")
        # Bits that have already been held against the oracle need not be again.
        if all(checksum(draw, *item) in verified.checksums for item in results.items()):
            yield Check.measured(0.0, 0.0, f"{label}: the same bits as verified")
        else:
            yield from trial.compare("after_timing", results, trial.drawn(draw), label)
