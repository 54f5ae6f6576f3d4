"""Does a call follow its input's dtype, whatever torch's default is?"""

import torch

from spectrobench.worker.checks.refusals import required_probe
from spectrobench.worker.checks.trial import Answers, Trial


def default_dtype(trial: Trial) -> Answers:
    """A constant made in the default dtype costs precision only in float64, so that is asked too."""
    yield from _under_the_other(trial.probed.rebuilt())
    if trial.case.dtype == "float32" and not trial.lacks("float64"):
        with trial.variant(trial.case.in_float64) as double:
            yield from _under_the_other(double.probed)


def _under_the_other(trial: Trial) -> Answers:
    other = "float32" if trial.case.dtype == "float64" else "float64"
    label = f"{trial.case.dtype} input under a default dtype of {other}"
    torch.set_default_dtype(getattr(torch, other))
    found = list(required_probe(label, trial.on_short("default_dtype", label)))
    trial.workload.set_flags()
    return iter(found)
