"""Recipes, which are chains whose stages are known by their roles, and the changes between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from spectrobench import stages
from spectrobench.stages import WAVEFORM, Fourier, Frame, Pad, Stage, Window
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.loss_oracle import Term
from spectrobench.transforms.transform import Transform

# The roles, in the order in which real front ends have them. Each has the stage that is used when the role is added.
# Any other stage, such as `istft`, has its own word as its role.
ROLES: dict[str, Stage] = {
    "clip_padding": Pad(),
    "clip_mean": stages.Normalize("clip"),
    "input_scale": stages.Affine(),
    "preemphasis": stages.Preemphasis(),
    "dropped_samples": Pad(),
    "valid": stages.Valid(),
    "centring": Pad(),
    "padded_preemphasis": stages.Preemphasis(),
    "frame": Frame(),
    "frame_mean": stages.Normalize("frame"),
    "raw_energy": stages.FrameEnergy(),
    "frame_preemphasis": stages.Preemphasis(first="replicate"),
    "window": Window(),
    "frame_energy": stages.FrameEnergy(),
    "fourier": Fourier(),
    "dropped_frames": Pad(),
    "power": stages.Power(),
    "spectrum_energy": stages.FrameEnergy(),
    "mel": stages.Mel(),
    "bank": stages.Bank(),
    "compression": stages.Power(1.0),
    "power_scale": stages.Affine(),
    "log": stages.Log(),
    "below_peak": stages.BelowPeak(1.0),
    "affine": stages.Affine(),
    "dct": stages.Dct(),
    "join_energy": stages.JoinEnergy(),
    "valid_frames": stages.Valid(),
    "normalize": stages.Normalize(),
    "deltas": stages.Deltas(),
    "late_dropped_frames": Pad(),
    "frame_padding": Pad(),
    "stack": stages.Stack(),
}
# Two more things can be changed as if they were stages.
FRAMING = "framing"  # the fields of `Framing`, which span several stages
TERM = "term"  # the fields of each term of a loss

_POSITIONS = {role: position for position, role in enumerate(ROLES)}
# Where a stage's role is not its word, this gives the role by the word and the kind of the stage's input.
_ROLES_BY_INPUT = {
    "pad": {"waveform": "clip_padding"},
    "affine": {"waveform": "input_scale"},
    "power": {"bands": "compression"},
    "normalize": {"waveform": "clip_mean", "frames": "frame_mean"},
    "preemphasis": {"frames": "frame_preemphasis"},
    "valid": dict.fromkeys(("frames", "spectrum", "bands", "coefficients"), "valid_frames"),
}

# A centring is a value of `center` in `stft`, Kaldi's padding when it does not snip the edges, or the numbers of
# samples before and after the clip.
Centring = bool | Literal["same", "kaldi"] | tuple[int, int]
NAMED_CENTRINGS: tuple[Centring, ...] = (True, False, "same", "kaldi")


class Change(NamedTuple):
    """One change to the stage in a role.

    With a key, it sets that key to the value. Without one, the value is a stage to add, or None to remove the stage.
    """

    role: str
    key: str | None
    value: Any


@dataclass(frozen=True)
class Framing:
    """Where a front end's frames lie, and how long they are."""

    n_fft: int
    win_length: int
    hop_length: int
    frame_length: int | None = None  # set where a frame is shorter than its FFT, as in Kaldi
    center: Centring = True
    pad_mode: Any = "reflect"

    @property
    def frame(self) -> Frame:
        return Frame(self.frame_length or self.n_fft, self.hop_length)

    @property
    def pad(self) -> Pad | None:
        if not self.center or self.margins == (0, 0):
            return None
        return Pad(*self.margins, self.pad_mode if max(self.margins) > 0 else Pad.mode)

    @property
    def window_start(self) -> int:
        """The first window begins at this sample of the clip. It is negative if that lies in the padding."""
        return (self.frame.length - self.win_length) // 2 - self.margins[0]

    @property
    def margins(self) -> tuple[int, int]:
        """The clip is padded by these numbers of samples, before and after."""
        if isinstance(self.center, tuple):
            return self.center
        length = self.frame.length
        if self.center == "kaldi":
            return length // 2 - self.hop_length // 2, length - length // 2 - self.hop_length % 2
        margin = {True: length // 2, "same": (length - self.hop_length) // 2, False: 0}[self.center]
        return margin, margin

    def frames(self, samples: int) -> int:
        return self.frame.output_length(samples + sum(self.margins))


@dataclass(frozen=True)
class Recipe:
    """A chain whose stages are known by their roles. It need not be a valid chain until `chain` is read."""

    entries: tuple[tuple[str, Stage], ...] = ()  # each is a role and its stage

    @classmethod
    def of(cls, chain: Chain) -> "Recipe":
        by_role: dict[str, Stage] = {}
        for stage, following in zip(chain.stages, (*chain.stages[1:], None)):
            role = _role(stage, following)
            if role == "dropped_frames" and ("below_peak" in by_role or "normalize" in by_role):
                role = "late_dropped_frames"
            while role in by_role:  # a stage that occurs again gets a role of its own
                role += " again"
            by_role[role] = replace(stage, given=WAVEFORM)
        recipe = cls(tuple(by_role.items()))
        if recipe.has_spectrum and "window" not in recipe:
            recipe = recipe.with_keys("window", name="rectangular")
        if "mel" in recipe and recipe["mel"].f_max is None:
            recipe = recipe.with_keys("mel", f_max=None)
        return recipe

    def __hash__(self) -> int:
        return self._hash

    def __contains__(self, role: str) -> bool:
        return role in self._by_role

    def __getitem__(self, role: str) -> Any:
        """Return the stage in that role, or else the one that would be added."""
        return self._by_role.get(role) or ROLES[role]

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(self._by_role)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(self._by_role.values())

    @property
    def chain(self) -> Chain:
        return Chain.of(self.stages)

    @property
    def has_spectrum(self) -> bool:
        return "frame" in self and "fourier" in self

    @property
    def is_front_end(self) -> bool:
        """A front end takes the spectrum of a waveform, and does not invert it."""
        return self.has_spectrum and "istft" not in self

    def has_keys_of(self, role: str) -> bool:
        """Tell whether keys of this role can be set without adding a stage."""
        return self.is_front_end if role == FRAMING else role in self

    @cached_property
    def framing(self) -> Framing:
        frame = self["frame"]
        n_fft = self["fourier"].n_fft or frame.length
        frame_length = frame.length if frame.length < n_fft else None
        uncentred = Framing(n_fft, self["window"].length or frame.length, frame.hop, frame_length, center=False)
        if "centring" not in self:
            return uncentred
        pad = self["centring"]
        for center in NAMED_CENTRINGS:
            named = replace(uncentred, center=center, pad_mode=pad.mode)
            if named.margins == (pad.left, pad.right):
                return named
        return replace(uncentred, center=(pad.left, pad.right), pad_mode=pad.mode)

    def with_stage(self, role: str, stage: Stage | None) -> "Recipe":
        """Put the stage into its role, or leave the role empty if the stage is None."""
        if stage is None:
            return self.without(role)
        if role in self:
            return Recipe(tuple((self._by_role | {role: stage}).items()))
        later = (index for index, other in enumerate(self.roles) if _POSITIONS.get(other, -1) > _POSITIONS[role])
        place = next(later, len(self.entries))
        return Recipe((*self.entries[:place], (role, stage), *self.entries[place:]))

    def without(self, *roles: str) -> "Recipe":
        return Recipe(tuple(entry for entry in self.entries if entry[0] not in roles))

    def with_keys(self, role: str, **keys: Any) -> "Recipe":
        """Set keys of the stage in that role. The stage is added if it is missing."""
        if role == FRAMING:
            return self.with_framing(replace(self.framing, **keys))
        stage = replace(self[role], **keys)
        if role == "mel" and stage.f_max is None:  # as a number, the edge can be compared and fitted
            stage = replace(stage, f_max=stage.sample_rate / 2)
        return self.with_stage(role, stage)

    def with_framing(self, framing: Framing) -> "Recipe":
        fills_the_frame = framing.win_length == framing.frame.length or self["window"].file
        recipe = self.with_stage("centring", framing.pad).with_stage("frame", framing.frame)
        recipe = recipe.with_keys("fourier", n_fft=framing.n_fft)
        return recipe.with_keys("window", length=None if fills_the_frame else framing.win_length)

    def with_changes(self, changes: Iterable[Change]) -> "Recipe":
        """Apply the changes in order. One that sets a key of a missing stage is skipped."""
        recipe = self
        for role, key, value in changes:
            if key is None:
                recipe = recipe.with_stage(role, value)
            elif recipe.has_keys_of(role):
                recipe = recipe.with_keys(role, **{key: value})
        return recipe

    def changes_from(self, origin: "Recipe") -> list[Change]:
        """List the changes that make this recipe out of the other one."""
        changes = []
        for key, value in vars(self.framing).items():
            has_no_effect = key == "pad_mode" and not self.framing.center
            if value != getattr(origin.framing, key) and not has_no_effect:
                changes.append(Change(FRAMING, key, value))
        for role in dict.fromkeys([*self.roles, *origin.roles]):
            if role in ("centring", "frame"):  # the framing covers them
                continue
            if role not in self or role not in origin:
                changes.append(Change(role, None, self._by_role.get(role)))
            elif self[role] != origin[role]:
                changes += _changed_keys(role, self[role], origin[role])
        return changes

    def undone(self, change: Change, origin: "Recipe") -> "Recipe":
        """Take back one of the changes that made this recipe out of `origin`."""
        if change.key is None:
            return self.with_stage(change.role, origin._by_role.get(change.role))
        before = origin.framing if change.role == FRAMING else origin[change.role]
        return self.with_keys(change.role, **{change.key: getattr(before, change.key)})

    @cached_property
    def _hash(self) -> int:
        """A search looks each recipe up many times, and hashing all its stages is slow."""
        return hash(self.entries)

    @cached_property
    def _by_role(self) -> dict[str, Stage]:
        return dict(self.entries)


def recipe_of(transform: Transform) -> Recipe | None:
    """Return the recipe of a transform that is one front end, and None for any other."""
    if not isinstance(transform, Chain):
        return None
    recipe = Recipe.of(transform)
    return recipe if recipe.is_front_end else None


def changed(transform: Transform, changes: Sequence[Change]) -> Transform:
    """Apply the changes to a chain, or to every term of a loss."""
    if isinstance(transform, Loss):
        return changed_loss(transform, changes)
    return Recipe.of(transform.chains[0]).with_changes(changes).chain


def changed_loss(loss: Loss, changes: Sequence[Change]) -> Loss:
    """Apply the changes to every term. A relative distance stays, since no other one is taken for it."""
    term_keys = {key: value for role, key, value in changes if role == TERM and key}
    chains = {chain: Recipe.of(chain).with_changes(changes).chain for chain in loss.chains}

    def changed_term(term: Term) -> Term:
        keys = {} if term.distance == "relative" else term_keys
        return replace(term, of=chains[term.of], **keys)

    return Loss(tuple(map(changed_term, loss.terms)))


def reweighted(loss: Loss, factors: Sequence[float]) -> Loss:
    """Multiply the weight of each term by its factor."""
    return Loss(tuple(replace(term, weight=term.weight * factor) for term, factor in zip(loss.terms, factors)))


def paired_recipes(new: Transform, old: Transform) -> list[tuple[Recipe, Recipe]]:
    """Pair two chains, or the chains of the corresponding terms of two losses. Terms without weight are left out."""
    if isinstance(new, Loss) and isinstance(old, Loss):
        pairs = [(ours.of, theirs.of) for ours, theirs in zip(new.terms, old.terms) if ours.weight]
    else:
        pairs = [(new.chains[0], old.chains[0])]
    return [(Recipe.of(ours), Recipe.of(theirs)) for ours, theirs in pairs]


def changes_between(new: Transform, old: Transform) -> list[Change]:
    """List the changes that make one chain or loss out of another. For a loss, each term has its own, weights aside."""
    changes = [change for ours, theirs in paired_recipes(new, old) for change in ours.changes_from(theirs)]
    if isinstance(new, Loss) and isinstance(old, Loss):
        for ours, theirs in zip(new.terms, old.terms):
            if ours.weight and ours.distance != theirs.distance:
                changes.append(Change(TERM, "distance", ours.distance))
    return changes


def _role(stage: Stage, following: Stage | None) -> str:
    if isinstance(stage, Pad) and stage.given.is_framed:
        return "dropped_frames" if stage.is_local else "frame_padding"
    if isinstance(stage, Pad) and isinstance(following, Frame) and not (stage.to or stage.multiple or stage.value):
        return "centring"
    if isinstance(stage, Pad) and stage.left < 0:
        return "dropped_samples"
    if isinstance(stage, stages.Affine) and isinstance(following, stages.Log) and stage.given.is_framed:
        return "power_scale"
    if stage.branch and stage.given.kind == "spectrum":
        return "spectrum_energy"
    if stage.branch and not isinstance(following, Fourier):
        return "raw_energy"
    return _ROLES_BY_INPUT.get(stage.word(), {}).get(stage.given.kind, stage.word())


def _changed_keys(role: str, new: Any, old: Any) -> list[Change]:
    """List the keys that differ, except those that follow from the framing or the sample rate."""
    implied = {"window": "length", "fourier": "n_fft"}.get(role)
    if role == "mel" and all(2 * mel.f_max == mel.sample_rate for mel in (new, old)):
        implied = "f_max"
    return [
        Change(role, key, value) for key, value in new.keys.items() if key != implied and value != getattr(old, key)
    ]
