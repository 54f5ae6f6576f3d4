"""The table of conventions: the ways in which real implementations of one transform differ.

To teach both searches a new convention, add one entry to `_TABLE`. They try its alternatives wherever the stage
occurs, and a failure then names it in the suite's keys. Only a convention that hides behind another, or whose number
has to be fitted, also needs a step in `search_steps/`.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import Any, get_args

from spectrobench.diagnosis.recipe import FRAMING, ROLES, TERM, Change, Recipe
from spectrobench.stages import Corners, FrameEnergy, Pad, Preemphasis, Stage, TorchPadMode, TorchWindow
from spectrobench.transforms.vocoder import USUAL_F_MAX


class Aspect(IntEnum):
    """Where a convention shows in a result.

    A comparison in one aspect includes those before it and ignores those after it. So the conventions of each aspect
    can be found while the later ones are still wrong.
    """

    SHAPE = auto()  # how each band varies over time, whatever its gain and offset
    GAIN = auto()  # how much it varies
    OFFSET = auto()  # its mean. With this, a loud clip is compared in full
    QUIET_CELLS = auto()  # the result at every loudness down to silence, where floors and epsilons act


@dataclass(frozen=True)
class Convention:
    name: str
    role: str  # of the stage that it concerns; see `ROLES`
    shows_in: Aspect
    # Each is some keys of that stage with their values, or a whole stage, or None for leaving the stage out.
    alternatives: Sequence[dict[str, Any] | Stage | None]
    is_rare: bool = False  # a front end's search tries it last, since it could stand in for others
    is_for_losses: bool = True  # the search of losses and inverses tries it too

    @cached_property
    def changes(self) -> list[list[Change]]:
        """These are the changes that each alternative makes."""
        return [_changes(self.role, alternative) for alternative in self.alternatives]


def _changes(role: str, alternative: dict[str, Any] | Stage | None) -> list[Change]:
    if isinstance(alternative, dict):
        return [Change(role, key, value) for key, value in alternative.items()]
    return [Change(role, None, alternative)]


def _each(**values: Iterable[Any]) -> list[dict[str, Any]]:
    """Make an alternative of every combination of these keys' values."""
    return [dict(zip(values, combination)) for combination in itertools.product(*values.values())]


def _epsilon_in(*keys: str) -> list[dict[str, Any]]:
    """Make the alternatives of having no epsilon, or a usual one in just one of these keys."""
    none = dict.fromkeys(keys, 0.0)
    return [none, *(none | {key: epsilon} for key in keys for epsilon in EPSILONS)]


# The usual floors and epsilons: powers of ten, and float32's machine epsilon.
EPSILONS = (*(float(f"1e-{digits}") for digits in (*range(3, 14), 1, 16, 19)), 2.0**-23)
ENERGY_FLOORS = (1.0, FrameEnergy.floor)  # torchaudio's default, and what is left of the floor when it is turned off
SAMPLE_RATES = (8000, 16000, 22050, 24000, 32000, 44100, 48000)
BAND_COUNTS = (20, 23, 24, 26, 30, 32, 40, 48, 60, 64, 80, 96, 100, 128, 160, 256)
PLAIN_WINDOW: dict[str, Any] = {
    "exponent": 1.0,
    "alpha": None,
    "beta": None,
    "file": None,
}  # clears another window's options

_WINDOWS = get_args(TorchWindow)
_WINDOW_NORMS = (False, True, "frame_length")
_STFT_CENTRINGS = _each(center=(True, False, "same"))
_OTHER_WINDOWS = [PLAIN_WINDOW | {"name": "povey"}, PLAIN_WINDOW | {"name": "hann", "exponent": 0.5}]
_CORNERS: list[dict[str, Any]] = [{"corners": "exact"}, *_each(corners=get_args(Corners)[1:], triangles=("hz",))]
_PREEMPHASES = [None, Preemphasis(first="keep"), Preemphasis(first="replicate")]
SHAPE, GAIN, OFFSET, QUIET_CELLS = Aspect

