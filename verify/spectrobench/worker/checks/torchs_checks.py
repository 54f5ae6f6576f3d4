"""Running one of torch's own checkers on `Case.small`."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.autograd.gradcheck import GradcheckError

from spectrobench.errors import Unsupported, describe
from spectrobench.results import Check
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.trial import Answers, Trial

ENTRIES = 24  # of input and of output: the Jacobian stays small where the factory takes no n_fft
POINTS = 3


def ask_torch(trial: Trial, checker: Callable[..., bool]) -> Answers:
    case = trial.case.small
    if trial.transform.reference:
        case = replace(case, samples=trial.transform.shortest())
    size = f"at n_fft {case.transform.n_fft}" if case.transform.n_fft else f"on {case.samples} samples"
    probe = f"torch.autograd.{checker.__name__} {size}, eagerly in float64"
    ran = False
    try:
        with trial.variant(case) as small:
            small.workload.record(small.workload.tensor(small.x))
            ran = True
            small.run(small.x, small.g)
            if reason := small.lacks("autograd.grad"):
                raise Unsupported(reason)
            _at_one_of_a_few_points(small, checker)
    except GradcheckError as error:
        yield Check("fail", probe=probe, detail=str(error).splitlines()[0].rstrip(","))
    except Exception as error:
        if ran or stops_the_case(error):
            raise
        # A kernel written for a few sizes is no worse for refusing one that the suite never asked for.
        yield Check("unsupported", detail=f"does not run {size} in float64: {describe(error)}", refused=(probe,))
    else:
        yield Check("pass", probe=probe)


def _at_one_of_a_few_points(trial: Trial, checker: Callable[..., bool]) -> None:
    """Its steps may cross a kink, as of an L1 distance. A fault shows at every point."""
    for draw in range(POINTS):
        function, point = _few_entries(trial, draw)
        torch.manual_seed(trial.case.seed)
        nondet_tol = trial.limits.repeat(trial.workload.device.repeats_bitwise, terms=1)
        if checker(function, (point,), nondet_tol=nondet_tol, raise_exception=draw == POINTS - 1):
            return


def _few_entries(trial: Trial, draw: int) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    workload, rng = trial.workload, trial.signals.generator("entries")
    x = workload.tensor(trial.sample(draw))
    inputs, outputs = (workload.tensor(rng.permutation(a.size)[:ENTRIES]) for a in (trial.x, trial.g))

    def function(change: Tensor) -> Tensor:
        return workload.function(x.flatten().index_add(0, inputs, change).view_as(x)).flatten()[outputs]

    return function, x.new_zeros(len(inputs)).requires_grad_()
