"""Holding a quantity against the oracle on the timed input, or on the next that can decide it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from spectrobench.results import Check
from spectrobench.worker.checks.trial import Answers, Trial

DRAWS = 4  # an input that decides nothing, such as a recorded tone, is followed by noise of the same shape
MOST = 0.9  # of the cells. Below it, a report gives the share even for noise


def until_decided(
    trial: Trial,
    quantity: str,
    calls: Callable[[np.ndarray], Iterator[tuple[str, np.ndarray]]],
    second_look: Callable[[Trial], Check] | None = None,
) -> Answers:
    for draw in range(DRAWS):
        for manner, found in calls(trial.sample(draw)):
            (result,) = trial.compare_drawn(quantity, {quantity: found}, draw, trial.label(draw) + manner)
            if second_look and draw == 0 and result.status != "fail" and (result.decided or 0) < MOST:
                result = max(result, second_look(trial), key=lambda each: (each.status == "fail", each.decided))
            yield _with_its_share(result, noted_below=1 if trial.case.recording and draw == 0 else MOST)
            if result.status == "fail":
                return
        if (smallest := trial.drawn(draw).sensitivity(quantity, found)) is not None:
            trial.sensitivity[quantity] = smallest
            return


def _with_its_share(result: Check, noted_below: float) -> Check:
    if not (result.passed and result.decided and result.decided < noted_below):
        return result
    return replace(result, notes=(f"{result.probe}: decided on {math.floor(100 * result.decided)}% of its cells",))
