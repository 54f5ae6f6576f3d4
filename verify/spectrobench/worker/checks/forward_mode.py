"""Is the forward-mode derivative right, unless it is refused?"""

import torch
from torch.autograd import forward_ad

from spectrobench.results import Check
from spectrobench.worker.checks.refusals import optional_probe
from spectrobench.worker.checks.trial import Answers, Trial


def forward_mode(trial: Trial) -> Answers:
    return optional_probe("forward-mode differentiation", _along_a_direction(trial.probed))


def _along_a_direction(trial: Trial) -> Answers:
    x, tensor = trial.short.x, trial.workload.tensor
    v = trial.like("direction", x.shape)
    with forward_ad.dual_level(), torch.enable_grad():
        y, tangent = forward_ad.unpack_dual(trial.workload.function(forward_ad.make_dual(tensor(x), tensor(v))))
    if tangent is None:
        yield Check("fail", probe="the forward-mode derivative is silently dropped")
        return
    results = {"value": trial.output(y, x), "tangent": trial.output(tangent, x)}
    yield from trial.compare("forward_mode", results, trial.expected(x, trial.short.g, v), "noise")
