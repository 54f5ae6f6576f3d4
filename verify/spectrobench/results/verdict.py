"""A verdict: everything that was found about one case, and so whether it may be timed."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from spectrobench.results.check import Check, Picture
from spectrobench.results.measurements import Comparison, Speed
from spectrobench.suite.case import Case, join_axes
from spectrobench.suite.checks import CHECKS

Status = Literal["pass", "fail", "error", "known", "unsupported", "skipped"]

# Why a case got its status, where that was not decided by its checks. Code reads this, and people read `reason`.
VerdictKind = Literal[
    # The implementation stopped. The status is "error", or "known" if a known issue covers it.
    "exception",
    "crash",
    "timeout",
    "out_of_memory",
    "factory_not_found",
    "build_failed",
    # The status is "unsupported".
    "declared_unsupported",
    "refused",
    # The status is "skipped".
    "device_absent",
    "not_in_commit",
    "broken_installation",
    "internal_error",
]


@dataclass(frozen=True)
class CaseInfo:
    """What a report says about a case. Unlike a `Case`, it holds only plain values, so it can be stored."""

    id: str
    benchmark: str
    implementation: str
    transform: str
    params: dict[str, Any]
    axes: dict[str, str]
    batch: int
    samples: int
    device: str
    dtype: str
    mode: str
    threads: int
    version_hash: str
    together: tuple[str, ...] = ()  # the axes of which only some combinations occur
    reference: str | None = None  # the user's factory, where that stood in for the oracle
    parameter_gradients: bool = False  # whether the timed backward includes them
    chain: tuple[str, ...] = ()  # its stages, or a loss's terms, as a suite writes them
    suite: str | None = None  # the name of the file that it came from
    variables: str = ""  # the environment variables that asv's matrix set, as NAME=value
    why_not_timed: str | None = None  # set where it is never timed, whatever its verdict
    has_backward: bool = True
    chunk: int = 0  # the samples in each timed call of a stream, and 0 for any other implementation
    chunk_seconds: float = 0.0
    sweep: str = ""  # the name of the suite's entry, if its `sweep` made this implementation
    runtime: str = ""  # torch, numpy, jax, onnx or command

    @classmethod
    def of(cls, case: Case) -> "CaseInfo":
        return cls(
            id=case.id,
            benchmark=case.benchmark,
            implementation=case.implementation.name,
            transform=case.definition.name,
            params={"n_fft": case.transform.n_fft, **case.keywords},
            axes=case.axes,
            batch=case.batch,
            samples=case.samples,
            device=case.device,
            dtype=case.dtype,
            mode=case.mode.name,
            threads=case.threads,
            version_hash=case.version_hash,
            together=case.together,
            reference=case.transform.reference,
            parameter_gradients=case.parameter_gradients,
            why_not_timed=case.implementation.kind.why_not_timed or None,
            has_backward=case.supports("backward"),
            chunk=case.chunk,
            chunk_seconds=case.chunk / case.sample_rate,
            sweep=case.implementation.sweep,
            runtime=case.implementation.kind.name,
        )

    @property
    def setting(self) -> str:
        """Its combination of a sweep's values, such as "tile=8,warps=4"."""
        return self.implementation.removeprefix(f"{self.sweep}/")

    @property
    def is_stream(self) -> bool:
        return self.chunk > 0

    @property
    def point(self) -> tuple[str | None, ...]:
        """This key is equal for cases that differ only in their implementation."""
        return self.suite, self.benchmark, join_axes(self.axes), self.device, self.dtype, self.mode, self.variables


@dataclass(frozen=True)
class Failure:
    """What helps to debug a case that went wrong. It is empty for a case that passed."""

    stopped_in: str | None = None  # the step that crashed, hung or raised
    frames: tuple[str, ...] = ()  # the traceback through the user's code, if an exception stopped it
    printed: tuple[str, ...] = ()  # the first and last distinct lines that the case printed
    picture: Picture | None = None  # from the first failed check that has one
    diagnosis_error: str | None = None  # what stopped the search for a cause


