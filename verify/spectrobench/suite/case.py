"""A case: one point of a suite, with everything needed to build, check and time it.

Cases are pickled to workers, whose environment may hold only torch and NumPy.
"""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from spectrobench.stages import BelowPeak, PeakOver, Power, Reach, Stage
from spectrobench.suite.modes import PLAIN, Mode, unless_plain
from spectrobench.suite.values import resolved
from spectrobench.transforms.named import Definition
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Transform

PASSES = ("forward", "backward", "forward_backward")  # what is timed of each case
SMALL = {"n_fft": 16, "win_length": 16, "hop_length": 8, "n_mels": 3}
COUPLED = "{}'s clips are coupled: the peak is taken over the batch, so a loud clip changes a quiet one"
BY_REFERENCE = "the evidence is the reference {}, and not the independent oracle"
WITH_PARAMETERS = "the timed backward includes the gradients of a module's trainable parameters"


@dataclass(frozen=True)
class Convention:
    """How an implementation is called, and how its result is read. The suite's keys, but for the first."""

    is_function: bool = False
    keywords: dict[str, Any] | None = None
    layout: str = "bands_frames"
    select: int | str | None = None
    one_clip: bool = False
    channel_axis: bool = False
    arrays: str = "torch"


@dataclass(frozen=True)
class Implementation:
    name: str
    factory: str  # or its function
    unsupported: tuple[str, ...] = ()
    floor_add: float = 0.0
    floor_clamp: float = 0.0
    takes_log: bool = False
    peak_over: PeakOver | None = None
    convention: Convention = Convention()

    def as_declared(self, stage: Stage) -> Stage:
        if isinstance(stage, Power) and (self.floor_add or self.floor_clamp):
            return replace(stage, add=self.floor_add, floor=self.floor_clamp)
        if isinstance(stage, BelowPeak) and self.peak_over:
            return replace(stage, over=self.peak_over)
        return stage


