"""Is the gradient exactly zero wherever nothing flows?"""

from dataclasses import replace

import numpy as np
import torch

from spectrobench.errors import Unsupported
from spectrobench.results import Check
from spectrobench.stages import Reach
from spectrobench.transforms.chain import Chain
from spectrobench.worker.checks.failure_data import locate, locate_non_finite
from spectrobench.worker.checks.probes import Findings, named, named_probe
from spectrobench.worker.checks.trial import Trial


def zero_gradient(timed: Trial, front_end: Trial) -> Findings:
    gradient = timed.first_run["gradient"]
    if not np.isfinite(gradient).all() and not timed.drawn(0).is_finite:
        raise Unsupported("the right gradient is not finite on the timed input")
    yield from named_probe("a zero upstream gradient", _zero_upstream_gradient(timed))
    yield from named_probe("a constant term", _constant_term(front_end))
    covered = timed.transform.summands(timed.case.samples) > 0
    outside = np.where(covered, 0, gradient)
    yield named("uncovered samples", exactly_zero(timed, outside, "on samples that no frame covers"))
    if front_end.transform.reach < Reach.BATCH:
        yield from named_probe("one frame", _one_frame(front_end))


def exactly_zero(trial: Trial, gradient: np.ndarray, where: str) -> Check:
    """Require a gradient of zero to the last bit. The error is absolute: the size of its largest element."""
    sizes = np.abs(gradient)
    row = int(sizes.reshape(len(sizes), -1).max(axis=1).argmax())  # the first with a NaN, if there is one
    if not np.isfinite(sizes[row]).all():
        detail = locate_non_finite(trial.transform.input, gradient[row], row)
        return Check(
            "fail", probe=f"non-finite gradient {where}", detail=detail, kind="non_finite", quantity="gradient"
        )
    detail = locate(trial.transform.input, sizes[row], row)
    return replace(Check.measured(sizes.max(), 0.0, f"gradient {where}", detail, "gradient"), is_absolute=True)


def _zero_upstream_gradient(trial: Trial) -> Findings:
    """The gradient must be exactly zero when the upstream gradient is zero, even straight after a non-zero one."""
    yield exactly_zero(trial, trial.run(trial.x, 0 * trial.g)["gradient"], "for a zero cotangent after another")


def _constant_term(trial: Trial) -> Findings:
    """Differentiate a loss in which the output has weight zero, and whose other terms depend only on its shape."""
    x = trial.workload.tensor(trial.short.x)
    y = trial.workload.record(x)
    weighted = (0 * y).sum() if trial.lacks("strided") else 0 * y.sum()  # a sum sends back a view
    loss = weighted.real + torch.ones_like(y).real.mean() + y.shape[-1]
    gradient = trial.gradient(x, loss, torch.ones_like(loss))
    yield exactly_zero(trial, gradient, "of the loss times zero plus the frame count")


def _one_frame(trial: Trial) -> Findings:
    """With an upstream gradient on one frame of one row, nothing may flow beyond that frame's reach."""
    x, noise, _ = trial.short
    frame = noise.shape[-1] // 2
    g = np.zeros_like(noise)
    g[0, ..., frame] = noise[0, ..., frame]
    gradient = trial.run(x, g)["gradient"]
    if isinstance(trial.transform, Chain):
        inside = trial.transform.readers(trial.probe_shape(1)[1], slice(frame, frame + 1)) > 0
    else:
        # A reference's reach is measured. Rounding may spread further, as it does in a long FFT.
        beyond = trial.expected(x, g).rows[0]["gradient"] == 0
        inside = ~beyond | (np.abs(gradient[0]) <= trial.limits.derived[0] * np.abs(gradient[0]).max())
    peak = np.abs(gradient[0][..., inside]).max(initial=0)
    gradient[0][..., inside] = 0
    result = exactly_zero(trial, gradient, f"outside row 0, frame {frame}, for a cotangent on that frame alone")
    # Two real frames may share one complex FFT, and so each other's rounding. No more than one other frame does.
    if result.error and peak and np.count_nonzero(gradient) <= trial.transform.n_fft:
        limit = trial.limits.shared_rounding
        result = Check.measured(result.error / peak, limit, result.probe, result.detail, "gradient")
    yield result