# Within an aspect they are tried in this order, so those that change a result most come first.
_TABLE = (
    Convention("centring", FRAMING, SHAPE, [*_STFT_CENTRINGS, {"center": "kaldi", "pad_mode": "symmetric"}]),
    Convention("dropped frame", "dropped_frames", SHAPE, [None, Pad(right=-1), Pad(left=-1)], is_for_losses=False),
    Convention("lower edge", "mel", SHAPE, _each(f_min=(0.0, 20.0, 40.0, 50.0, 60.0, 80.0, 125.0))),
    Convention("upper edge", "mel", SHAPE, _each(f_max=(None, 7600.0, USUAL_F_MAX, 12000.0))),
    Convention("mel scale", "mel", SHAPE, _each(mel_scale=("htk", "slaney"))),
    Convention("linear scale", "mel", SHAPE, _each(mel_scale=("linear",))),
    Convention("triangles", "mel", SHAPE, _each(triangles=("hz", "mel", "symmetric"))),
    Convention("corners", "mel", SHAPE, _CORNERS, is_for_losses=False),
    Convention("exponent", "power", SHAPE, _each(exponent=(1.0, 2.0))),
    Convention("window as long as the frame", "window", SHAPE, _each(length=(None,)), is_rare=True),
    Convention("window", "window", SHAPE, [PLAIN_WINDOW | {"name": name} for name in _WINDOWS]),
    Convention("window that torch lacks", "window", SHAPE, _OTHER_WINDOWS, is_for_losses=False),
    Convention("distance", TERM, SHAPE, _each(distance=("l1", "l2"))),
    Convention("padding", FRAMING, SHAPE, _each(pad_mode=(*get_args(TorchPadMode), "symmetric"))),
    Convention("periodic window", "window", SHAPE, _each(periodic=(True, False))),
    Convention("mean of each frame", "frame_mean", SHAPE, [None, ROLES["frame_mean"]], is_for_losses=False),
    Convention("mean of the clip", "clip_mean", SHAPE, [None, ROLES["clip_mean"]], is_for_losses=False),
    Convention("pre-emphasis of the clip", "preemphasis", SHAPE, _PREEMPHASES, is_for_losses=False),
    Convention("pre-emphasis of each frame", "frame_preemphasis", SHAPE, _PREEMPHASES, is_for_losses=False),
    Convention("first coefficient", "dct", SHAPE, _each(first=(0, 1)), is_rare=True, is_for_losses=False),
    Convention("base of the log", "log", GAIN, _each(base=(math.e, 10.0, 2.0), gain=(1.0,))),
    # In a loss, the weight of a term says the same.
    Convention("decibels", "log", GAIN, _each(base=(10.0,), gain=(10.0, 20.0)), is_for_losses=False),
    Convention("DCT norm", "dct", GAIN, _each(norm=("ortho", None))),
    Convention("lifter", "dct", GAIN, _each(lifter=(0.0, 22.0))),
    Convention("window norm", "window", OFFSET, _each(normalized=_WINDOW_NORMS)),
    Convention("mel norm", "mel", OFFSET, _each(norm=(None, "slaney"))),
    Convention("subtracted peak", "below_peak", OFFSET, _each(subtract=(True, False))),
    Convention("epsilon of the power", "power", QUIET_CELLS, _epsilon_in("floor", "add")),
    Convention("epsilon of the log", "log", QUIET_CELLS, _epsilon_in("floor", "offset")),
    Convention("epsilon of the deviation", "normalize", QUIET_CELLS, _epsilon_in("eps_outside", "eps_inside")),
    Convention("centring of an inverse", "istft", SHAPE, _STFT_CENTRINGS),
    Convention("window norm of an inverse", "istft", SHAPE, _each(normalized=_WINDOW_NORMS)),
    Convention("window of an inverse as long as the frame", "istft", SHAPE, _each(win_length=(None,))),
    Convention("window of an inverse", "istft", SHAPE, _each(window=_WINDOWS)),
    Convention("periodic window of an inverse", "istft", SHAPE, _each(periodic=(True, False))),
)
CONVENTIONS = {convention.name: convention for convention in _TABLE}


def combinations(*names: str) -> list[list[Change]]:
    """List the changes for every way to choose one alternative of each of these conventions."""
    choices = itertools.product(*(CONVENTIONS[name].changes for name in names))
    return [list(itertools.chain(*choice)) for choice in choices]


def variants(recipe: Recipe, *names: str) -> list[Recipe]:
    """Apply every combination of these conventions to the recipe. One whose stage is missing changes nothing."""
    return list(dict.fromkeys(recipe.with_changes(changes) for changes in combinations(*names)))
