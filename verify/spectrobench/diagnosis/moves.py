"""The ways in which real front ends differ. Each function offers the alternatives for one convention."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, get_args

from spectrobench.diagnosis.geometry import CENTRINGS
from spectrobench.diagnosis.numbers import Number
from spectrobench.diagnosis.observations import View
from spectrobench.diagnosis.recipe import GEOMETRY, ROLES, Recipe
from spectrobench.stages import Normalize, Pad, TorchPadMode, TorchWindow, Valid

RATES = (8000, 16000, 22050, 24000, 32000, 44100, 48000)
SCALES = ("htk", "slaney", "linear")
TRIANGLES = ("hz", "mel", "symmetric")
BAND_COUNTS = (20, 23, 24, 26, 30, 32, 40, 48, 60, 64, 80, 96, 100, 128, 160, 256)
LOGARITHMS = ((math.e, 1.0), (10.0, 1.0), (10.0, 10.0), (10.0, 20.0), (2.0, 1.0))  # base and gain
BAND_EDGES: tuple[Number, ...] = (("mel", "f_min"), ("mel", "f_max"))
GUARDS: tuple[Number, ...] = (
    ("power", "add"), ("power", "floor"), ("log", "offset"), ("log", "floor"), ("below_peak", "range"),
    ("normalize", "eps_inside"), ("normalize", "eps_outside"),
)  # fmt: skip
_COEFFICIENTS = ("preemphasis", "coefficient"), ("frame_preemphasis", "coefficient")
_EPSILONS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-10, 1e-13, 1e-16, 1e-19)


class Move(NamedTuple):
    starts: list[Recipe]  # the best of them is taken
    free: tuple[Number, ...] = ()  # and then these are fitted


Offers = Iterator[Recipe | Move]
Convention = Callable[[Recipe], Offers]


def _each(recipe: Recipe, role: str, key: str, values: Any) -> list[Recipe]:
    return [recipe.set(role, **{key: value}) for value in values]


def _either(recipe: Recipe, role: str) -> list[Recipe]:
    return [recipe.put(role, None), recipe.put(role, recipe[role])]


def _present(recipe: Recipe, *numbers: Number) -> tuple[Number, ...]:
    return tuple((role, key) for role, key in numbers if role in recipe and getattr(recipe[role], key))


def centring(recipe: Recipe) -> Offers:
    for center, cut in itertools.product((recipe.geometry.center, *CENTRINGS), (None, Pad(right=-1), Pad(left=-1))):
        mode = {"pad_mode": "symmetric"} if center == "kaldi" != recipe.geometry.center else {}
        yield recipe.set(GEOMETRY, center=center, **mode).put("cut", cut)


def padding(recipe: Recipe) -> Offers:
    yield from _each(recipe, GEOMETRY, "pad_mode", (*get_args(TorchPadMode), "symmetric"))


def window(recipe: Recipe) -> Offers:
    for name, periodic in itertools.product((*get_args(TorchWindow), "povey"), (True, False)):
        yield recipe.set("window", name=name, periodic=periodic, exponent=1.0, alpha=None, beta=None)
    yield from _each(recipe, "window", "periodic", (True, False))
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
    for centred in _either(recipe.put("preemphasis", None).put("frame_preemphasis", None), "frame_mean"):
        yield centred
        for role, first in itertools.product(("preemphasis", "frame_preemphasis"), ("keep", "replicate")):
            yield centred.set(role, coefficient=coefficient, first=first)


def exponent(recipe: Recipe) -> Offers:
    if "power" in recipe:
        yield from _each(recipe, "power", "exponent", (1.0, 2.0))


def bank(recipe: Recipe) -> Iterator[Recipe]:
    for scale, triangles in itertools.product(SCALES, TRIANGLES) if "mel" in recipe else ():
        yield recipe.set("mel", mel_scale=scale, triangles=triangles)


def _with_any_edges(recipe: Recipe) -> Move:
    nyquist = recipe["mel"].sample_rate / 2
    ends = itertools.product((0.0, 120.0), (1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.42, 0.33, 0.25, 0.17))
    return Move([recipe, *(recipe.set("mel", f_min=low, f_max=share * nyquist) for low, share in ends)], BAND_EDGES)


def band_edges(recipe: Recipe) -> Offers:
    if "mel" in recipe:
        yield from map(_with_any_edges, _each(recipe, "mel", "mel_scale", SCALES))


def bank_and_edges(recipe: Recipe) -> Offers:
    """Edges that were fitted to one bank are a little off for the next."""
    if "mel" not in recipe:
        return
    others = [*_each(recipe, "mel", "triangles", TRIANGLES), *fft_size(recipe)]
    yield from (Move([other], BAND_EDGES) for other in others)


def band_count(recipe: Recipe) -> Offers:
    """Behind a DCT, it does not show in the shape of the result."""
    if "mel" not in recipe or "dct" not in recipe:
        return
    now = recipe["mel"].n_mels
    counts = dict.fromkeys([*BAND_COUNTS, *range(max(1, now - 3), now + 4)])
    yield from (Move([other], BAND_EDGES) for other in _each(recipe, "mel", "n_mels", counts))


def bank_rate(expected: Recipe, recipe: Recipe) -> Offers:
    """A bank made for another rate: a default that was left, or bins that are taken to end at f_max."""
    mel = expected["mel"]
    for rate in (*RATES, round(2 * mel.f_max)) if "mel" in recipe else ():
        for f_max, scale in itertools.product({min(mel.f_max, rate / 2), rate / 2}, SCALES[:2]):
            yield recipe.set("mel", sample_rate=rate, f_min=mel.f_min, f_max=f_max, mel_scale=scale)


def shape_numbers(recipe: Recipe) -> Offers:
    edges = BAND_EDGES if "mel" in recipe else ()
    yield Move([recipe], _present(recipe, *_COEFFICIENTS, ("window", "beta"), ("below_peak", "range")) + edges)


def filters_and_others(recipe: Recipe) -> Offers:
    """Pre-emphasis delays by half a sample, as a periodic window does, and it tilts each band."""
    for filtered in filters(recipe):
        yield from padding(filtered)
        free = _present(filtered, *_COEFFICIENTS) + (BAND_EDGES if "mel" in recipe else ())
        if filtered["preemphasis"].first == "keep" and filtered["frame_preemphasis"].first == "replicate":
            yield from (Move([each], free) for each in _each(filtered, "window", "periodic", (True, False)))


def unusual_shapes(recipe: Recipe) -> Offers:
    if "power" in recipe and "mel" in recipe:
        yield Move([recipe], (("power", "exponent"),))
    for periodic in (True, False):
        plain = recipe.set("window", periodic=periodic, exponent=1.0, alpha=None, beta=None)
        yield Move(_each(plain.set("window", name="kaiser"), "window", "beta", (4.0, 8.0, 12.0)), (("window", "beta"),))
        yield Move([plain.set("window", name="hann")], (("window", "exponent"),))


def loud_guards(recipe: Recipe) -> Offers:
    """Empty bands have the value of the log's guard, and a DCT spreads that over all its results."""
    if "dct" in recipe and "log" in recipe:
        yield Move(_each(recipe.set("log", offset=0.0), "log", "floor", _EPSILONS), (("log", "floor"),))


