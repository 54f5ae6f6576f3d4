"""Do torch's own gradcheck and gradgradcheck agree, on a small version of the case?"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.autograd.gradcheck import GradcheckError

from spectrobench.errors import Unsupported, describe
from spectrobench.results import Check
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.determinism import repeat_limit
from spectrobench.worker.checks.probes import Findings, named_probe
from spectrobench.worker.checks.trial import Trial

ENTRIES = 24  # of the input and of the output, which keeps the Jacobian small even where the factory takes no n_fft
POINTS = 3

Checker = Callable[..., bool]


def gradcheck(trial: Trial) -> Findings:
    return named_probe("the small case", _run_checker(trial, torch.autograd.gradcheck, "gradient"))


def gradgradcheck(trial: Trial) -> Findings:
    return named_probe("the small case", _run_checker(trial, torch.autograd.gradgradcheck, "curvature"))


def _run_checker(trial: Trial, checker: Checker, quantity: str) -> Findings:
    case = trial.case.small
    if trial.transform.reference:
        case = replace(case, samples=trial.transform.shortest())
    size = f"at n_fft {case.transform.n_fft}" if case.transform.n_fft else f"on {case.samples} samples"
    probe = f"torch.autograd.{checker.__name__} {size}, eagerly in float64"
    has_run_forward = False
    try:
        with trial.variant(case) as small:
            small.workload.record(small.workload.tensor(small.x))
            has_run_forward = True
            small.run(small.x, small.g)
            if reason := small.lacks("autograd.grad"):
                raise Unsupported(reason)
            _at_one_of_a_few_points(small, checker)
    except GradcheckError as error:
        yield Check("fail", probe=probe, detail=str(error).splitlines()[0].rstrip(","), quantity=quantity)
    except Exception as error:
        if has_run_forward or stops_the_case(error):
            raise
        # A kernel written for a few sizes is no worse for refusing one that the suite never asked for.
        detail = f"its small version ({size}, float64) does not run: {describe(error)}"
        yield Check("unsupported", detail=detail, refused=(probe,), kind="refusal")
    else:
        yield Check("pass", probe=probe, quantity=quantity)


def _at_one_of_a_few_points(trial: Trial, checker: Checker) -> None:
    """Raise if the checker fails at every point. At one, its steps may cross a kink, as of an L1 distance."""
    for draw in range(POINTS):
        function, point = _few_entries(trial, draw)
        torch.manual_seed(trial.case.seed)
        if checker(function, (point,), nondet_tol=repeat_limit(trial, terms=1), raise_exception=draw == POINTS - 1):
            return


def _few_entries(trial: Trial, draw: int) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """Return a function from changes of a few input elements to a few output elements, and its input of zeros."""
    workload = trial.workload
    rng = trial.signals.generator("entries")
    # The zeros that pad a ragged batch may lie on a kink, so there every sample is noise.
    x = workload.tensor(trial.noise_like(f"point {draw}", trial.x.shape) if trial.case.ragged else trial.sample(draw))
    inputs = workload.tensor(rng.permutation(trial.x.size)[:ENTRIES])
    outputs = workload.tensor(rng.permutation(trial.g.size)[:ENTRIES])

    def function(change: Tensor) -> Tensor:
        return workload.function(x.flatten().index_add(0, inputs, change).view_as(x)).flatten()[outputs]

    return function, x.new_zeros(len(inputs)).requires_grad_()
