"""Causes that only a stream can have: its chunks, its end, or a chain that needs the whole clip."""

from dataclasses import replace

import numpy as np

from spectrobench.diagnosis.relations import counted
from spectrobench.errors import Malformed
from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECK_OF_QUANTITY, CHECKS
from spectrobench.worker.causes.variations import in_the_other_layout
from spectrobench.worker.checks.boundary import failure_at_boundary
from spectrobench.worker.checks.chunked_clip import in_chunks_of
from spectrobench.worker.checks.feeding import Feeding, deliveries, stream_subject_of
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

VALUE_CHECK = CHECK_OF_QUANTITY["value"]


def right_when_fed_whole(task: Diagnose) -> Diagnosis | None:
    """Find that the timed chunks are to blame, and say what happens where one ends."""
    trial = _trial_of_a_wrong_stream(task)
    if not trial or trial.lacks("other_chunks"):
        return None
    whole = np.concatenate(deliveries(stream_subject_of(trial), Feeding(trial.x, (trial.case.samples,))), -1)
    if not _is_right(trial, whole):
        return None
    cause = f"it is right when it gets the clip in one chunk, but not in chunks of {trial.case.chunk:,} samples"
    boundary = failure_at_boundary(trial, trial.x, in_chunks_of(trial.case.chunk, trial.case.samples)).boundary
    if boundary and boundary.event != "early":  # `frames_too_early` says that
        cause += f". On {boundary.chunking}, {boundary.cause}"
    return Diagnosis(cause, (VALUE_CHECK,))


def lost_end(task: Diagnose) -> Diagnosis | None:
    """Find that all frames are right, but that the last ones never come."""
    trial = _trial_of_a_wrong_stream(task)
    if not trial:
        return None
    early, flushed = _early_and_flushed(trial)
    found = np.concatenate([early, flushed], -1)
    lost = trial.drawn(0).stacked("value").shape[-1] - found.shape[-1]
    if lost <= 0 or not _starts_right(trial, found):
        return None
    what = f"it lacks its last {_frames(trial, lost)}, and the rest is right" if found.size else "it returns nothing"
    if stream_subject_of(trial).open(1).can_flush:
        due = flushed.shape[-1] + lost
        cause = f"{what}: `flush()` returns {flushed.shape[-1]:,} of the {due:,} left when the clip ends"
    else:
        cause = f"{what}: it has no `flush()`. Add one that returns what is left when the clip ends"
    return Diagnosis(cause, (VALUE_CHECK,))


def wrong_end(task: Diagnose) -> Diagnosis | None:
    """Find that only what `flush` returns is wrong."""
    trial = _trial_of_a_wrong_stream(task)
    if not trial:
        return None
    early, flushed = _early_and_flushed(trial)
    if not (early.size and flushed.size and _starts_right(trial, early)):
        return None
    if _is_right(trial, np.concatenate([early, flushed], -1)):
        return None
    due = trial.drawn(0).stacked("value").shape[-1] - early.shape[-1]
    what = "wrong values" if due == flushed.shape[-1] else f"{flushed.shape[-1]:,} where {due:,} should be left"
    cause = f"all is right until `flush()`, which returns {what}. Look at how it pads the clip's end"
    return Diagnosis(cause, (VALUE_CHECK,))


def frames_too_early(task: Diagnose) -> Diagnosis | None:
    """Find that it gives frames before the clip ends, although its chain needs the whole clip for them."""
    reason = task.case.transform.why_no_stream
    failed = tuple(name for name in task.failed if CHECKS[name].fails_under_another_chain)
    if not (task.case.chunk and reason and failed):
        return None
    early, _ = _early_and_flushed(Trial(Workload(task.case)))
    if not early.size:
        return None
    advice = "Hold all frames until `flush()`, or leave that stage out of both the stream and the suite"
    return Diagnosis(f"{reason}, so no stream can give right frames early, as this one tries to. {advice}", failed)


def joined(first: Diagnosis | None, second: Diagnosis | None) -> Diagnosis:
    """Give both causes, where two were found."""
    if not (first and second):
        return first or second or Diagnosis()
    explains = tuple(dict.fromkeys(first.explains + second.explains))
    return replace(first, cause=f"{first.cause}. Also, {second.cause}", explains=explains)


def has_swapped_axes(case: Case) -> bool:
    """Tell whether a stream's frames can be read only in the other layout."""
    return not _can_be_read(case) and _can_be_read(in_the_other_layout(case))


def _can_be_read(case: Case) -> bool:
    try:
        _early_and_flushed(Trial(Workload(case)))
    except Malformed:
        return False
    return True


def _trial_of_a_wrong_stream(task: Diagnose) -> Trial | None:
    return Trial(Workload(task.case)) if task.case.chunk and VALUE_CHECK in task.failed else None


def _early_and_flushed(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """Feed the timed input. Return the frames that its chunks gave, and those that `flush` gave."""
    feeding = Feeding(trial.x, in_chunks_of(trial.case.chunk, trial.case.samples))
    *early, flushed = deliveries(stream_subject_of(trial), feeding)
    return np.concatenate(early, -1), flushed


def _starts_right(trial: Trial, found: np.ndarray) -> bool:
    rest = trial.drawn(0).stacked("value")[..., found.shape[-1] :]
    return _is_right(trial, np.concatenate([found, rest], -1))


def _is_right(trial: Trial, found: np.ndarray) -> bool:
    expected = trial.drawn(0)
    is_of_its_shape = found.shape == expected.stacked("value").shape
    return is_of_its_shape and bool(expected.compare(VALUE_CHECK, "value", found, "").passed)


def _frames(trial: Trial, count: int) -> str:
    return counted(count, "frame" if trial.transform.output.is_framed else "sample")
