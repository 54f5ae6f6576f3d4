"""Mistakes of hand-written front ends that no key of a suite can state, since nobody means them.

Each function yields recipes that make one mistake, with the sentence that names it. The stages here have only a
forward, which is all that a comparison with observations needs.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from spectrobench.diagnosis.band_levels import linked_stage
from spectrobench.diagnosis.conventions import Aspect
from spectrobench.diagnosis.observations import LOUD, Box, Clips, Observations, noise
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.stages import Affine, Array, ArrayFile, Bank, BelowPeak, Fourier, Power, Preemphasis

Mistakes = Iterator[tuple[str, Recipe]]

_MAGNITUDES: dict[str, Callable[[Array], Array]] = {
    "the real part alone": np.real,
    "the imaginary part alone": np.imag,
    "|re| + |im|": lambda z: np.abs(z.real) + np.abs(z.imag),
    "re + im": lambda z: z.real + z.imag,
}
_MOVES: dict[str, Callable[[Array], Array]] = {
    "its spectrum lies one bin too high": lambda z: np.roll(z, 1, axis=1),
    "its spectrum lies one bin too low": lambda z: np.roll(z, -1, axis=1),
    "its FFT packs the last bin into the imaginary part of the first, and that is not unpacked": lambda z: np.hstack(
        [z[:, :1] + 1j * z[:, -1:], z[:, 1:-1], 0 * z[:, -1:]]
    ),
}


def matching_mistake(box: Box, seen: Observations, expected: Recipe, failing_clip: Array | None) -> str | None:
    """Name a mistake with which the recipe gives what was seen: on a loud clip, or at all levels if that was right.

    A mistake that leaves the failing clip's result as it is may be real, but is not the cause of that failure.
    """
    aspect = next((each for each in (Aspect.OFFSET, Aspect.QUIET_CELLS) if seen.misfit(expected, each)), None)
    very_loud = box(100 * LOUD * noise(seen.samples))
    if not aspect or not np.isfinite(very_loud).all():  # any recipe that overflows too would match
        return None
    kinds = (_normalised_audio, _magnitude, _padded_fft, _bank, _moved_bins, _preemphasis, _peak, _order, _left_out)
    mistakes = itertools.chain(*(kind(expected) for kind in kinds), _ceiling(expected, very_loud))
    for sentence, recipe in mistakes:
        if seen.misfit(recipe, aspect) == 0 and (failing_clip is None or _differ_on(failing_clip, recipe, expected)):
            return sentence
    return None


def _differ_on(clip: Array, first: Recipe, second: Recipe) -> bool:
    clips = Clips([clip])
    return not np.array_equal(clips.through(first.stages), clips.through(second.stages))


@dataclass(frozen=True)
class _ToUnitLevel(Affine):
    level: str = ""

    def forward(self, x: Array) -> Array:
        return x / ((np.abs(x).max() if self.level == "a peak" else np.sqrt(np.square(x).mean())) or 1.0)


def _normalised_audio(recipe: Recipe) -> Mistakes:
    for level in ("a peak", "an RMS"):
        yield f"it first scales each clip to {level} of 1", Recipe((("", _ToUnitLevel(level=level)), *recipe.entries))


@dataclass(frozen=True)
class _OtherMagnitude(Power):
    formula: str = ""

    def forward(self, x: Array) -> Array:
        return super().forward(_MAGNITUDES[self.formula](x))


def _magnitude(recipe: Recipe) -> Mistakes:
    if "power" in recipe:
        for formula in _MAGNITUDES:
            stage = _OtherMagnitude(**recipe["power"].keys, formula=formula)
            yield f"it takes {formula} for a bin's magnitude, and not √(re² + im²)", recipe.with_stage("power", stage)


@dataclass(frozen=True)
class _FirstBins(Fourier):
    padded_to: int = 0

    def forward(self, x: Array) -> Array:
        return np.fft.rfft(x, self.padded_to)[:, : self.output.width]


def _padded_fft(recipe: Recipe) -> Mistakes:
    size = recipe.framing.n_fft
    padded = 2 ** (size - 1).bit_length()
    if padded > size:
        sentence = f"its FFT is padded to {padded:,} points, but its bins are taken for those of {size:,} points"
        yield sentence, recipe.with_stage("fourier", _FirstBins(**recipe["fourier"].keys, padded_to=padded))


@dataclass(frozen=True)
class _MovedBins(Fourier):
    move: str = ""

    def forward(self, x: Array) -> Array:
        return _MOVES[self.move](super().forward(x))


def _moved_bins(recipe: Recipe) -> Mistakes:
    for move in _MOVES:
        yield move, recipe.with_stage("fourier", _MovedBins(**recipe["fourier"].keys, move=move))


def _bank(recipe: Recipe) -> Mistakes:
    role = next((role for role in ("mel", "bank") if role in recipe), None)
    if not role:
        return
    table = linked_stage(recipe, role).table
    bins, bands = table.shape
    tables = {
        "is stored as (bins, bands), but read as (bands, bins)": table.reshape(bands, bins).T,
        "is stored as (bands, bins), but read as (bins, bands)": table.T.reshape(bins, bands),
        "lies one bin too high against its spectrum": np.pad(table[:-1], ((1, 0), (0, 0))),
        "lies one bin too low against its spectrum": np.pad(table[1:], ((0, 1), (0, 0))),
    }
    for words, other in tables.items():
        yield f"its bank {words}", recipe.with_stage(role, Bank(file=ArrayFile.of("", other)))


@dataclass(frozen=True)
class _RecursivePreemphasis(Preemphasis):
    def forward(self, x: Array) -> Array:
        """Work out y[j] = x[j] - c y[j-1]. Each step doubles how many earlier samples have been added in."""
        y = x.copy()
        y[..., 0] = super().forward(x)[..., 0]
        for power in range(x.shape[-1].bit_length()):
            delay = 2**power
            y[..., delay:] += (-self.coefficient) ** delay * y[..., :-delay]
        return y


def _preemphasis(recipe: Recipe) -> Mistakes:
    sentence = "its pre-emphasis subtracts the previous result, and not the previous sample, as a loop in place does"
    for role in ("preemphasis", "frame_preemphasis"):
        if role in recipe:
            yield sentence, recipe.with_stage(role, _RecursivePreemphasis(**recipe[role].keys))


@dataclass(frozen=True)
class _OtherPeak(BelowPeak):
    of: str = ""

    def forward(self, x: Array) -> Array:
        peak = x.max(axis=0 if self.of == "each band" else 1, keepdims=True)
        if self.of == "the frames so far":
            peak = np.maximum.accumulate(peak)
        return np.maximum(x, peak - self.range) - (peak if self.subtract else 0)


def _peak(recipe: Recipe) -> Mistakes:
    if "below_peak" in recipe:
        for part in ("each frame", "each band", "the frames so far"):
            stage = _OtherPeak(**recipe["below_peak"].keys, of=part)
            yield f"it takes the peak of {part}, and not that of the clip", recipe.with_stage("below_peak", stage)


def _order(recipe: Recipe) -> Mistakes:
    entries = recipe.entries
    for index, (first, second) in enumerate(itertools.pairwise(entries)):
        sentence = f"it applies `{second[1].word()}` before `{first[1].word()}`, and not after"
        yield sentence, Recipe((*entries[:index], second, first, *entries[index + 2 :]))


def _left_out(recipe: Recipe) -> Mistakes:
    for role, stage in recipe.entries:
        yield f"it leaves out `{stage.word()}`", recipe.without(role)


@dataclass(frozen=True)
class _Ceiling(Affine):
    highest: float = 0.0

    def forward(self, x: Array) -> Array:
        return np.minimum(x, self.highest)


def _ceiling(recipe: Recipe, of_a_very_loud_clip: Array) -> Mistakes:
    if np.isrealobj(of_a_very_loud_clip):
        highest = float(of_a_very_loud_clip.max())
        yield f"its result is cut off above {highest:.6g}", Recipe((*recipe.entries, ("", _Ceiling(highest=highest))))