def peak(recipe: Recipe) -> Offers:
    """What is floored depends on the bank's norm too."""
    if "log" not in recipe:
        return
    yield recipe.put("below_peak", None)
    decibel = abs(recipe["log"].factor) * math.log(10) / 20 * recipe["power"].exponent
    for normed in _norms(recipe):
        starts = _each(normed, "below_peak", "range", [decibel * each for each in (30, 45, 60, 80, 100, 130, 160)])
        yield Move(starts, (("below_peak", "range"),))


def _norms(recipe: Recipe) -> list[Recipe]:
    return _each(recipe, "mel", "norm", (None, "slaney")) if "mel" in recipe else [recipe]


def _with_logarithm(recipe: Recipe, base: float, gain: float) -> list[Recipe]:
    """With the peak's range as it is written, and as it acts."""
    changed = recipe.set("log", base=base, gain=gain)
    if "below_peak" not in recipe:
        return [changed]
    factor = abs(changed["log"].factor / recipe["log"].factor)
    return [changed, changed.set("below_peak", range=float(f"{factor * recipe['below_peak'].range:.12g}"))]


def gain(recipe: Recipe) -> Offers:
    if "log" not in recipe:
        if "power" in recipe:
            role = "compression" if "mel" in recipe else "power"
            yield from (recipe.put("compression", None), Move([recipe.set(role)], ((role, "exponent"),)))
        return
    unscaled = recipe.set("affine", scale=1.0) if "affine" in recipe else recipe
    for start in dict.fromkeys([recipe, unscaled]):
        for cosines in _each(start, "dct", "norm", ("ortho", None)) if "dct" in recipe else [start]:
            for powered in [cosines] if "mel" in recipe else _each(cosines, "power", "exponent", (1.0, 2.0)):
                yield from (each for form in LOGARITHMS for each in _with_logarithm(powered, *form))