@dataclass(frozen=True)
class Recording:
    """Mono float32 samples, decoded once so that workers need no audio library."""

    digest: str
    paths: tuple[str, ...] = field(compare=False)  # a Path cannot be pickled for every Python
    remarks: tuple[str, ...]  # why it is silent, where it is
    clips: tuple[bytes, ...] = field(repr=False)

    def is_looped(self, batch: int, samples: int) -> bool:
        rows = (len(range(index, batch, len(self.clips))) for index in range(len(self.clips)))
        return any(len(clip) // 4 < count * samples for clip, count in zip(self.clips, rows))


@dataclass(frozen=True)
class Tolerance:
    check: str | None
    limit: float
    max_limit: float


@dataclass(frozen=True)
class KnownIssue:
    checks: tuple[str, ...]
    reason: str
    probes: tuple[str, ...] = ()  # patterns; none means every probe


@dataclass(frozen=True)
class Case:
    benchmark: str
    definition: Definition
    implementation: Implementation
    keywords: dict[str, Any]  # its `params`, under our names
    axes: dict[str, str]  # n_fft, and whatever else varies within the benchmark, as labels
    together: tuple[str, ...]  # the axes of which only some combinations occur
    batch: int
    samples: int
    sample_rate: int
    ragged: bool
    seed: int
    recording: Recording | None
    device: str
    dtype: str
    mode: Mode
    threads: int
    l2_cache: str
    tolerances: tuple[Tolerance, ...]
    known_issues: tuple[KnownIssue, ...]
    extra_checks: tuple[str, ...]
    repeats: int
    timeout: float
    memory_limit: float
    parameter_gradients: bool = False  # whether a timed backward includes them
    accepted: str | None = None  # why a gate may leave it uncompared
    version_hash: str = ""  # hash of the benchmark's settings that are not axes; asv's `version`

    @property
    def id(self) -> str:
        parts = [self.benchmark, self.implementation.name, join_axes(self.axes), self.device, self.dtype]
        return "/".join(filter(None, parts + unless_plain(self.mode.name)))

    @property
    def point(self) -> tuple[str, ...]:
        """Equal for the cases that differ in their implementation alone."""
        return self.benchmark, join_axes(self.axes), self.device, self.dtype, self.mode.name

    @cached_property
    def transform(self) -> Transform:
        return self.definition.build(self.keywords, self.implementation.as_declared)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the factory or function is called with."""
        if (own := self.implementation.convention.keywords) is None:
            return self.definition.naming.written(self.keywords)
        return resolved(own, self.sample_rate, self.definition.variables(self.keywords))

    @property
    def factories(self) -> tuple[str, ...]:
        """The implementation's, and any reference's."""
        return tuple(filter(None, [self.implementation.factory, self.transform.reference]))

    @property
    def signals(self) -> Signals:
        clips = self.recording.clips if self.recording else ()
        signals = Signals(self.seed, self.dtype, (self.batch, self.samples), clips)
        return replace(signals, lengths=self.transform.chains[0].unequal_lengths(signals)) if self.ragged else signals

    @property
    def has_coupled_clips(self) -> bool:
        return any(chain.reach == Reach.BATCH for chain in self.transform.chains)

    @property
    def only_batches(self) -> str | None:
        """Why inputs of other ranks than (batch, samples) mean nothing for it, if they do not."""
        convention = self.implementation.convention
        reasons = {
            "it is called with one clip at a time": convention.one_clip,
            "it is called with (batch, 1, samples)": convention.channel_axis,
            "a ragged batch has one length a row": self.ragged,
            "its peak spans one batch": self.has_coupled_clips,
            "a loss is taken over one batch": self.transform.has_target,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    @property
    def remarks(self) -> tuple[str, ...]:
        """What every report says of it, whatever its verdict."""
        own = {
            BY_REFERENCE.format(self.transform.reference): self.transform.reference,
            COUPLED.format(self.implementation.name): self.has_coupled_clips,
            WITH_PARAMETERS: self.parameter_gradients,
        }
        return *(remark for remark, holds in own.items() if holds), *(self.recording.remarks if self.recording else ())

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]

    @property
    def passes(self) -> tuple[str, ...]:
        return PASSES if self.supports("backward") else PASSES[:1]

    @property
    def audio_seconds(self) -> float:
        return self.batch * self.samples / self.sample_rate

    @property
    def identity(self) -> str:
        """Equal for two cases that ask the same of an implementation, however their suites are laid out."""
        definition, shape = self.definition, (self.batch, self.samples, self.ragged)
        what = definition.name, definition.written, definition.values(self.keywords)
        where = self.device, self.dtype, self.mode.name, self.threads, self.parameter_gradients
        return digest((self.benchmark, self.implementation.name, what, shape, where))

    @property
    def small(self) -> "Case":
        """What gradcheck runs: a few frames of one clip, and small values for the keywords where that is safe."""
        keywords = self.keywords
        if self.definition.shrinks and self.implementation.convention.keywords is None:
            keywords = {key: SMALL.get(key, value) if "n_fft" in keywords else value for key, value in keywords.items()}
            keywords |= {"pad": min(keywords["pad"], 2)} if "pad" in keywords else {}
        small = replace(self.in_float64, keywords=keywords, recording=None)
        transform = small.transform
        if transform.reference:  # only a worker can find a short clip that it takes
            return replace(small, batch=1)
        return replace(small, batch=1, samples=max(2 * transform.n_fft, 2 * SMALL["n_fft"], transform.shortest(3)))

    @property
    def in_float64(self) -> "Case":
        return replace(self, dtype="float64", mode=PLAIN)

    @property
    def declared_unsupported(self) -> str | None:
        needs = [self.device_type, self.dtype, self.mode.name]
        if self.transform.n_fft % 2:
            needs.append("odd_sizes")
        return next((feature for feature in needs if not self.supports(feature)), None)

    def supports(self, feature: str) -> bool:
        return feature not in self.implementation.unsupported


@dataclass(frozen=True)
class Suite:
    path: Path | None
    name: str  # as the user would type it
    cases: tuple[Case, ...]
    threshold: float
    budget: float | None
    build: tuple[str, ...]
    paths: tuple[str, ...]
    idle_entries: tuple[str, ...]  # known issues and acceptances that match no case
    recordings: tuple[Path, ...]
    jobs: int | None = None  # cases to verify at once, where the user chose
    interleaves: bool = True
    interleaving_budget: float | None = None  # seconds, where the user chose
    patterns: tuple[str, ...] = ()  # --case
    shard: tuple[int, int] = (1, 1)


def join_axes(axes: dict[str, str], *without: str) -> str:
    return ",".join(f"{name}={label}" for name, label in axes.items() if name not in without)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
