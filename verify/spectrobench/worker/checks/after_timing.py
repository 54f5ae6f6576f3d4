"""Was the implementation still right once it had been timed, and does it still look at its input?"""

from collections.abc import Iterable

from spectrobench.results import Check, Evidence
from spectrobench.worker.checks.evidence import checksum, evidence
from spectrobench.worker.checks.probes import Findings, named_probe
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.sampling.timed_pass import Pass


def after_timing(trial: Trial, passes: Iterable[Pass], verified: Evidence) -> Findings:
    for timed in passes:
        for draw, label in enumerate(("the last timed call", "new data after timing")):
            yield from named_probe(label, _one_more_call(trial, timed, verified, draw, label))


def _one_more_call(trial: Trial, timed: Pass, verified: Evidence, draw: int, label: str) -> Findings:
    timed.time_on(trial.sample(draw))
    results = {"value": trial.workload.read_output(timed.results["value"], timed.x)}
    if "gradient" in timed.results:
        results["gradient"] = trial.workload.read_gradient(timed.results["gradient"], timed.x)
    if "gradient" in results and draw == 0:  # the parameters' gradients were verified on the timed input alone
        for quantity, distance in evidence(trial.learned()).distances(verified).items():
            yield Check.measured(distance, trial.limits.derived[0], f"the {quantity} of {label}", quantity=quantity)
    # Bits that have already been compared with the oracle need not be again.
    if all(checksum(draw, quantity, array) in verified.checksums for quantity, array in results.items()):
        yield Check.measured(0.0, 0.0, f"{label}: the same bits as verified")
    else:
        yield from trial.compare("after_timing", results, trial.drawn(draw), label)
