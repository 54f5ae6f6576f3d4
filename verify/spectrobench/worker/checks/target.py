"""Is a loss right for every kind of target, and is the gradient that flows to the target?"""

import numpy as np
from torch import Tensor

from spectrobench.results import Check
from spectrobench.transforms.transform import BY_TARGET
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.layouts import cropped
from spectrobench.worker.checks.refusals import refused
from spectrobench.worker.checks.trial import Answers, Trial
from spectrobench.worker.subjects.targets import Targets

CLOSE = 0.1  # the error of a prediction late in training: 20 dB below the target
QUIET = 1e-3


def target(trial: Trial) -> Answers:
    if not (targets := trial.probed.workload.subject.targets):
        return
    x, noise = (trial.noise(purpose, trial.probe_shape(2)) for purpose in ("prediction", "another target"))
    tone = np.sin(2 * np.pi * np.arange(x.shape[1]) / 16.1).astype(x.dtype)
    pairs = {
        "a silent target": (x, 0 * x),
        "a target with one silent row": (x, noise * (np.arange(len(x))[:, None] % 2).astype(x.dtype)),
        "a prediction close to the target": (x, x + CLOSE * noise),
        "a noisy tone on both sides": (tone + CLOSE * x, tone + CLOSE * noise),
    }
    if not trial.case.mode.smallest:
        pairs |= {"a quiet target": (x, QUIET * noise), "both quiet": (QUIET * x, QUIET * noise)}
    for label, (prediction, wanted) in pairs.items():
        with targets.given(wanted, trial.workload.tensor(wanted)):
            yield from trial.probe("target", label, prediction)
    for label, both in {"a prediction equal to the target": x, "silence on both sides": 0 * x}.items():
        with targets.given(both, trial.workload.tensor(both)):
            yield from _at_equality(trial, both, label)
    if not trial.lacks("strided"):
        with targets.given(noise, cropped(trial.workload.tensor(noise))):
            yield from trial.probe("target", "a cropped target", x)
    yield from _in_one_buffer(trial, targets, x, noise)
    if trial.case.supports("backward"):
        with targets.given(noise, leaf := trial.workload.tensor(noise).requires_grad_()):
            yield from _gradient_to_it(trial, x, leaf)


def _at_equality(trial: Trial, x: np.ndarray, label: str) -> Answers:
    """Most distances have a kink there. Any slope will do that rounding could have given."""
    g = trial.upstream_gradient(x.shape)
    expected, results = trial.expected(x, g), trial.run(x, g)
    if any(row["value"].any() for row in expected.rows):
        yield from trial.compare("target", results, expected, label)
    else:
        yield from (expected.within_rounding(name, found, f"{name} on {label}") for name, found in results.items())


def _in_one_buffer(trial: Trial, targets: Targets, x: np.ndarray, other: np.ndarray) -> Answers:
    """Keeping the target's features saves half of the work, and goes stale."""
    first = targets.array(x.shape)
    with targets.given(first, buffer := trial.workload.tensor(first)):
        trial.infer(x)
        trial.run(x, trial.upstream_gradient(x.shape))
    if not np.array_equal(buffer.detach().cpu().numpy(), first):
        yield Check("fail", probe="the target was changed by the call")
    buffer.data.copy_(trial.workload.tensor(other))
    with targets.given(other, buffer):
        yield from trial.probe("target", "a new target at the same address", x)


def _gradient_to_it(trial: Trial, x: np.ndarray, target: Tensor) -> Answers:
    workload, g, label = trial.workload, trial.upstream_gradient(x.shape), "a target that needs a gradient too"
    try:
        y = workload.record(prediction := workload.tensor(x))
        gradient, by_target = workload.gradients(y, [prediction, target], workload.tensor(g))
    except Exception as error:
        if stops_the_case(error):
            raise
        yield refused(label, error)
        return
    results = {"value": trial.output(y, x), "gradient": trial.like_input(gradient, prediction)}
    if by_target is not None and by_target.any():
        results[BY_TARGET] = trial.like_input(by_target, target)
    else:
        yield Check("unsupported", probe=BY_TARGET, detail="none flows")
    yield from trial.compare("target", results, trial.expected(x, g, by_target=True), label)
