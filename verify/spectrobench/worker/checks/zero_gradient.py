"""Is the gradient zero wherever nothing flows?"""

import numpy as np
import torch

from spectrobench.errors import Unsupported
from spectrobench.results import Check
from spectrobench.stages import Reach
from spectrobench.transforms.chain import Chain
from spectrobench.worker.checks.exact_zero import exactly_zero
from spectrobench.worker.checks.trial import Answers, Trial


def zero_gradient(trial: Trial) -> Answers:
    gradient = trial.first_run["gradient"]
    if not np.isfinite(gradient).all() and not trial.drawn(0).is_finite:
        raise Unsupported("the right gradient is not finite on the timed input")
    yield exactly_zero(trial, trial.run(trial.x, 0 * trial.g)["gradient"], "for a zero cotangent after another")
    yield _constant_term(trial.probed)
    covered = trial.transform.summands(trial.case.samples) > 0
    yield exactly_zero(trial, np.where(covered, 0, gradient), "on samples that no frame covers")
    if trial.probed.transform.reach < Reach.BATCH:
        yield _one_frame(trial.probed)


def _constant_term(trial: Trial) -> Check:
    """A loss whose weighted part is switched off, plus terms made of the output's shape alone."""
    x = trial.workload.tensor(trial.short.x)
    y = trial.workload.record(x)
    weighted = (0 * y).sum() if trial.lacks("strided") else 0 * y.sum()  # a sum sends back a view
    loss = weighted.real + torch.ones_like(y).real.mean() + y.shape[-1]
    gradient = trial.gradient(x, loss, torch.ones_like(loss))
    return exactly_zero(trial, gradient, "of the loss times zero plus the frame count")


def _one_frame(trial: Trial) -> Check:
    """With a cotangent on one frame of one row, nothing flows beyond that frame's reach."""
    x, noise = trial.short.x, trial.short.g
    g, frame = np.zeros_like(noise), noise.shape[-1] // 2
    g[0, ..., frame] = noise[0, ..., frame]
    gradient = trial.run(x, g)["gradient"]
    if isinstance(trial.transform, Chain):
        inside = trial.transform.readers(trial.probe_shape(1)[1], slice(frame, frame + 1)) > 0
    else:  # measured. How far an implementation's rounding spreads, as by a long FFT, is its own affair
        beyond = trial.expected(x, g).rows[0]["gradient"] == 0
        inside = ~beyond | (np.abs(gradient[0]) <= trial.limits.derived[0] * np.abs(gradient[0]).max())
    peak = np.abs(gradient[0][..., inside]).max(initial=0)
    gradient[0][..., inside] = 0
    result = exactly_zero(trial, gradient, f"outside row 0, frame {frame}, for a cotangent on that frame alone")
    # Two real frames may share one complex FFT, and so each other's rounding. No more than one frame does.
    if result.error and peak and np.count_nonzero(gradient) <= trial.transform.n_fft:
        return Check.measured(result.error / peak, trial.limits.shared_rounding, result.probe, result.detail)
    return result
