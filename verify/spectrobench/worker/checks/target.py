"""Is a loss right for every kind of target, and is the gradient that flows to the target right?"""

import numpy as np

from spectrobench.results import Check
from spectrobench.transforms.transform import BY_TARGET
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.layout import cropped
from spectrobench.worker.checks.probes import Findings, named_probe, refused
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.subject import Targets

CLOSE = 0.1  # the error of a prediction late in training: 20 dB below the target
QUIET = 1e-3
SAME_ADDRESS = "a new target at the same address"
NEEDS_GRADIENT = "a target that needs a gradient too"


def target(trial: Trial) -> Findings:
    targets = trial.subject.targets
    if not targets:
        return
    tensor = trial.workload.tensor
    x = trial.noise_input("prediction", trial.probe_shape(2))
    noise = trial.noise_input("another target", x.shape)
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
        with targets.given(wanted, tensor(wanted)):
            yield from trial.probe("target", label, prediction)
    for label, both in {"a prediction equal to the target": x, "silence on both sides": 0 * x}.items():
        with targets.given(both, tensor(both)):
            yield from named_probe(label, _at_equality(trial, both, label))
    if trial.has("strided"):
        with targets.given(noise, cropped(tensor(noise))):
            yield from trial.probe("target", "a cropped target", x)
    yield from named_probe(SAME_ADDRESS, _in_one_buffer(trial, targets, x, noise))
    if trial.has("backward"):
        yield from named_probe(NEEDS_GRADIENT, _gradient_to_the_target(trial, targets, x, noise))


def _at_equality(trial: Trial, x: np.ndarray, label: str) -> Findings:
    """Most distances have a kink where both sides are equal. Any slope that rounding could have given will do."""
    g = trial.upstream_gradient(x.shape)
    expected = trial.expected(x, g)
    results = trial.run(x, g)
    if any(row["value"].any() for row in expected.rows):
        yield from trial.compare("target", results, expected, label)
    else:
        for quantity, found in results.items():
            yield expected.within_rounding(quantity, found, f"{quantity} on {label}")


def _in_one_buffer(trial: Trial, targets: Targets, x: np.ndarray, other: np.ndarray) -> Findings:
    """Write a new target into the old one's tensor. A loss that keeps the target's features is then stale."""
    first = targets.array(x.shape)
    buffer = trial.workload.tensor(first)
    with targets.given(first, buffer):
        trial.infer(x)
        trial.run(x, trial.upstream_gradient(x.shape))
    if not np.array_equal(buffer.detach().cpu().numpy(), first):
        yield Check("fail", probe="the target was changed by the call", kind="side_effect", quantity="target")
    buffer.data.copy_(trial.workload.tensor(other))
    with targets.given(other, buffer):
        yield from trial.probe("target", SAME_ADDRESS, x)


def _gradient_to_the_target(trial: Trial, targets: Targets, x: np.ndarray, wanted: np.ndarray) -> Findings:
    """The loss may refuse, or let no gradient flow to the target. If one flows, it must be the whole one."""
    workload = trial.workload
    g = trial.upstream_gradient(x.shape)
    prediction = workload.tensor(x)
    leaf = workload.tensor(wanted).requires_grad_()
    with targets.given(wanted, leaf):
        try:
            y = workload.record(prediction)
            gradient, by_target = workload.gradients(y, [prediction, leaf], workload.tensor(g))
        except Exception as error:
            if stops_the_case(error):
                raise
            yield refused(NEEDS_GRADIENT, error)
            return
        results = {"value": workload.read_output(y, x), "gradient": workload.read_gradient(gradient, prediction)}
        if by_target is not None and by_target.any():
            results[BY_TARGET] = workload.read_gradient(by_target, leaf)
        else:
            yield Check("unsupported", probe=BY_TARGET, detail="none flows", kind="not_run", quantity=BY_TARGET)
        yield from trial.compare("target", results, trial.expected(x, g, by_target=True), NEEDS_GRADIENT)
