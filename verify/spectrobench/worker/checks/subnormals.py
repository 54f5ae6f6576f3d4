"""Is a tone handled that decays through the dtype's subnormal range, as a reverb tail does?"""

import numpy as np

from spectrobench.worker.checks.trial import Answers, Trial


def subnormals(trial: Trial) -> Answers:
    trial = trial.probed
    rows, samples = trial.probe_shape(1, at_least=16000)
    time, depth = np.arange(samples), {"float32": 100, "float64": 740}[trial.case.dtype]
    tail = np.sin(2 * np.pi * 440 * time / 16000) * np.exp(-depth * time / samples)
    x = trial.transform.as_input(np.tile(tail, (rows, 1)).astype(trial.case.dtype))
    return trial.probe("subnormals", "a subnormal tail", x)
