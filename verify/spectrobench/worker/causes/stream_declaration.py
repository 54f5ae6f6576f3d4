"""Finding that a stream is not declared one, or that what is declared a stream is none. Behaviour decides."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECK_OF_QUANTITY, CHECKS
from spectrobench.suite.modes import PLAIN
from spectrobench.worker.causes.variations import as_offline, as_stream, in_the_other_layout, own_part
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.blame import is_our_fault
from spectrobench.worker.checks.feeding import Feeding, deliveries, stream_subject_of
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

VALUE_CHECK = CHECK_OF_QUANTITY["value"]
ROUNDING = 1e-3  # two results that are closer than this, relative to their peak, count as the same
NOT_DECLARED = "it carries audio over from one call to the next, but is not declared a stream"
KEEPS_NOTHING = "it is declared a stream, but keeps nothing from one call to the next"
SAME_OBJECT = "the factory returns the same object each time"


def undeclared_stream(task: Diagnose) -> Diagnosis | None:
    """Advise `stream: true` for an object whose calls continue each other."""
    if not could_be_declared_a_stream(task.case):
        return None
    case = replace(own_part(task.case), mode=PLAIN)
    with unless_it_fails():
        if _repeats_itself(Trial(Workload(case))):
            return None
    for layout_case in (case, in_the_other_layout(case)):
        for chunk in _chunks_to_try(case):
            with unless_it_fails():
                trial = Trial(Workload(as_stream(layout_case, chunk)))
                if not behaves_as_a_stream(trial):
                    continue
                layout = layout_case.implementation.convention.layout
                keys = "`stream: true`" if layout_case is case else f"`stream: true` and `layout: {layout}`"
                cause = f"it is a stream: add {keys} to the implementation"
                if _has_right_values(trial):
                    cause += f". Its frames are then right, in chunks of {chunk:,} samples"
                return Diagnosis(cause, task.failed, finding=NOT_DECLARED)
    return None


def could_be_declared_a_stream(case: Case) -> bool:
    takes_audio_alone = not (case.transform.has_target or case.transform.input.is_framed or case.ragged)
    return not case.chunk and case.implementation.convention.key == "factory" and takes_audio_alone


def _repeats_itself(trial: Trial) -> bool:
    """Tell whether one input gives the same frames twice. It ends inside a hop, so a stream has samples left over."""
    rows, samples = trial.probe_shape(1)
    if trial.has("other_shapes"):
        samples += samples % trial.transform.hop == 0
    x = trial.noise_input("stream", (rows, samples))
    first = trial.infer(x)
    return np.array_equal(first, trial.infer(x), equal_nan=True)


def _chunks_to_try(case: Case) -> list[int]:
    """These are 100 ms, a chunk that ends inside a frame, and a hop, which some streams insist on."""
    return [max(1, case.sample_rate // 10), 2 * case.transform.shortest(2) + 1, case.transform.hop]


def behaves_as_a_stream(trial: Trial) -> bool:
    """Tell whether each call continues the audio of the one before, even if its frames are those of another chain.

    Dither gives two new objects different results. A wrong cache neither gives the right frames for the chunks, nor
    the frames that it gives for the whole clip.
    """
    feeding = _timed_feeding(trial)
    subject = stream_subject_of(trial)
    by_call = deliveries(subject, feeding)
    in_chunks = np.concatenate(by_call, -1)
    if not in_chunks.size or not _are_close(in_chunks, _joined(trial, feeding)) or _keeps_nothing(trial):
        return False
    if _has_right_values(trial):
        return True
    whole = _joined(trial, replace(feeding, sizes=(sum(feeding.sizes),)))
    if _are_close(in_chunks, whole):
        return True
    # A stream with a fault between its chunks still counts its frames as a stream does.
    counts_vary = len({frames.shape[-1] for frames in by_call[:-1]}) > 1
    stream = subject.open(1)
    return counts_vary and in_chunks.shape == whole.shape and (stream.can_flush or stream.can_reset)


def offline_function(task: Diagnose) -> Diagnosis | None:
    """Find that what is declared a stream treats each chunk as a clip of its own."""
    if not task.case.chunk:
        return None
    case = replace(own_part(task.case), mode=PLAIN)
    chunks = [case.chunk, 2 * case.transform.shortest(2) + 1] if case.supports("other_chunks") else [case.chunk]
    trials = []
    for chunk in chunks:
        with unless_it_fails():  # a chunk may be too short to pad
            trial = Trial(Workload(as_stream(case, chunk)))
            if not _keeps_nothing(trial):
                return None
            trials.append(trial)
    # Frames that do not overlap need nothing kept, in chunks of whole frames.
    if not any(trial.case.chunk % case.transform.hop or _miscounts_frames(trial) for trial in trials):
        return None
    cause = "it treats each chunk as a clip of its own. A stream must keep the samples that later frames need"
    with unless_it_fails():
        if _has_right_values(Trial(Workload(as_offline(case)))):
            cause += ". If it is meant for whole clips, on which its values are right, remove `stream: true`"
    return Diagnosis(cause, task.failed, finding=KEEPS_NOTHING)


def _miscounts_frames(trial: Trial) -> bool:
    feeding = _timed_feeding(trial)
    return _joined(trial, feeding).shape != trial.transform.output_shape(feeding.x.shape)


def shared_object(task: Diagnose) -> Diagnosis | None:
    if not task.case.chunk:
        return None
    subject = Workload(as_offline(task.case)).subject
    if subject.call_factory() is not subject.call_factory():
        return None
    if VALUE_CHECK in task.failed and not _remembers_the_last_clip(Trial(Workload(task.case))):
        return None  # the factory resets it, so a wrong value has another cause
    cause = "all its streams share one state. The factory must make a new stream at each call"
    return Diagnosis(cause, task.failed, finding=SAME_OBJECT)


def _remembers_the_last_clip(trial: Trial) -> bool:
    feeding = _timed_feeding(trial)
    _joined(trial, replace(feeding, x=-2 * feeding.x))
    return not _are_close(_joined(trial, feeding), _joined(trial, feeding))


def _keeps_nothing(trial: Trial) -> bool:
    """Tell whether there are frames, and each call gives those that a new object would give for that chunk alone."""
    feeding = _timed_feeding(trial)
    subject = stream_subject_of(trial)
    *by_call, flushed = deliveries(subject, feeding)
    if flushed.size or not any(frames.size for frames in by_call):
        return False
    chunks = np.split(feeding.x, np.cumsum(feeding.sizes)[:-1], -1)
    # In reverse order, since a factory may return the same stream each time.
    alone = (deliveries(subject, Feeding(chunk, (chunk.shape[-1],)))[0] for chunk in reversed(chunks))
    return all(map(_are_close, reversed(by_call), alone))


def _timed_feeding(trial: Trial) -> Feeding:
    """Make a short clip of several whole chunks."""
    chunk = trial.case.chunk
    count = max(3, -(-trial.transform.shortest(8) // chunk))
    rows = 1 if trial.subject.convention.one_clip else trial.probe_shape(2)[0]
    return Feeding(trial.noise_input("stream", (rows, count * chunk)), (chunk,) * count)


def _joined(trial: Trial, feeding: Feeding) -> np.ndarray:
    return np.concatenate(deliveries(stream_subject_of(trial), feeding), -1)


def _are_close(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=ROUNDING * np.abs(a).max(initial=0), equal_nan=True)


def _has_right_values(trial: Trial) -> bool:
    answer = ask(CHECKS[VALUE_CHECK], trial)
    return bool(answer and answer.passed)


@contextlib.contextmanager
def unless_it_fails() -> Iterator[None]:
    """Leave the block if the implementation cannot be called in this way."""
    try:
        yield
    except Exception as error:
        if is_our_fault(error):
            raise