def gain_numbers(recipe: Recipe) -> Offers:
    if "dct" in recipe:
        for cosines in _each(recipe, "dct", "norm", ("ortho", None)):
            yield Move(_each(cosines, "dct", "lifter", range(0, 61, 2)))
            for lifted in _each(cosines.set("affine"), "dct", "lifter", (0.0, 22.0)):
                yield Move(_each(lifted, "affine", "scale", (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)), (("affine", "scale"),))
    for form in LOGARITHMS[:4] if "log" in recipe else ():
        yield from (Move([each], (("affine", "scale"),)) for each in _with_logarithm(recipe.set("affine"), *form))
    if "log" in recipe and "below_peak" not in recipe:
        yield Move([recipe], (("log", "gain"),))


def lifter(recipe: Recipe) -> Offers:
    """It bends the gains that `gain` would fit."""
    if "dct" in recipe:
        for lifted in _each(recipe, "dct", "lifter", (0.0, 22.0)):
            yield from gain(lifted)


def normalisation(recipe: Recipe) -> Offers:
    now, hop = recipe["normalize"], recipe.geometry.hop_length
    now = now if now.std else replace(now, eps_outside=1e-5)
    zeroed = recipe.put("cut", None).put("valid_frames", Valid(per=hop))
    for masked in dict.fromkeys([recipe, recipe.put("valid_frames", None), zeroed]):
        yield masked.put("normalize", None)
        for over in ("time", "clip", "frame"):
            yield masked.put("normalize", Normalize(over))
            yield from (masked.put("normalize", replace(now, over=over, std=True, ddof=ddof)) for ddof in (0, 1))


def offset(recipe: Recipe) -> Offers:
    for normed in _norms(recipe):
        for scaled in dict.fromkeys([normed, normed.put("scale", None)]):
            yield from _each(scaled, "window", "normalized", (False, True, "frame_length"))
    if "below_peak" in recipe:
        yield from _each(recipe, "below_peak", "subtract", (True, False))
    yield from _either(recipe, "clip_mean")


def offset_numbers(recipe: Recipe) -> Offers:
    for normed in _norms(recipe):
        plain = normed.set("window", normalized=False)
        unshifted = plain.set("affine", shift=0.0) if "affine" in recipe else plain
        for start in dict.fromkeys([normed, unshifted, unshifted.set("window", normalized=True)]):
            yield Move([start.set("scale")], (("scale", "scale"),))
        key = "shift" if "log" in recipe else "scale"
        for start in dict.fromkeys([normed, plain.put("scale", None)]):
            yield Move([start.set("affine")], (("affine", key),))
        if "below_peak" in recipe:
            yield Move([plain.set("below_peak", subtract=True).set("affine")], (("affine", "shift"),))


def _guarded(recipe: Recipe, role: str, *keys: str) -> Offers:
    """With neither of its two guards, one, or both. The others are fitted along with it."""
    if role not in recipe:
        return
    bare = recipe.set(role, **dict.fromkeys(keys, 0.0))
    yield Move([bare], _present(bare, *GUARDS))
    for key in keys:
        for start in dict.fromkeys([bare, recipe]):
            starts = _each(start, role, key, _EPSILONS)
            yield Move(starts, _present(starts[0], *GUARDS))


def log_guard(recipe: Recipe) -> Offers:
    return _guarded(recipe, "log", "floor", "offset")


