"""An implementation as a black box: calling it on one clip, holding it to another chain, and identifying its chain."""

import inspect
import itertools
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from spectrobench.diagnosis import chain_search
from spectrobench.diagnosis.observations import Box, OutOfTime, noise
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.diagnosis.suite_text import written_front_end
from spectrobench.errors import Malformed, Unsupported, describe
from spectrobench.results.messages import Identity
from spectrobench.stages import Valid
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.transforms.chain import Chain
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.workload import Workload

# For "value" and "gradient", the check that compares that result of the timed call.
CHECK_OF_QUANTITY = {check.timed_quantity: check.name for check in CHECKS.values() if check.timed_quantity}
RANDOM = "the result is random. If it dithers, turn that off: dither has no oracle"
IDENTIFY_SECONDS = 25.0
TRIED_ROWS = 3  # of the batch with which a way of calling is tried


# Variations of a case


def without_network(case: Case) -> Case:
    return replace(case, definition=replace(case.definition, network=None))


def own_part(case: Case) -> Case:
    """Leave out the stages and the network that spectrobench puts after the implementation."""
    added = case.definition.added if case.implementation.takes_log else ()
    return replace(case, definition=replace(case.definition, added=added, network=None))


def called_with(case: Case, **keys: Any) -> Case:
    """Change how the implementation is called, such as its `layout`."""
    return _declaring(case, convention=replace(case.implementation.convention, **keys))


def without_backward(case: Case) -> Case:
    return _declaring(case, unsupported=(*case.implementation.unsupported, "backward"))


def _declaring(case: Case, **keys: Any) -> Case:
    return replace(case, implementation=replace(case.implementation, **keys))


# Calling and checking


def output_of(workload: Workload, x: np.ndarray) -> np.ndarray:
    """Call the implementation, and return its output in double precision, whatever its shape is."""
    return _as_array(workload.forward(workload.tensor(x)))


def _as_array(y: Any) -> np.ndarray:
    if not isinstance(y, torch.Tensor):
        raise Malformed(f"the output is a {type(y).__name__}, not a tensor")
    return y.detach().to("cpu", torch.complex128 if y.is_complex() else torch.float64, copy=True).resolve_conj().numpy()


def box_of(case: Case, seconds: float) -> Box:
    """Make a function from one clip to (frames, bands). After `seconds`, calling it raises `OutOfTime`."""
    workload = Workload(case)
    deadline = time.monotonic() + seconds
    rows = 1 if case.supports("other_shapes") else case.batch
    if case.ragged:
        workload.subject.set_lengths((case.samples,) * case.batch)

    def box(clip: np.ndarray) -> np.ndarray:
        if time.monotonic() > deadline:
            raise OutOfTime
        y = output_of(workload, np.tile(clip, (rows, 1)).astype(case.dtype))
        if y.ndim > 2 and len(y) == rows:
            y = y[0]
        if y.ndim > 2:
            y = y.squeeze()
        if y.ndim != 2:
            raise Malformed(f"one clip gives shape {y.shape}, which is not bands and frames")
        return y.T

    return box


def trial_against(case: Case, recipe: Recipe) -> Trial:
    """Build the implementation as its own case says, but take the recipe for what it should compute."""
    added = () if case.implementation.takes_log else case.definition.added
    return Trial(Workload(without_network(case), Chain.of([*recipe.stages, *added])))


def passed_checks(trial: Trial, names: Iterable[str]) -> list[str]:
    answers = {name: ask(CHECKS[name], trial) for name in names}
    return [name for name, answer in answers.items() if answer and answer.passed]


# Identifying


def identify(case: Case) -> Identity:
    """Find how to call a front end, and the chain that it computes."""
    case = _with_a_way_to_call(case)
    case = _with_its_layout(case)
    if not _has_a_gradient(case):
        case = without_backward(case)
    box = box_of(case, 4 * IDENTIFY_SECONDS)
    clip = noise(case.samples)
    if not np.array_equal(box(clip), box(clip), equal_nan=True):
        raise Unsupported(RANDOM)
    with np.errstate(all="ignore"):
        recipe = chain_search.from_nothing(box, case.sample_rate, IDENTIFY_SECONDS)

    lookalikes = _lookalikes(recipe, case.ragged)
    if len(lookalikes) > 1:
        forward = without_backward(case)
        checks = [CHECK_OF_QUANTITY["value"]]
        checks += [check.name for check in CHECKS.values() if check.shows_floors or check.shows_masking]
        recipe = max(lookalikes, key=lambda each: len(passed_checks(trial_against(forward, each), checks)))
    if recipe["below_peak"].over == "batch":  # a suite declares this on the implementation
        case = _declaring(case, peak_over="batch")
        recipe = recipe.with_keys("below_peak", over="clip")
    return Identity(written_front_end(recipe), case)


