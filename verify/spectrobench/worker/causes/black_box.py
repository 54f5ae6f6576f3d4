"""An implementation as a black box: calling it on one clip, and holding it to another chain."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from spectrobench.diagnosis.observations import OutOfTime
from spectrobench.diagnosis.raw_output import measure_raw_shape
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.errors import Malformed
from spectrobench.results.messages import Diagnose
from spectrobench.suite import command
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECK_OF_QUANTITY, CHECKS
from spectrobench.transforms.chain import Chain
from spectrobench.worker.causes.variations import own_part, without_network
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.command_subject import CommandSubject
from spectrobench.worker.subjects.workload import Workload

CALL_SECONDS = 4.0  # allowed besides a search for a cause, for an implementation that is slow to answer
VALUE_CHECK = CHECK_OF_QUANTITY["value"]
GRADIENT_CHECK = CHECK_OF_QUANTITY["gradient"]
FLOOR_CHECKS = [check.name for check in CHECKS.values() if check.shows_floors]
MASKING_CHECKS = [check.name for check in CHECKS.values() if check.shows_masking]
RANDOM = "the result is random. If it dithers, turn that off: dither has no oracle"


def output_of(workload: Workload, x: np.ndarray) -> np.ndarray:
    """Call the implementation, and return its output in double precision, whatever its shape is."""
    return _as_array(workload.forward(workload.tensor(x)))


def _as_array(y: Any) -> np.ndarray:
    if not isinstance(y, torch.Tensor):
        raise Malformed(f"the output is a {type(y).__name__}, not a tensor")
    return y.detach().to("cpu", torch.complex128 if y.is_complex() else torch.float64, copy=True).resolve_conj().numpy()


class CaseBox:
    """A case as a function from one clip to (frames, bands). After `seconds`, calling it raises `OutOfTime`."""

    def __init__(self, case: Case, seconds: float, transform: Chain | None = None) -> None:
        self._case = case
        self._workload = Workload(case, transform)
        subject = self._workload.subject
        self.only_length = case.samples if subject.lacks("other_shapes") else None  # if it takes no other
        self.takes_one_clip = bool(subject.convention.one_clip)
        self._rows = case.batch if self.only_length and not self.takes_one_clip else 1
        if case.ragged:
            subject.set_lengths((case.samples,) * case.batch)
        self._raw_shape = None
        self._clock = time.monotonic
        if isinstance(subject, CommandSubject):
            self._clock = time.process_time  # each start has a time limit of its own, and there are not many
            if "output.raw" in command.placeholders(case.implementation.source):
                self._raw_shape = measure_raw_shape(self._as_written, self.only_length)
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        """Let it be called for this long from now."""
        self._deadline = self._clock() + seconds

    def __call__(self, clip: np.ndarray) -> np.ndarray:
        if self._clock() > self._deadline:
            raise OutOfTime
        if self._raw_shape:
            y = self._raw_shape.given_to(self._as_written(clip))
            return y if self._case.implementation.convention.layout == "frames_bands" else y.T
        y = output_of(self._workload, np.tile(clip, (self._rows, 1)).astype(self._case.dtype))
        if y.ndim > 2 and len(y) == self._rows:
            y = y[0]
        if y.ndim > 2:
            y = y.squeeze()
        if y.ndim != 2:
            raise Malformed(f"one clip gives shape {y.shape}, which is not bands and frames")
        return y.T

    def _as_written(self, clip: np.ndarray) -> np.ndarray:
        """Run a command, whose subject would give a raw output the shape that the suite expects."""
        subject = self._workload.subject
        assert isinstance(subject, CommandSubject)
        return subject.as_written(clip).astype(float)


def own_trial(case: Case) -> Trial:
    return Trial(Workload(own_part(case)))


def failed_by_the_chain(task: Diagnose) -> list[str]:
    """List the failed checks that another transform might pass."""
    return [name for name in task.failed if CHECKS[name].fails_under_another_chain]


def trial_against(case: Case, recipe: Recipe) -> Trial:
    """Build the implementation as its own case says, but take the recipe for what it should compute."""
    added = () if case.implementation.takes_log else case.definition.added
    return Trial(Workload(without_network(case), Chain.of([*recipe.stages, *added])))


def passed_checks(trial: Trial, names: Iterable[str]) -> list[str]:
    answers = {name: ask(CHECKS[name], trial) for name in names}
    return [name for name, answer in answers.items() if answer and answer.passed]


def passes_all(trial: Trial, names: Iterable[str]) -> bool:
    """Ask the checks only until one does not pass."""
    return all(passed_checks(trial, [name]) for name in names)
