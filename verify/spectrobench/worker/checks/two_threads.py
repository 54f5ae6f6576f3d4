"""Is it right when two threads call it at once?"""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from torch.overrides import TorchFunctionMode

from spectrobench.transforms.transform import Derivatives
from spectrobench.worker.checks.trial import Answers, Trial

CALLS = 10  # in each thread and grad mode


class _TakingTurns(TorchFunctionMode):
    """Lets the other thread run after each operation, so that a race shows on a busy machine too."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        time.sleep(1e-5)
        return result


def two_threads(trial: Trial) -> Answers:
    trial = trial.probed
    xs, g = [trial.short.x, trial.like("other thread", trial.short.x.shape)], trial.short.g

    def calls(x: np.ndarray) -> list[Derivatives]:
        trial.workload.set_flags()  # the current device is each thread's own
        with _TakingTurns():
            return [{"value": trial.infer(x)} for _ in range(CALLS)] + [trial.run(x, g) for _ in range(CALLS)]

    with ThreadPoolExecutor(2) as pool:
        by_thread = list(pool.map(calls, xs))
    for expected, runs in zip((trial.short.expected, trial.expected(xs[1], g)), by_thread):
        for results in runs:
            yield from trial.compare("two_threads", results, expected, "calls from two threads")