def _with_a_way_to_call(case: Case) -> Case:
    """Find the plainest way of calling under which each row of a batch gives bands and frames."""
    _require_a_build(case)
    errors = []
    flags = (False, True)
    for arrays, one_clip, channel_axis, ragged in itertools.product(("torch", "numpy"), flags, flags, flags):
        candidate = called_with(case, arrays=arrays, one_clip=one_clip, channel_axis=channel_axis)
        try:
            return _with_its_output_selected(replace(candidate, ragged=ragged))
        except Exception as error:
            errors.append(error)
    shown = next((error for error in errors if isinstance(error, Malformed)), errors[0])
    raise Unsupported(f"no way to call it was found. With (batch, samples): {describe(shown)}") from shown


def _require_a_build(case: Case) -> None:
    """Raise what building the implementation raises, with advice if the factory lacks an argument."""
    try:
        Workload(case)
    except TypeError as error:
        if case.implementation.convention.is_function or not _lacks_an_argument(case):
            raise
        advice = "Give its arguments with --keyword, or add --function if it takes the audio itself"
        raise Unsupported(f"{describe(error)}. {advice}") from error


def _lacks_an_argument(case: Case) -> bool:
    given = factory.keywords_for(case, torch.device(case.device))
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    parameters = factory.parameters_of(factory.find(case.implementation.source)).values()
    return any(
        each.default is each.empty and each.kind not in variadic and each.name not in given for each in parameters
    )


def _with_its_output_selected(case: Case) -> Case:
    """Select the first of several outputs. Raise if the call fails, or does not give bands and frames."""
    workload = Workload(case)
    rows = 1 if case.implementation.convention.one_clip else TRIED_ROWS
    y = workload.forward(workload.tensor(case.signals.noise("calling", (rows, case.samples))))
    if isinstance(y, Mapping | tuple | list) and case.implementation.convention.select is None:
        first = next(iter(y)) if isinstance(y, Mapping) else 0
        return _with_its_output_selected(called_with(case, select=first))
    shape = _as_array(y).shape
    long_axes = sum(size > 1 for size in shape)
    is_right = long_axes == 2 if rows == 1 else (long_axes == 3 and shape[0] == rows)
    if not is_right:
        raise Malformed(f"{rows} clips give shape {shape}, which is not bands and frames for each")
    return case


def _with_its_layout(case: Case) -> Case:
    """Take the axis that grows with the clip for the frames. If neither does, take the longer one."""
    box = box_of(case, IDENTIFY_SECONDS)
    short = box(noise(case.samples)).shape
    long = box(noise(2 * case.samples)).shape
    is_swapped = long[1] > long[0] if short == long else long[1] > short[1]
    return called_with(case, layout="frames_bands") if is_swapped else case


def _has_a_gradient(case: Case) -> bool:
    workload = Workload(case)
    try:
        x = workload.tensor(case.signals.noise("calling", (1, case.samples)))
        y = workload.record(x)
        return workload.backward(x, y, y.detach()) is not None
    except Exception:
        return False


def _lookalikes(recipe: Recipe, ragged: bool) -> list[Recipe]:
    """List the recipe, and then those that give the same magnitudes for one whole clip."""
    framing = recipe.framing
    recipes = [recipe]
    if "below_peak" in recipe:
        recipes += [each.with_keys("below_peak", over="batch") for each in recipes]
    if "power" not in recipe and framing.frame_length:
        recipes += [each.with_keys("fourier", align="left") for each in recipes]
    if ragged:
        recipes += [each.with_stage("valid", Valid()) for each in recipes]
    if ragged and "valid_frames" not in recipe:
        hop = framing.hop_length
        masks = dict.fromkeys([Valid(hop, hop), Valid(hop + sum(framing.margins) - framing.frame.length, hop)])
        recipes += [each.with_stage("valid_frames", mask) for each in recipes for mask in masks]
    return recipes
