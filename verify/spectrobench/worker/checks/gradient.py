"""Is the gradient right on the very call that is timed?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spectrobench.errors import BadReference
from spectrobench.results import Check
from spectrobench.worker.checks.timed_input import until_decided
from spectrobench.worker.checks.trial import Answers, Trial


def gradient(trial: Trial) -> Answers:
    def call(x: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        yield "", (trial.first_run if x is trial.x else trial.run(x, trial.g))["gradient"]

    second_look = _on_steady_cells if trial.transform.probed.output.axes else None
    return until_decided(trial, "gradient", call, second_look)


def _on_steady_cells(trial: Trial) -> Check:
    """A few bands that hold only rounding swamp a logarithm's gradient at every sample. So they get no cotangent."""
    try:
        steady = trial.expected(trial.x, trial.g, trial.like("direction", trial.x.shape)).conditioning.steady_cells()
    except BadReference as error:  # it has no second order
        return Check("undecided", detail=str(error), decided=0.0)
    g = np.where(steady, trial.g, 0)
    found = {"gradient": trial.run(trial.x, g)["gradient"]}
    (result,) = trial.compare("gradient", found, trial.expected(trial.x, g), trial.label(0))
    return replace(result, decided=result.decided and result.decided * float(steady.mean()))
