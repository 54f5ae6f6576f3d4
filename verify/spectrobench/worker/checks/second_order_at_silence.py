"""Is the second order right on zeros?"""

import numpy as np

from spectrobench.errors import Unsupported
from spectrobench.worker.checks.trial import Answers, Trial
from spectrobench.worker.checks.twice import compare_second_order


def second_order_at_silence(trial: Trial) -> Answers:
    if kink := trial.transform.kink(order=2):
        raise Unsupported(kink)
    silence = trial.transform.as_input(np.zeros(trial.probe_shape(1), trial.case.dtype))
    return compare_second_order(trial.probed, "second_order_at_silence", silence, "digital silence")