@dataclass(frozen=True)
class RunInfo:
    """Where and when a case was verified."""

    origins: dict[str, str] = field(default_factory=dict)  # packages, and where they were imported from
    runtimes: dict[str, str] = field(default_factory=dict)  # the versions of those that it used, such as jax
    gpu: str | None = None  # the card's name
    created: str | None = None  # set in a stored record, which may hold several runs
    seconds: float | None = None  # how long verifying took


@dataclass(frozen=True)
class Links:
    rerun: str | None = None  # the command that verifies this case alone
    explain: str | None = None  # the command that runs it in the foreground
    graph: str | None = None  # the case's page on asv's site


@dataclass(frozen=True, slots=True)
class AsvTiming:
    """What asv made of the samples of one pass. Times are in seconds."""

    median: float
    low: float | None  # the ends of the median's 99% interval, which a single sample leaves open
    high: float | None
    q25: float
    q75: float
    calls_per_sample: int
    count: int
    samples: tuple[float, ...] | None = None  # kept only where asv was asked to record them


# What asv's benchmarks gave for one case, by the last part of their names, such as "time_forward" or "track_noise".
# None stands for a benchmark that ran and gave no figure.
AsvResults = dict[str, AsvTiming | float | None]


@dataclass(frozen=True)
class Verdict:
    case: CaseInfo
    status: Status
    reason: str | None = None
    kind: VerdictKind | None = None
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()
    strict_mode: str | None = None  # whether torch's strict deterministic mode accepts the case
    failure: Failure = field(default_factory=Failure)
    speed: Speed = field(default_factory=Speed)
    comparison: Comparison | None = None  # with the baseline, in a gate
    run: RunInfo = field(default_factory=RunInfo)
    links: Links = field(default_factory=Links)
    asv: AsvResults | None = None  # only in a stored run, from which our rows of asv's results file are derived

    @classmethod
    def of(cls, case: Case, status: Status, reason: str | None = None, **fields: Any) -> "Verdict":
        return cls(CaseInfo.of(case), status, reason, **fields)

    @property
    def id(self) -> str:
        return self.case.id

    @property
    def label(self) -> str:
        """The id, followed by any environment variables that asv's matrix set."""
        return f"{self.id} [{self.case.variables}]" if self.case.variables else self.id

    def check(self, name: str) -> Check | None:
        return next((check for check in self.checks if check.name == name), None)

    def with_speed(self, **changes: Any) -> "Verdict":
        return replace(self, speed=replace(self.speed, **changes))

    def with_failure(self, **changes: Any) -> "Verdict":
        return replace(self, failure=replace(self.failure, **changes))

    @property
    def fraction_of_limit(self) -> float | None:
        """How much of its tolerance the timed value or gradient uses, whichever is more. Watch this for drift."""
        measured = [check for check in self.checks if check.error is not None and check.name in CHECKS]
        fractions = [check.fraction_of_limit for check in measured if CHECKS[check.name].timed_quantity]
        return min(max(fractions), 1e30) if fractions else None

    @property
    def ran(self) -> bool:
        return self.status not in ("skipped", "unsupported")

    @property
    def was_prevented(self) -> bool:
        """Whether a broken installation, or a fault of spectrobench itself, kept the case from being verified."""
        return self.kind in ("broken_installation", "internal_error")

    @property
    def wrong(self) -> bool:
        return self.status in ("fail", "error")

    @property
    def faulty(self) -> bool:
        """Whether the case is wrong, even if the suite lists that as a known issue."""
        return self.wrong or self.status == "known"

    @property
    def counts(self) -> bool:
        """Whether the results that a timing would rest on were found right. Every timing depends on this."""
        if self.status != "known":
            return self.status == "pass"
        if self.failure.stopped_in:
            return False
        waived = [CHECKS[check.name] for check in self.checks if check.status == "known" and check.name in CHECKS]
        return not any(check.withholds_timing(self.case.parameter_gradients) for check in waived)

    @property
    def is_timed(self) -> bool:
        """Whether the case counts, and is of a kind that can be timed."""
        return self.counts and not self.case.why_not_timed
