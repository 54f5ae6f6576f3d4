"""Are the values right on the very call that is timed?"""

from collections.abc import Iterator

import numpy as np

from spectrobench.worker.checks.timed_input import until_decided
from spectrobench.worker.checks.trial import Answers, Trial


def value(trial: Trial) -> Answers:
    def with_and_without_grad_mode(x: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        yield "", trial.first_inference if x is trial.x else trial.infer(x)
        if trial.case.supports("backward"):
            yield " in grad mode", trial.output(trial.workload.record(trial.workload.tensor(x)), x)

    return until_decided(trial, "value", with_and_without_grad_mode)
