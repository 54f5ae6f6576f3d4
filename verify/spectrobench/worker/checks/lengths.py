"""Is each row of a ragged batch right, whatever lies in the padding?"""

import itertools

import numpy as np
import torch

from spectrobench.results import Check
from spectrobench.transforms.signals import is_padding
from spectrobench.worker.checks.trial import Answers, Trial

LOUD = 100  # times the audio. It is finite, so that a mask may be a product


def lengths(trial: Trial) -> Answers:
    if not trial.case.ragged:
        return
    subject, noise = trial.workload.subject, trial.signals.noise("lengths", trial.x.shape)
    timed, awkward = subject.lengths, _awkward(trial)
    trial.infer(trial.x)
    yield from _returned(trial, "the timed batch")
    padding = is_padding(awkward, trial.case.samples)
    subject.set_lengths(awkward)
    try:
        yield from trial.probe("lengths", "other lengths", np.where(padding, 0, noise))
        yield from _returned(trial, "other lengths")
        yield from trial.probe("lengths", "loud noise in the padding", np.where(padding, LOUD * noise, noise))
    finally:
        subject.set_lengths(timed)
    if not trial.lacks("other_shapes"):
        yield from trial.probe("lengths", "row 0 alone, without padding", noise[:1, : awkward[0]])


def _awkward(trial: Trial) -> tuple[int, ...]:
    """At, before and after a multiple of the hop, where ways of counting frames part, and a short one."""
    (chain,), (rows, samples) = trial.transform.chains, trial.x.shape
    multiple = 2 * samples // 3 // chain.hop * chain.hop
    wanted = itertools.cycle([multiple, multiple - 1, chain.shortest(8), multiple + 1, samples])
    return tuple(min(samples, max(chain.shortest(), length)) for length in itertools.islice(wanted, rows))


def _returned(trial: Trial, label: str) -> Answers:
    subject, (chain,) = trial.workload.subject, trial.transform.chains
    if subject.given_lengths.tolist() != list(subject.lengths):
        yield Check("fail", probe=f"the lengths were changed by the call, on {label}")
    if subject.returned_lengths:
        found = [length for part in subject.returned_lengths for length in torch.as_tensor(part).flatten().tolist()]
        expected = [chain.valid_frames(length, trial.case.samples) for length in subject.lengths]
        detail = f"it gives {found[:8]} for {list(subject.lengths[:8])} samples, where {expected[:8]} is right"
        if found != expected:
            yield Check("fail", probe=f"wrong returned lengths on {label}", detail=detail)
