"""Conventions that change the shape of a spectrum: framing, window, filters, power and bank."""

import itertools
from collections.abc import Iterator
from typing import get_args

from spectrobench.diagnosis.geometry import CENTRINGS
from spectrobench.diagnosis.moves.offers import Move, Offers, either, present, varied
from spectrobench.diagnosis.numbers import Number
from spectrobench.diagnosis.recipe import GEOMETRY, Recipe
from spectrobench.stages import Pad, TorchPadMode, TorchWindow
from spectrobench.transforms.vocoder import USUAL_F_MAX

RATES = (8000, 16000, 22050, 24000, 32000, 44100, 48000)
SCALES = ("htk", "slaney", "linear")
TRIANGLES = ("hz", "mel", "symmetric")
BAND_COUNTS = (20, 23, 24, 26, 30, 32, 40, 48, 60, 64, 80, 96, 100, 128, 160, 256)
USUAL_F_MINS = (0.0, 20.0, 40.0, 50.0, 60.0, 80.0, 125.0)
BAND_EDGES: tuple[Number, ...] = (("mel", "f_min"), ("mel", "f_max"))
COEFFICIENTS = ("preemphasis", "coefficient"), ("frame_preemphasis", "coefficient")


def centring(recipe: Recipe) -> Offers:
    for center, cut in itertools.product((recipe.geometry.center, *CENTRINGS), (None, Pad(right=-1), Pad(left=-1))):
        mode = {"pad_mode": "symmetric"} if center == "kaldi" != recipe.geometry.center else {}
        yield recipe.set(GEOMETRY, center=center, **mode).put("cut", cut)


def padding(recipe: Recipe) -> Offers:
    yield from varied(recipe, GEOMETRY, "pad_mode", (*get_args(TorchPadMode), "symmetric"))


def window(recipe: Recipe) -> Offers:
    for name, periodic in itertools.product((*get_args(TorchWindow), "povey"), (True, False)):
        yield recipe.set("window", name=name, periodic=periodic, exponent=1.0, alpha=None, beta=None)
    yield from varied(recipe, "window", "periodic", (True, False))
    yield recipe.set("window", name="hann", exponent=0.5, alpha=None, beta=None)


