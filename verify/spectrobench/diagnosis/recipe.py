"""A chain whose stages are known by their roles, so that one can be changed, added or left out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from spectrobench import stages
from spectrobench.diagnosis.geometry import CENTRINGS, Geometry
from spectrobench.stages import WAVEFORM, Fourier, Frame, Pad, Stage, Window
from spectrobench.transforms.chain import Chain

# In the order in which real front ends have them, each with the stage that it starts from when it is added.
ROLES: dict[str, Stage] = {
    "clip": Pad(),
    "clip_mean": stages.Normalize("clip"),
    "scale": stages.Affine(),
    "preemphasis": stages.Preemphasis(),
    "valid": stages.Valid(),
    "centre": Pad(),
    "frame": Frame(),
    "frame_mean": stages.Normalize("frame"),
    "raw_energy": stages.FrameEnergy(),
    "frame_preemphasis": stages.Preemphasis(first="replicate"),
    "window": Window(),
    "frame_energy": stages.FrameEnergy(),
    "fourier": Fourier(),
    "cut": Pad(),
    "power": stages.Power(),
    "mel": stages.Mel(),
    "compression": stages.Power(1.0),
    "log": stages.Log(),
    "below_peak": stages.BelowPeak(1.0),
    "affine": stages.Affine(),
    "dct": stages.Dct(),
    "join_energy": stages.JoinEnergy(),
    "valid_frames": stages.Valid(),
    "normalize": stages.Normalize(),
    "deltas": stages.Deltas(),
    "end": Pad(),
}
GEOMETRY = "geometry"  # the role of a change to `Geometry`
_RANKS = {role: rank for rank, role in enumerate(ROLES)}
# By a stage's word and what it is given, where the role is not the word.
_BY_PORT = {
    "pad": {"waveform": "clip"},
    "affine": {"waveform": "scale"},
    "power": {"bands": "compression"},
    "normalize": {"waveform": "clip_mean", "frames": "frame_mean"},
    "preemphasis": {"frames": "frame_preemphasis"},
    "valid": dict.fromkeys(("frames", "spectrum", "bands", "coefficients"), "valid_frames"),
}


class Change(NamedTuple):
    role: str
    key: str | None  # None for a whole stage, which is then the value, or None where it is left out
    value: Any


@dataclass(frozen=True)
class Recipe:
    steps: tuple[tuple[str, Stage], ...] = ()

    @classmethod
    def of(cls, chain: Chain) -> "Recipe | None":
        """None unless it takes one spectrum of a waveform."""
        steps: dict[str, Stage] = {}
        for stage, following in zip(chain.stages, (*chain.stages[1:], None)):
            role = _role(stage, following)
            steps[f"{role} {len(steps)}" if role in steps else role] = replace(stage, given=WAVEFORM)
        if not {"frame", "fourier"} <= steps.keys() or "istft" in steps:
            return None
        recipe = cls(tuple(steps.items()))
        if "window" not in recipe:
            recipe = recipe.set("window", name="rectangular")
        if "mel" in recipe and recipe["mel"].f_max is None:
            recipe = recipe.set("mel", f_max=recipe["mel"].sample_rate / 2)
        return recipe

    def __contains__(self, role: str) -> bool:
        return role in self._by_role

    def __getitem__(self, role: str) -> Any:
        """The stage in that role, or else the one that would be added."""
        return self._by_role.get(role) or ROLES[role]

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(self._by_role.values())

    @property
    def chain(self) -> Chain:
        return Chain.of(self.stages)

    def put(self, role: str, stage: Stage | None) -> "Recipe":
        if role in self:
            return Recipe(tuple((r, s) for r, s in (self._by_role | {role: stage}).items() if s))
        later = (index for index, (other, _) in enumerate(self.steps) if _RANKS.get(other, -1) > _RANKS[role])
        place = next(later, len(self.steps))
        return Recipe((*self.steps[:place], (role, stage), *self.steps[place:])) if stage else self

    def set(self, role: str, **keys: Any) -> "Recipe":
        if role == GEOMETRY:
            return self.framed(replace(self.geometry, **keys))
        return self.put(role, replace(self[role], **keys))

    @cached_property
    def geometry(self) -> Geometry:
        frame, pad = self["frame"], self["centre"]
        n_fft = self["fourier"].n_fft or frame.length
        short = frame.length if frame.length < n_fft else None
        found = Geometry(n_fft, self["window"].length or frame.length, frame.hop, short, False)
        if "centre" not in self:
            return found
        ends = pad.left, pad.right
        center = next((each for each in CENTRINGS if found.margins(each) == ends), ends)
        return replace(found, center=center, pad_mode=pad.mode)

    def framed(self, geometry: Geometry) -> "Recipe":
        frame, length = geometry.frame, geometry.win_length
        recipe = self.put("centre", geometry.pad).put("frame", frame).set("fourier", n_fft=geometry.n_fft)
        return recipe.set("window", length=None if length == frame.length else length)

    def changes_from(self, origin: "Recipe") -> list[Change]:
        ours, theirs = vars(self.geometry), vars(origin.geometry)
        found = [Change(GEOMETRY, key, value) for key, value in ours.items() if value != theirs[key]]
        found = [change for change in found if change.key != "pad_mode" or self.geometry.center]
        for role in dict.fromkeys([*self._by_role, *origin._by_role]):
            if role in ("centre", "frame"):
                continue
            if role not in self or role not in origin:
                found.append(Change(role, None, self._by_role.get(role)))
            elif self[role] != origin[role]:
                found += _changed_keys(role, self[role], origin[role])
        return found

    def undone(self, change: Change, origin: "Recipe") -> "Recipe":
        if change.key is None:
            return self.put(change.role, origin._by_role.get(change.role))
        before = origin.geometry if change.role == GEOMETRY else origin[change.role]
        return self.set(change.role, **{change.key: getattr(before, change.key)})

    @cached_property
    def _by_role(self) -> dict[str, Stage]:
        return dict(self.steps)


def _role(stage: Stage, following: Stage | None) -> str:
    if isinstance(stage, Pad) and stage.given.is_framed:
        return "cut" if stage.is_local else "end"
    if isinstance(stage, Pad) and isinstance(following, Frame) and not (stage.to or stage.multiple or stage.value):
        return "centre"
    if stage.branch and not isinstance(following, Fourier):
        return "raw_energy"
    return _BY_PORT.get(stage.word(), {}).get(stage.given.kind, stage.word())


def _changed_keys(role: str, ours: Any, theirs: Any) -> list[Change]:
    said_elsewhere = {"window": ["length"], "fourier": ["n_fft"]}.get(role, [])
    if role == "mel" and all(2 * mel.f_max == mel.sample_rate for mel in (ours, theirs)):
        said_elsewhere = ["f_max"]
    differing = (key for key, value in ours.keys.items() if value != getattr(theirs, key))
    return [Change(role, key, getattr(ours, key)) for key in differing if key not in said_elsewhere]
