"""The two searches: near a chain that was expected, and from nothing."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from spectrobench.diagnosis.geometry import Geometry
from spectrobench.diagnosis.moves.energy import with_any_energy, with_width
from spectrobench.diagnosis.moves.shape import bank, bank_rate
from spectrobench.diagnosis.observations import Observations, View
from spectrobench.diagnosis.probes import Box, noise
from spectrobench.diagnosis.recipe import GEOMETRY, Recipe
from spectrobench.diagnosis.search import Search
from spectrobench.diagnosis.survey import Survey, survey
from spectrobench.errors import Unsupported
from spectrobench.stages import Dct, Fourier, Log, Mel, Pad, Power

USUAL_FLOOR = 1e-10
SHORT, LONGER = 16_000, 64_000  # samples. The second is a multiple of the usual hops


def _lengths(window: int, hop: int) -> tuple[int, int]:
    """Of the texture, and of the clips at each level. Neither ends with a frame."""
    return max(40 * hop, 10 * window) + hop // 3, max(8 * hop, 2 * window) + hop // 3


def near(box: Box, expected: Recipe, seconds: float, samples: int | None = None) -> Search:
    """`samples` is the only length that the box takes, if it has one."""
    now, end = expected.geometry, time.process_time() + seconds
    lengths = (samples, samples) if samples else _lengths(now.frame.length, now.hop_length)
    seen = Observations(box, *lengths, seconds)
    start, rates, measured = _of_that_kind(expected, seen), partial(bank_rate, expected), None
    if abs(seen.frames - expected.chain.frames(lengths[0])) <= 1 + now.frame.length // now.hop_length:
        search = Search(seen, expected, [rates]).run([start, *with_any_energy(start)])
        if search.reached:
            return search
    with contextlib.suppress(Unsupported):
        measured = survey(box) if not samples and time.process_time() < end else None
    if not measured:
        return Search(seen, expected)
    seen = Observations(box, *_lengths(measured.extent, measured.hop), end - time.process_time())
    starts = [start, *(measured.applied(start, geometry) for geometry in measured.geometries(start))]
    return Search(seen, expected, [measured.framings, rates]).run(starts)


def _of_that_kind(recipe: Recipe, seen: Observations) -> Recipe:
    """With as many bands as were seen, and with a spectrum, a power or a logarithm as they are."""
    if seen.is_complex:
        recipe = recipe.put("power", None)
    elif "power" not in recipe:
        recipe = recipe.set("power")
    if seen.is_linear:
        recipe = recipe.put("log", None).put("below_peak", None).put("affine", None)
    elif "log" not in recipe:
        recipe = recipe.set("log", floor=USUAL_FLOOR)
    if not seen.ignores_level:
        recipe = recipe.put("normalize", None)
    if "dct" in recipe or "mel" in recipe:
        return with_width(recipe, seen.bands)
    now = recipe.geometry
    if seen.bands in (now.n_fft, now.n_fft // 2 + 1):
        return recipe.set("fourier", onesided=seen.bands < now.n_fft)
    n_fft = 2 * (seen.bands - 1)
    return recipe.set(GEOMETRY, n_fft=n_fft, win_length=min(now.win_length, n_fft), frame_length=None)


def from_nothing(box: Box, rate: int, seconds: float) -> Recipe:
    """The nearest. Raises `Unsupported` if it has no frames."""
    frames, more = (len(box(noise(samples))) for samples in (SHORT, SHORT + LONGER))
    return _with_frames_that_grow(box, rate, seconds) if more > frames else _of_fixed_length(box, rate, seconds, frames)


def _of_fixed_length(box: Box, rate: int, seconds: float, frames: int) -> Recipe:
    """It pads each clip, as Whisper does to 30 s. The frames that lie well inside a clip do not know that."""
    results = (box(noise(samples)) for samples in (SHORT, SHORT + LONGER))
    heard, more = (np.flatnonzero((y != y[-1]).any(axis=1)).max(initial=0) for y in results)
    if not heard < more < frames - 2:
        raise Unsupported("its result does not grow with the clip")
    hop = round(LONGER / (more - heard))
    recipe = _with_frames_that_grow(lambda x: box(x)[: len(x) // hop - 3], rate, seconds)
    left = recipe.geometry.margins(recipe.geometry.center)[0]
    recipe = recipe.set("clip", to=frames * hop).put("cut", None).set(GEOMETRY, center=(left, left))
    lost = recipe.geometry.frames(frames * hop) - frames
    return recipe.put("cut", Pad(right=-lost) if lost else None)


def _with_frames_that_grow(box: Box, rate: int, seconds: float) -> Recipe:
    measured = survey(box)
    lengths = _lengths(measured.extent, measured.hop)
    seen = Observations(box, *lengths, seconds)
    found: list[Search] = []
    for origin, starts in _guesses(seen, measured, rate):
        found.append(Search(seen, origin, [measured.framings]).run(starts))
        if found[-1].reached:
            break
    if not found:
        raise Unsupported("no frames that a chain can have lie as its own do")
    return min(found, key=lambda search: search.nearness).best


def _guesses(seen: Observations, measured: Survey, rate: int) -> Iterator[tuple[Recipe, list[Recipe]]]:
    """Bins, bands or cepstra: the likeliest first, each with the ways in which it may start."""
    rounded_up = 2 ** (measured.extent - 2).bit_length()
    plain = Recipe().put("fourier", Fourier()).put("power", None if seen.is_complex else Power())
    plain = plain.put("log", None if seen.is_linear else Log())
    banded = plain.put("mel", Mel(rate, seen.bands, f_max=rate / 2))
    kinds = [(plain, 2 * seen.bands - 2), (plain, 2 * seen.bands - 1), (banded, rounded_up)]
    kinds.append((plain.set("fourier", onesided=False), seen.bands))
    if not seen.is_linear:
        kinds.append((banded.put("dct", Dct(seen.bands)).set("mel", n_mels=max(40, seen.bands)), rounded_up))
    guesses = []
    for recipe, n_fft in kinds:
        origin = recipe.framed(Geometry(n_fft, n_fft, measured.hop))
        start = origin.set("log", floor=USUAL_FLOOR) if "log" in origin else origin
        framed = [measured.applied(start, geometry) for geometry in measured.geometries(origin)]
        if framed:
            best = min(framed, key=lambda each: seen.misfit(each, View.SHAPE))
            guesses.append((origin, [*framed, *bank(best)]))
    return iter(sorted(guesses, key=lambda guess: min(seen.misfit(each, View.SHAPE) for each in guess[1])))
