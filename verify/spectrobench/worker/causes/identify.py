"""Finding how to call a front end, and the chain that it computes."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from spectrobench.diagnosis import fitting, probes, spelling
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.errors import Malformed, Unsupported, describe
from spectrobench.results.messages import Identity
from spectrobench.stages import Valid
from spectrobench.suite.case import Case
from spectrobench.worker.causes.black_box import as_array, box_of, called, declaring, lacking, passing
from spectrobench.worker.causes.diagnose import RANDOM
from spectrobench.worker.subjects.workload import Workload

SEARCH = 25.0  # seconds
ROWS = 3


def identify(case: Case) -> Identity:
    case = _with_its_gradient(_with_its_layout(_callable(case)))
    box = box_of(case, 4 * SEARCH)
    clip = probes.noise(case.samples)
    if not np.array_equal(box(clip), box(clip), equal_nan=True):
        raise Unsupported(RANDOM)
    with np.errstate(all="ignore"):
        recipe = fitting.from_nothing(box, case.sample_rate, SEARCH)
    forward, checks, ways = (
        lacking(case, "backward"),
        ["value", "levels", "lengths"],
        list(_unseen_ways(recipe, case.ragged)),
    )
    best = max(ways, key=lambda way: len(list(passing(forward, way, checks)))) if len(ways) > 1 else recipe
    if best["below_peak"].over == "batch":
        case, best = declaring(case, peak_over="batch"), best.set("below_peak", over="clip")
    return Identity(tuple(map(spelling.written, spelling.entries(best))), case)


def _callable(case: Case) -> Case:
    """With the first convention under which each row of a batch gives bands and frames. Or what the plainest raised."""
    Workload(case)
    errors = []
    either = False, True
    for arrays, one_clip, channel_axis, ragged in itertools.product(("torch", "numpy"), either, either, either):
        way = replace(called(case, arrays=arrays, one_clip=one_clip, channel_axis=channel_axis), ragged=ragged)
        try:
            return _selecting(way)
        except Exception as error:
            errors.append(error)
    shown = next((error for error in errors if isinstance(error, Malformed)), errors[0])
    raise Unsupported(f"no way to call it was found. With (batch, samples): {describe(shown)}") from shown


def _selecting(case: Case) -> Case:
    workload, rows = Workload(case), 1 if case.implementation.convention.one_clip else ROWS
    y = workload.forward(workload.tensor(case.signals.noise("calling", (rows, case.samples))))
    if isinstance(y, Mapping | tuple | list) and case.implementation.convention.select is None:
        return _selecting(called(case, select=next(iter(y)) if isinstance(y, Mapping) else 0))
    shape = as_array(y).shape
    if np.count_nonzero(np.array(shape) > 1) != 2 + (rows > 1) or (rows > 1 and shape[0] != rows):
        raise Malformed(f"{rows} clips give shape {shape}, which is not bands and frames for each")
    return case


def _with_its_layout(case: Case) -> Case:
    """Frames grow with the clip. Where nothing does, there are more of them than of bands."""
    box = box_of(case, SEARCH)
    short, long = (box(probes.noise(samples)).shape for samples in (case.samples, 2 * case.samples))
    is_swapped = long[1] > long[0] if short == long else long[1] > short[1]
    return called(case, layout="frames_bands") if is_swapped else case


def _with_its_gradient(case: Case) -> Case:
    workload = Workload(case)
    try:
        x = workload.tensor(case.signals.noise("calling", (1, case.samples)))
        y = workload.record(x)
        is_lost = workload.backward(x, y, y.detach()) is None
    except Exception:
        is_lost = True
    return lacking(case, "backward") if is_lost else case


def _unseen_ways(recipe: Recipe, ragged: bool) -> Iterator[Recipe]:
    """What the magnitudes of one whole clip cannot show. The plainest comes first."""
    hop = recipe.geometry.hop_length
    ways = [recipe]
    if "below_peak" in recipe:
        ways += [way.set("below_peak", over="batch") for way in ways]
    if "power" not in recipe and recipe.geometry.frame_length:
        ways += [way.set("fourier", align="left") for way in ways]
    if ragged:
        ways += [way.put("valid", Valid()) for way in ways]
        counts = (
            []
            if "valid_frames" in recipe
            else [hop, hop + sum(recipe.geometry.margins(recipe.geometry.center)) - recipe["frame"].length]
        )
        ways += [way.put("valid_frames", Valid(add, hop)) for way in ways for add in dict.fromkeys(counts)]
    return iter(ways)
