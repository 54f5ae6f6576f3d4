"""If the input or output is changed in place before backward, is the gradient right or refused?"""

from spectrobench.results import Check
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.trial import Answers, Trial


def in_place(trial: Trial) -> Answers:
    trial = trial.probed
    workload, short = trial.workload, trial.short
    for name in ("input", "output"):
        label, leaf = f"an {name} changed in place before backward", workload.tensor(short.x).requires_grad_()
        y = workload.record(x := leaf.clone())
        try:
            (x if name == "input" else y).add_(1)  # which leaves the right gradient as it is
            gradient = workload.backward(leaf, y, workload.tensor(short.g))
        except Exception as error:
            if stops_the_case(error):
                raise
            yield Check("pass", probe=f"it refuses {label}")
        else:
            yield from trial.compare("in_place", {"gradient": trial.like_input(gradient, leaf)}, short.expected, label)
