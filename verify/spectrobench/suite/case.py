"""A case: one point of a suite, with everything needed to build, check and time it.

Cases are pickled to workers, whose environment may hold only torch and NumPy.
"""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from spectrobench.stages import ArrayFile, BelowPeak, PeakOver, Power, Reach, Stage
from spectrobench.suite.kinds import KINDS, STREAMS_LACK, SubjectKind
from spectrobench.suite.modes import PLAIN, Mode, unless_plain
from spectrobench.suite.values import resolved
from spectrobench.transforms.named import Definition
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Transform

PASSES = ("forward", "backward", "forward_backward")  # what is timed of each case
SMALL = {"n_fft": 16, "win_length": 16, "hop_length": 8, "n_mels": 3}  # the parameters of `Case.small`

# The remarks that a report may make about a case.
COUPLED = "{}'s clips are coupled: the peak is taken over the batch, so a loud clip changes a quiet one"
BY_REFERENCE = "the evidence is the reference {}, and not the independent oracle"
WITH_PARAMETERS = "the timed backward includes the gradients of a module's trainable parameters"


@dataclass(frozen=True)
class CallingConvention:
    """How an implementation is called, and how its result is read. All fields but the first are keys of the suite."""

    key: str = "factory"  # the one of `SOURCE_KEYS` under which the suite names it
    keywords: dict[str, Any] | None = None
    call_keywords: dict[str, Any] | None = None
    layout: str = "bands_frames"
    select: int | str | None = None
    one_clip: bool | Literal["flat"] = False
    channel_axis: bool | Literal["last"] = False
    arrays: str = "torch"
    stream: bool = False

    @property
    def is_function(self) -> bool:
        return self.key == "function"


@dataclass(frozen=True)
class Implementation:
    name: str
    source: str  # "module:name" of its factory or function, its ONNX file, or its command
    unsupported: tuple[str, ...] = ()
    floor_add: float = 0.0
    floor_clamp: float = 0.0
    takes_log: bool = False
    peak_over: PeakOver | None = None
    convention: CallingConvention = CallingConvention()
    folder: str = "."  # the suite's folder in the working tree, to which a file or a command is relative
    sweep: str = ""  # the name of the suite's entry, if its `sweep` made this implementation
    settings: dict[str, Any] = field(default_factory=dict)  # its combination of that sweep's values

    @property
    def kind(self) -> SubjectKind:
        return KINDS.get(self.convention.key) or KINDS[self.convention.arrays]

    @property
    def lacks(self) -> dict[str, str]:
        """The features, devices and modes that it cannot have whatever it declares, each with the reason."""
        return self.kind.lacks | STREAMS_LACK if self.convention.stream else self.kind.lacks

    def as_declared(self, stage: Stage) -> Stage:
        """Return the stage with the floor or peak that the implementation declares."""
        if isinstance(stage, Power) and (self.floor_add or self.floor_clamp):
            return replace(stage, add=self.floor_add, floor=self.floor_clamp)
        if isinstance(stage, BelowPeak) and self.peak_over:
            return replace(stage, over=self.peak_over)
        return stage


