"""Is each row of a ragged batch right, whatever lies in the padding?"""

import itertools

import numpy as np
import torch

from spectrobench.results import Check
from spectrobench.transforms.signals import is_padding
from spectrobench.worker.checks.probes import Findings, named, named_probe
from spectrobench.worker.checks.trial import Trial

LOUD = 100  # how many times louder than the audio the padding is made. It is finite, so that a mask may be a product


def lengths(trial: Trial) -> Findings:
    if not trial.case.ragged:
        return
    subject = trial.subject
    yield from named_probe("the timed batch", _on_the_timed_batch(trial))
    noise = trial.signals.noise("lengths", trial.x.shape)
    timed = subject.lengths
    awkward = _awkward_lengths(trial)
    padding = is_padding(awkward, trial.case.samples)
    subject.set_lengths(awkward)
    try:
        yield from trial.probe("lengths", "other lengths", np.where(padding, 0, noise))
        yield from _lengths_after_the_call(trial, "other lengths")
        yield from trial.probe("lengths", "loud noise in the padding", np.where(padding, LOUD * noise, noise))
    finally:
        subject.set_lengths(timed)
    if trial.has("other_shapes"):
        yield from trial.probe("lengths", "row 0 alone, without padding", noise[:1, : awkward[0]])


def _on_the_timed_batch(trial: Trial) -> Findings:
    trial.infer(trial.x)
    yield from _lengths_after_the_call(trial, "the timed batch")


def _awkward_lengths(trial: Trial) -> tuple[int, ...]:
    """Return a short length, and those around a multiple of the hop, where ways of counting frames disagree."""
    (chain,) = trial.transform.chains
    rows, samples = trial.x.shape
    multiple = 2 * samples // 3 // chain.hop * chain.hop
    wanted = itertools.cycle([multiple, multiple - 1, chain.shortest(8), multiple + 1, samples])
    return tuple(min(samples, max(chain.shortest(), length)) for length in itertools.islice(wanted, rows))


def _lengths_after_the_call(trial: Trial, label: str) -> Findings:
    """The call must leave the lengths that it was given alone. Any that it returns must count each row's frames."""
    subject = trial.subject
    (chain,) = trial.transform.chains
    if subject.given_lengths.tolist() != list(subject.lengths):
        probe = f"the lengths were changed by the call, on {label}"
        yield named(label, Check("fail", probe=probe, kind="side_effect", quantity="given lengths"))
    if subject.returned_lengths:
        found = [length for part in subject.returned_lengths for length in torch.as_tensor(part).flatten().tolist()]
        expected = [chain.valid_frames(length, trial.case.samples) for length in subject.lengths]
        if found != expected:
            probe = f"wrong returned lengths on {label}"
            detail = f"it gives {found[:8]} for {list(subject.lengths[:8])} samples, where {expected[:8]} is right"
            yield named(label, Check("fail", probe=probe, detail=detail, quantity="returned lengths"))