def window_length(recipe: Recipe) -> Offers:
    now = recipe.geometry
    steps = [now.win_length + sign * 2**power for sign in (1, -1) for power in range(9)]
    for length in (length for length in dict.fromkeys([now.n_fft, now.n_fft // 2, 400, *steps]) if length > 1):
        is_the_frame = now.frame_length == now.win_length and length < now.n_fft
        yield recipe.set(GEOMETRY, win_length=length, frame_length=length if is_the_frame else None)


def fft_size(recipe: Recipe) -> Iterator[Recipe]:
    now = recipe.geometry
    rounded_up = 2 ** (now.win_length - 1).bit_length()
    for n_fft in dict.fromkeys([now.win_length, rounded_up, 2 * rounded_up, 4 * rounded_up]):
        yield recipe.set(GEOMETRY, n_fft=n_fft, frame_length=None)
        if n_fft > now.win_length:
            yield recipe.set(GEOMETRY, n_fft=n_fft, frame_length=now.win_length)


def filters(recipe: Recipe) -> Iterator[Recipe]:
    """Pre-emphasis before or after framing, and a frame's mean. One stands in for another, so they go together."""
    coefficient = recipe["preemphasis" if "preemphasis" in recipe else "frame_preemphasis"].coefficient
    for centred in either(recipe.put("preemphasis", None).put("frame_preemphasis", None), "frame_mean"):
        yield centred
        for role, first in itertools.product(("preemphasis", "frame_preemphasis"), ("keep", "replicate")):
            yield centred.set(role, coefficient=coefficient, first=first)


def exponent(recipe: Recipe) -> Offers:
    if "power" in recipe:
        yield from varied(recipe, "power", "exponent", (1.0, 2.0))


def bank(recipe: Recipe) -> Iterator[Recipe]:
    for scale, triangles in itertools.product(SCALES, TRIANGLES) if "mel" in recipe else ():
        yield recipe.set("mel", mel_scale=scale, triangles=triangles)


def usual_edges(recipe: Recipe) -> Offers:
    """Try the usual ends of a bank, which costs far less than fitting them. A vocoder's ends at 8 kHz."""
    if "mel" in recipe:
        yield from varied(recipe, "mel", "f_min", USUAL_F_MINS)
        nyquist = recipe["mel"].sample_rate / 2
        yield from varied(recipe, "mel", "f_max", {min(USUAL_F_MAX, nyquist), nyquist})


def _with_any_edges(recipe: Recipe) -> Move:
    nyquist = recipe["mel"].sample_rate / 2
    ends = itertools.product((0.0, 120.0), (1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.42, 0.33, 0.25, 0.17))
    return Move([recipe, *(recipe.set("mel", f_min=low, f_max=share * nyquist) for low, share in ends)], BAND_EDGES)


def band_edges(recipe: Recipe) -> Offers:
    if "mel" in recipe:
        yield from map(_with_any_edges, varied(recipe, "mel", "mel_scale", SCALES))


def bank_and_edges(recipe: Recipe) -> Offers:
    """Edges that were fitted to one bank are a little off for the next."""
    if "mel" not in recipe:
        return
    others = [*varied(recipe, "mel", "triangles", TRIANGLES), *fft_size(recipe)]
    yield from (Move([other], BAND_EDGES) for other in others)


def band_count(recipe: Recipe) -> Offers:
    """Behind a DCT, it does not show in the shape of the result."""
    if "mel" not in recipe or "dct" not in recipe:
        return
    now = recipe["mel"].n_mels
    counts = dict.fromkeys([*BAND_COUNTS, *range(max(1, now - 3), now + 4)])
    yield from (Move([other], BAND_EDGES) for other in varied(recipe, "mel", "n_mels", counts))


def bank_rate(expected: Recipe, recipe: Recipe) -> Offers:
    """A bank made for another rate: a default that was left, or bins that are taken to end at f_max."""
    mel = expected["mel"]
    for rate in (*RATES, round(2 * mel.f_max)) if "mel" in recipe else ():
        for f_max, scale in itertools.product({min(mel.f_max, rate / 2), rate / 2}, SCALES[:2]):
            yield recipe.set("mel", sample_rate=rate, f_min=mel.f_min, f_max=f_max, mel_scale=scale)


def shape_numbers(recipe: Recipe) -> Offers:
    edges = BAND_EDGES if "mel" in recipe else ()
    yield Move([recipe], present(recipe, *COEFFICIENTS, ("window", "beta"), ("below_peak", "range")) + edges)


def filters_and_others(recipe: Recipe) -> Offers:
    """Pre-emphasis delays by half a sample, as a periodic window does, and it tilts each band."""
    for filtered in filters(recipe):
        yield from padding(filtered)
        free = present(filtered, *COEFFICIENTS) + (BAND_EDGES if "mel" in recipe else ())
        if filtered["preemphasis"].first == "keep" and filtered["frame_preemphasis"].first == "replicate":
            yield from (Move([each], free) for each in varied(filtered, "window", "periodic", (True, False)))


def unusual_shapes(recipe: Recipe) -> Offers:
    if "power" in recipe and "mel" in recipe:
        yield Move([recipe], (("power", "exponent"),))
    for periodic in (True, False):
        plain = recipe.set("window", periodic=periodic, exponent=1.0, alpha=None, beta=None)
        yield Move(
            varied(plain.set("window", name="kaiser"), "window", "beta", (4.0, 8.0, 12.0)), (("window", "beta"),)
        )
        yield Move([plain.set("window", name="hann")], (("window", "exponent"),))
