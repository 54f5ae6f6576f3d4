"""Are inputs of rank 1 to 4 handled?"""

from spectrobench.worker.checks.trial import Answers, Trial

# By rank, the sizes to draw from. They are distinct, so that swapped axes cannot go unnoticed.
LEADING_SIZES = {1: [2, 3], 2: [2, 3, 5], 3: [2, 3], 4: [1, 2, 3]}


def ranks(trial: Trial) -> Answers:
    trial = trial.probed
    rng = trial.signals.generator("ranks")
    for rank, sizes in LEADING_SIZES.items():
        leading = rng.permutation(sizes)[: rank - 1]
        shape = (*leading.tolist(), trial.probe_shape(1, at_least=1000)[1])
        x = trial.noise("rank", shape)
        yield from trial.probe("ranks", f"shape {x.shape}", x, feature="ranks")
