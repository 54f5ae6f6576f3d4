"""The steps that vary the padding, the window and the filters."""

from collections.abc import Iterator
from dataclasses import replace

from spectrobench.diagnosis.conventions import CONVENTIONS, PLAIN_WINDOW, variants
from spectrobench.diagnosis.number_fitting import Number
from spectrobench.diagnosis.recipe import FRAMING, Recipe
from spectrobench.diagnosis.search_steps.candidates import BAND_EDGES, PEAK_RANGE, Candidates, ToFit, in_use, varied
from spectrobench.stages import Pad, Valid

PREEMPHASES: tuple[Number, ...] = (("preemphasis", "coefficient"), ("frame_preemphasis", "coefficient"))


def centrings(recipe: Recipe) -> Candidates:
    """Besides the usual centrings, code that pads by the right amount may put it all at one end."""
    yield from variants(recipe, "centring", "dropped frame")
    total = sum(replace(recipe.framing, center=True).margins)
    for center in ((0, total), (total, 0)):
        yield from variants(recipe.with_keys(FRAMING, center=center), "padding", "dropped frame")


def frame_masks(recipe: Recipe) -> list[Recipe]:
    """Keep one frame for each whole hop of the clip, or one more, or the frames that the clip alone would give."""
    if "valid_frames" in recipe:
        return []
    framing = recipe.framing
    hop = framing.hop_length
    additions = dict.fromkeys([hop, hop + sum(framing.margins) - framing.frame.length, 0])
    return [recipe.with_stage("valid_frames", Valid(add, hop)) for add in additions]


def windows(recipe: Recipe) -> list[Recipe]:
    return variants(recipe, "window", "periodic window") + variants(recipe, "window that torch lacks")


def window_length(recipe: Recipe) -> Candidates:
    framing = recipe.framing
    nearby = [framing.win_length + sign * 2**power for sign in (1, -1) for power in range(9)]
    for length in dict.fromkeys([framing.n_fft, framing.n_fft // 2, 400, *nearby]):
        frame_follows = framing.frame_length == framing.win_length and length < framing.n_fft
        if length > 1:
            yield recipe.with_keys(FRAMING, win_length=length, frame_length=length if frame_follows else None)


def unusual_exponent_or_window(recipe: Recipe) -> Candidates:
    if "power" in recipe and "mel" in recipe:
        yield ToFit([recipe], (("power", "exponent"),))
    for plain in variants(recipe.with_keys("window", **PLAIN_WINDOW), "periodic window"):
        kaiser = plain.with_keys("window", name="kaiser")
        yield ToFit(varied(kaiser, "window", "beta", (4.0, 8.0, 12.0)), (("window", "beta"),))
        yield ToFit([plain.with_keys("window", name="hann")], (("window", "exponent"),))


def _coefficient(recipe: Recipe) -> float:
    return float(recipe["preemphasis" if "preemphasis" in recipe else "frame_preemphasis"].coefficient)


def with_preemphasis_of_the_clip(recipe: Recipe) -> Recipe:
    unfiltered = recipe.without("padded_preemphasis", "frame_preemphasis")
    return unfiltered.with_keys("preemphasis", coefficient=_coefficient(recipe))


def filters(recipe: Recipe) -> Iterator[Recipe]:
    """Try pre-emphasis, before or after framing, together with a removed mean, since one can pass for another."""
    coefficient = _coefficient(recipe)
    plain = recipe.without("preemphasis", "padded_preemphasis", "frame_preemphasis", "clip_mean", "frame_mean")
    for unfiltered in (plain, plain.with_keys("frame_mean"), plain.with_keys("clip_mean")):
        for name in ("pre-emphasis of the clip", "pre-emphasis of each frame"):
            role = CONVENTIONS[name].role
            for each in variants(unfiltered, name):
                yield each.with_keys(role, coefficient=coefficient) if role in each else each


def preemphasis_after_the_padding(recipe: Recipe) -> Candidates:
    if "preemphasis" in recipe and "centring" in recipe:
        moved = recipe.without("preemphasis").with_stage("padded_preemphasis", recipe["preemphasis"])
        yield from variants(moved, "padding")


def sample_before_the_preemphasis(recipe: Recipe) -> Candidates:
    """A convolution may read the sample before the clip from a reflection, and a roll reads it from the clip's end."""
    if "clip_padding" in recipe or not {"preemphasis", "frame_preemphasis"} & set(recipe.roles):
        return
    shortened = with_preemphasis_of_the_clip(recipe).with_stage("dropped_samples", Pad(left=-1))
    for mode in ("reflect", "circular"):
        yield from variants(shortened.with_keys("clip_padding", left=1, mode=mode), "padding")


def filters_with_what_they_hide(recipe: Recipe) -> Candidates:
    """Pre-emphasis delays by half a sample, as a periodic window does, and it tilts each band as other edges do."""
    for filtered in dict.fromkeys(filters(recipe)):
        yield from variants(filtered, "padding")
        free = in_use(filtered, *PREEMPHASES) + (BAND_EDGES if "mel" in recipe else ())
        if filtered["preemphasis"].first == "keep" and filtered["frame_preemphasis"].first == "replicate":
            yield from (ToFit([each], free) for each in variants(filtered, "periodic window"))


def preemphasis_coefficient(recipe: Recipe) -> Candidates:
    """Without a bank, single bins near zero make the misfit too rough for a fit from afar. So it starts on a grid."""
    if "mel" in recipe:
        return
    for number in in_use(recipe, *PREEMPHASES):
        yield ToFit(varied(recipe, *number, (each / 100 for each in (50, 70, 80, 85, *range(90, 101)))), (number,))


def numbers_of_the_shape(recipe: Recipe) -> Candidates:
    edges = BAND_EDGES if "mel" in recipe else ()
    yield ToFit([recipe], in_use(recipe, *PREEMPHASES, ("window", "beta"), PEAK_RANGE) + edges)
