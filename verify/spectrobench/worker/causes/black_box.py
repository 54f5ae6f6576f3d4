"""An implementation as a function of one clip, and holding it to another chain than its case's."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from spectrobench.diagnosis.observations import OutOfTime
from spectrobench.diagnosis.probes import Box
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.errors import Malformed
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.transforms.chain import Chain
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

CORE = ("value", "gradient")


def without_network(case: Case) -> Case:
    return replace(case, definition=replace(case.definition, network=None))


def own_part(case: Case) -> Case:
    """Without whatever we put around the implementation."""
    added = case.definition.added if case.implementation.takes_log else ()
    return replace(case, definition=replace(case.definition, added=added, network=None))


def called(case: Case, **convention: Any) -> Case:
    return declaring(case, convention=replace(case.implementation.convention, **convention))


def declaring(case: Case, **keys: Any) -> Case:
    return replace(case, implementation=replace(case.implementation, **keys))


def lacking(case: Case, *features: str) -> Case:
    return declaring(case, unsupported=(*case.implementation.unsupported, *features))


def as_array(y: Any) -> np.ndarray:
    """Of any shape."""
    if not isinstance(y, torch.Tensor):
        raise Malformed(f"the output is a {type(y).__name__}, not a tensor")
    return y.detach().to("cpu", torch.complex128 if y.is_complex() else torch.float64, copy=True).resolve_conj().numpy()


def box_of(case: Case, seconds: float) -> Box:
    """After `seconds` it raises `OutOfTime`."""
    workload, deadline = Workload(case), time.monotonic() + seconds
    rows = 1 if case.supports("other_shapes") else case.batch
    if case.ragged:
        workload.subject.set_lengths((case.samples,) * case.batch)

    def box(clip: np.ndarray) -> np.ndarray:
        if time.monotonic() > deadline:
            raise OutOfTime
        y = as_array(workload.forward(workload.tensor(np.tile(clip, (rows, 1)).astype(case.dtype))))
        y = y[0] if y.ndim > 2 and len(y) == rows else y
        if (y := y.squeeze() if y.ndim > 2 else y).ndim != 2:
            raise Malformed(f"one clip gives shape {y.shape}, which is not bands and frames")
        return y.T

    return box


def passing(case: Case, recipe: Recipe, checks: Iterable[str]) -> Iterator[str]:
    """The checks that the implementation passes if this is its chain. It is built as its own case says."""
    added = () if case.implementation.takes_log else case.definition.added
    return passed_by(Trial(Workload(without_network(case), Chain.of([*recipe.stages, *added]))), checks)


def passed_by(trial: Trial, checks: Iterable[str]) -> Iterator[str]:
    return (name for name in checks if (check := ask(CHECKS[name], trial)) and check.passed)