@dataclass(frozen=True)
class Recording:
    """Clips of mono float32 samples. They are decoded once, so that workers need no audio library."""

    digest: str
    paths: tuple[str, ...] = field(compare=False)  # as text, since a pickled Path does not load in every Python
    remarks: tuple[str, ...]  # why a clip is silent, if one is
    clips: tuple[bytes, ...] = field(repr=False)

    def is_looped(self, batch: int, samples: int) -> bool:
        """Whether any clip is too short for the rows that it fills in a batch of this shape."""
        for index, clip in enumerate(self.clips):
            rows = len(range(index, batch, len(self.clips)))
            if len(clip) // 4 < rows * samples:  # a sample has four bytes
                return True
        return False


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
    axes: dict[str, str]  # the labels of n_fft, and of whatever else varies within the benchmark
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
    chunk: int = 0  # the samples in each timed call of a stream, and 0 for any other implementation
    parameter_gradients: bool = False  # whether a timed backward includes them
    accepted: str | None = None  # why a gate may leave it uncompared
    version_hash: str = ""  # hash of the benchmark's settings that are not axes; asv's `version`

    @property
    def id(self) -> str:
        parts = [self.benchmark, self.implementation.name, join_axes(self.axes), self.device, self.dtype]
        return "/".join(filter(None, parts + unless_plain(self.mode.name)))

    @property
    def point(self) -> tuple[str, ...]:
        """A key that is equal for cases that differ in their implementation alone."""
        return self.benchmark, join_axes(self.axes), self.device, self.dtype, self.mode.name

    @cached_property
    def transform(self) -> Transform:
        return self.definition.build(self.keywords, self.implementation.as_declared)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords that the factory or function is called with."""
        return self.arguments_without_settings | resolved(self.implementation.settings, self.sample_rate)

    @property
    def arguments_without_settings(self) -> dict[str, Any]:
        own = self.implementation.convention.keywords
        if own is None:
            return self.definition.naming.written(self.keywords)
        return resolved(own, self.sample_rate, self.definition.variables(self.keywords))

    @property
    def call_keywords(self) -> dict[str, Any]:
        """The keywords that each call gets beside its input."""
        own = self.implementation.convention.call_keywords or {}
        return resolved(own, self.sample_rate, self.definition.variables(self.keywords))

    @property
    def factories(self) -> tuple[str, ...]:
        """The Python code that the case names: the implementation's factory, and the reference's if there is one."""
        own = self.implementation.source if self.implementation.kind.is_python else None
        return tuple(filter(None, [own, self.transform.reference]))

    @property
    def array_files(self) -> list[ArrayFile]:
        """The banks and windows that its stages have as data."""
        return [file for stage in self.transform.every_stage if (file := getattr(stage, "file", None))]

    @property
    def signals(self) -> Signals:
        clips = self.recording.clips if self.recording else ()
        signals = Signals(self.seed, self.dtype, (self.batch, self.samples), clips)
        return replace(signals, lengths=self.transform.chains[0].unequal_lengths(signals)) if self.ragged else signals

    @property
    def has_coupled_clips(self) -> bool:
        """Whether the features of one clip depend on the other clips in its batch."""
        return any(chain.reach == Reach.BATCH for chain in self.transform.chains)

    @property
    def remarks(self) -> tuple[str, ...]:
        """What every report says about the case, whatever its verdict."""
        remarks = []
        if self.transform.reference:
            remarks.append(BY_REFERENCE.format(self.transform.reference))
        if self.has_coupled_clips:
            remarks.append(COUPLED.format(self.implementation.name))
        if self.parameter_gradients:
            remarks.append(WITH_PARAMETERS)
        if self.recording:
            remarks += self.recording.remarks
        return tuple(remarks)

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]

    @property
    def passes(self) -> tuple[str, ...]:
        """The passes that are timed."""
        if self.implementation.kind.why_not_timed:
            return ()
        return PASSES if self.supports("backward") else PASSES[:1]

    @property
    def audio_seconds(self) -> float:
        return self.batch * self.samples / self.sample_rate

    @property
    def identity(self) -> str:
        """A hash that is equal for two cases that ask the same of an implementation, however their suites are laid out.

        A gate uses it to find a case in the baseline's suite. It is not stored.
        """
        what = (self.definition.name, self.definition.written, self.definition.values(self.keywords))
        shape = (self.batch, self.samples, self.ragged, self.chunk)
        how = (self.device, self.dtype, self.mode.name, self.threads, self.parameter_gradients)
        return digest((self.benchmark, self.implementation.name, what, shape, how))

    @property
    def small(self) -> "Case":
        """The case that gradcheck runs: a few frames of one clip, with tiny parameters where that is safe."""
        keywords = dict(self.keywords)
        convention = self.implementation.convention
        has_own_keywords = convention.keywords is not None or convention.call_keywords or self.implementation.settings
        if self.definition.shrinks and not has_own_keywords:
            if "n_fft" in keywords:
                keywords = {key: SMALL.get(key, value) for key, value in keywords.items()}
            if "pad" in keywords:
                keywords["pad"] = min(keywords["pad"], 2)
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
        """The first feature that the case needs and its implementation has declared unsupported, if any."""
        needs = [self.device_type, self.dtype, self.mode.name]
        if self.transform.n_fft % 2:
            needs.append("odd_sizes")
        return next((feature for feature in needs if not self.supports(feature)), None)

    def supports(self, feature: str) -> bool:
        """Whether neither the suite nor the implementation's kind rules the feature out. Checks ask `Subject.lacks`."""
        return feature not in self.implementation.unsupported and feature not in self.implementation.lacks


@dataclass(frozen=True)
class Suite:
    path: Path | None
    name: str  # as the user would type it
    cases: tuple[Case, ...]
    threshold: float  # `gate.threshold`
    budget: float | None  # `gate.budget`
    build: tuple[str, ...]  # `project.build`
    paths: tuple[str, ...]  # `project.paths`
    idle_entries: tuple[str, ...]  # known issues and acceptances that match no case
    data_files: tuple[Path, ...]  # its recordings, banks and windows
    # The rest comes from the command line.
    jobs: int | None = None  # cases to verify at once
    interleaves: bool = True
    interleaving_budget: float | None = None  # in seconds
    patterns: tuple[str, ...] = ()  # --case
    shard: tuple[int, int] = (1, 1)


def join_axes(axes: dict[str, str], *without: str) -> str:
    return ",".join(f"{name}={label}" for name, label in axes.items() if name not in without)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