def power_guard(recipe: Recipe) -> Offers:
    return _guarded(recipe, "power", "add", "floor")


def both_guards(recipe: Recipe) -> Offers:
    """Those of the power and of the log each hide a part of the other."""
    if "log" not in recipe or "power" not in recipe:
        return
    bare = recipe.set("log", floor=0.0, offset=0.0).set("power", floor=0.0, add=0.0)
    yield from (*log_guard(bare), *power_guard(bare))
    for inner, size, outer in itertools.product(("add", "floor"), (1e-6, 1e-9, 1e-12), ("floor", "offset")):
        starts = _each(bare.set("power", **{inner: size}), "log", outer, _EPSILONS)
        yield Move(starts, _present(starts[0], *GUARDS))


def spread_guard(recipe: Recipe) -> Offers:
    if recipe["normalize"].std:
        yield from _guarded(recipe, "normalize", "eps_outside", "eps_inside")


def hidden_gains(recipe: Recipe) -> Offers:
    """Behind a normalisation, these show only in where the guards act."""
    if "normalize" in recipe or recipe["below_peak"].subtract:
        yield from offset(recipe)
        yield from (Move([normed], _present(normed, *GUARDS)) for normed in _norms(recipe))


def all_numbers(recipe: Recipe) -> Offers:
    others = ("scale", "scale"), ("affine", "scale"), ("affine", "shift")
    yield Move([recipe], _present(recipe, *GUARDS, *others))


def without_gains(recipe: Recipe) -> Offers:
    """Two of them may cancel."""
    plain = recipe.set("window", normalized=False).put("scale", None)
    yield from all_numbers(plain.set("affine", shift=0.0))


def same_function(recipe: Recipe) -> Offers:
    """Other ways to write it: the log's gain may lie in a later scale, and the input's scale in a later shift."""
    if "log" not in recipe:
        return
    for base, gain in LOGARITHMS:
        changed = _with_logarithm(recipe, base, gain)[-1]
        ratio = recipe["log"].factor / changed["log"].factor
        ways = [changed.set("affine", scale=ratio * recipe["affine"].scale)]
        if (spread := recipe["normalize"]).std:
            epsilons = {"eps_outside": spread.eps_outside / ratio, "eps_inside": spread.eps_inside / ratio**2}
            ways.append(changed.set("normalize", **epsilons))
        for way in ways:
            yield from all_numbers(way)
    if "power" in recipe and recipe["affine"].scale and recipe["scale"].scale:
        log, power, affine = recipe["log"], recipe["power"], recipe["affine"]
        per_neper = affine.scale * log.factor * power.exponent  # of the input
        now = abs(recipe["scale"].scale)
        for scale in (math.exp(min(max(affine.shift / per_neper, -40), 40)), 2.0**15 / now, 1 / now):
            level, shift = scale**power.exponent, affine.shift - per_neper * math.log(scale)
            moved = recipe.set("scale", scale=scale * recipe["scale"].scale).set("affine", shift=shift)
            moved = moved.set("log", floor=log.floor * level, offset=log.offset * level)
            yield from all_numbers(moved.set("power", add=power.add * scale**2, floor=power.floor * scale**2))


# For each view, in tiers from the usual to the rare. A tier is tried once none before it helps any more.
CONVENTIONS: dict[View, list[list[Convention]]] = {
    View.SHAPE: [
        [centring, bank, window, exponent, filters, padding],
        [band_edges],
        [shape_numbers, normalisation, peak],
        [bank_and_edges, band_count],
        [filters_and_others],
        [window_length],
        [unusual_shapes],
    ],
    View.GAIN: [[gain, lifter, normalisation], [gain_numbers], [peak]],
    View.WHOLE: [[offset, normalisation], [offset_numbers], [peak, loud_guards]],
    View.LEVELS: [[log_guard], [peak, spread_guard], [power_guard, hidden_gains, all_numbers], [both_guards]],
}
# Once it fits, these may find a simpler way to say the same.
REWRITINGS: list[Convention] = [offset, without_gains, same_function, same_function, all_numbers]
NEUTRAL = {role: ROLES[role] for role in ("scale", "compression", "affine")}
