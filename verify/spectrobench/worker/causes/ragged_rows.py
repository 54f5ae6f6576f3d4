"""Causes of a ragged batch that is right while all of its rows are full."""

import numpy as np

from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.stages import Array, Normalize
from spectrobench.suite.checks import CHECKS
from spectrobench.transforms.chain import Chain
from spectrobench.worker.causes.variations import own_part
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

NEGLIGIBLE = 0.01  # of the row's largest error


def padding_that_counts(task: Diagnose) -> Diagnosis | None:
    """Compare the shortest row's own frames and its padded frames with the right ones."""
    case = own_part(task.case)
    chain = case.transform
    explains = tuple(name for name in task.failed if CHECKS[name].timed_quantity or CHECKS[name].shows_masking)
    if not (case.ragged and explains and isinstance(chain, Chain) and chain.output.is_framed):
        return None
    trial = Trial(Workload(case))
    lengths = trial.subject.lengths
    found, expected = trial.infer(trial.x), trial.expected(trial.x)
    if expected.compare("value", "value", found, "").passed:
        return None
    trial.subject.set_lengths((case.samples,) * case.batch)
    full = trial.signals.noise("full rows", trial.x.shape)
    if not trial.expected(full).compare("value", "value", trial.infer(full), "").passed:
        return None

    row = int(np.argmin(lengths))
    frames = chain.valid_frames(lengths[row], case.samples)
    how = _how_it_differs(chain, found[row], expected.rows[row]["value"], frames)
    counts = f"row {row} has {frames:,} frames of its own and {found.shape[-1] - frames:,} padded ones"
    return Diagnosis(f"{how}. Full rows are right, and {counts}", explains) if how else None


def _how_it_differs(chain: Chain, found: Array, right: Array, frames: int) -> str | None:
    errors = np.abs(found - right).max(axis=0)
    own_errors = errors[:frames]
    if own_errors.max() < 1e-4 * np.abs(right).max():
        largest = np.abs(found - right)[:, frames:].max()
        return (
            f"only padded frames are wrong: they are off by up to {largest:.3g}, so they are not masked as `valid` says"
        )
    normalises = any(isinstance(stage, Normalize) and stage.over != "frame" for stage in chain.stages)
    if normalises and (said := _other_statistics(found[:, :frames], right[:, :frames])):
        return said
    wrong = np.flatnonzero(own_errors > NEGLIGIBLE * own_errors.max())
    if frames - wrong[0] <= 2 + chain.n_fft // chain.hop:
        return f"the row's last frames, from {wrong[0]:,} on, treat the end of its audio in another way"
    return None


def _other_statistics(found: Array, right: Array) -> str | None:
    """See whether each band is the right one under another mean and deviation."""
    centred = right - right.mean(axis=1, keepdims=True)
    gains = (centred * found).sum(axis=1, keepdims=True) / (np.square(centred).sum(axis=1, keepdims=True) + 1e-30)
    model = found.mean(axis=1, keepdims=True) + gains * centred
    largest = np.abs(found - right).max()
    if np.abs(found - model).max() > NEGLIGIBLE * largest:
        return None
    offset = np.median(np.abs(found.mean(axis=1) - gains[:, 0] * right.mean(axis=1)))
    gain = float(np.median(gains))
    effects = {}
    if offset > NEGLIGIBLE * largest:
        effects["mean"] = f"mean is off by {offset:.3g}"
    if abs(gain - 1) * np.abs(centred).max() > NEGLIGIBLE * largest:
        effects["variance"] = f"deviation is {gain:.3g} times the right one"
    if not effects:
        return None
    measured = ", and its ".join(effects.values())
    return f"padded frames count in the {' and the '.join(effects)}: a typical band's {measured}"
