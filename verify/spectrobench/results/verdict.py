"""What was found about a case."""

from dataclasses import dataclass, field
from typing import Any, Literal

from spectrobench.catalog import ABOUT_THE_TIMED_CALL
from spectrobench.results.check import Check
from spectrobench.results.measurements import Comparison, GpuState, Interval, Timing
from spectrobench.results.picture import Picture
from spectrobench.suite.case import Case, join_axes

Status = Literal["pass", "fail", "error", "known", "unsupported", "skipped"]


@dataclass(frozen=True)
class Verdict:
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
    meaning: str
    status: Status
    reason: str | None = None
    stopped_in: str | None = None  # the step that crashed, hung or raised
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()
    strict_mode: str | None = None  # whether torch's strict deterministic mode accepts the case
    timings: dict[str, Timing | None] | None = None
    measures: dict[str, dict[str, float]] | None = None
    comparison: Comparison | None = None
    rerun: str | None = None
    suite: str | None = None  # the name of the file that it came from
    graph: str | None = None  # the case's place on asv's site
    gpu: str | None = None  # the card's name
    gpu_state: GpuState | None = None
    origins: dict[str, str] = field(default_factory=dict)  # packages, and where they were imported from
    variables: str = ""  # those that asv's matrix set, as NAME=value
    together: tuple[str, ...] = ()  # the axes of which only some combinations occur
    reference: str | None = None  # the user's factory, where that stood in for the oracle
    parameter_gradients: bool = False  # whether the timed backward includes them
    created: str | None = None  # in a stored record, which may hold several runs
    frames: tuple[str, ...] = ()  # of the user's code, if an exception stopped it
    printed: tuple[str, ...] = ()  # by a case that is wrong: its first and last distinct lines
    picture: Picture | None = None  # of the first failure that has one
    against: str | None = None  # the implementation that its speed-ups compare with
    chain: tuple[str, ...] = ()  # its stages, or a loss's terms, as a suite writes them
    diagnosis_error: str | None = None  # what stopped the search for a cause
    seconds: float | None = None  # that verifying it took

    @classmethod
    def of(cls, case: Case, status: Status, reason: str | None = None, **found: Any) -> "Verdict":
        names = "id benchmark axes together batch samples device dtype threads meaning parameter_gradients".split()  # noqa: SIM905
        found |= {name: getattr(case, name) for name in names}
        found |= {"transform": case.definition.name, "implementation": case.implementation.name, "mode": case.mode.name}
        params = {"n_fft": case.transform.n_fft, **case.keywords}
        return cls(params=params, reference=case.transform.reference, status=status, reason=reason, **found)

    @property
    def label(self) -> str:
        return f"{self.id} [{self.variables}]" if self.variables else self.id

    @property
    def point(self) -> tuple[str | None, ...]:
        """Equal for the verdicts that differ in their implementation alone."""
        return self.suite, self.benchmark, join_axes(self.axes), self.device, self.dtype, self.mode, self.variables

    def check(self, name: str) -> Check | None:
        return next((check for check in self.checks if check.name == name), None)

    def timing(self, name: str) -> Timing | None:
        return (self.timings or {}).get(name)

    def ratio(self, name: str, kind: str) -> Interval | None:
        """A pass's "relative" or "speedup"."""
        return timing.interval(kind) if (timing := self.timing(name)) else None

    def measure(self, name: str, key: str) -> float | None:
        return (self.measures or {}).get(name, {}).get(key)

    @property
    def share(self) -> float | None:
        """The largest share of its limit that value or gradient uses: the margin to watch for drift."""
        shares = [c.share for c in self.checks if c.name in ("value", "gradient") and c.error is not None]
        return min(max(shares), 1e30) if shares else None

    @property
    def launch_bound(self) -> list[str]:
        """The passes that take the host longer to launch than the device to run."""
        timed = {name: some for name, some in (self.measures or {}).items() if "launch_time" in some}
        return [name for name, some in timed.items() if some["launch_time"] > some["device_time"]]

    @property
    def disturbed(self) -> bool:
        return bool(self.gpu_state and self.gpu_state.disturbances)

    @property
    def ran(self) -> bool:
        return self.status not in ("skipped", "unsupported")

    @property
    def was_prevented(self) -> bool:
        """Whether a broken installation, or a fault of spectrobench itself, kept it from being verified."""
        return self.status == "skipped" and self.stopped_in is not None

    @property
    def wrong(self) -> bool:
        return self.status in ("fail", "error")

    @property
    def faulty(self) -> bool:
        """Wrong, whether or not the suite knows."""
        return self.wrong or self.status == "known"

    @property
    def counts(self) -> bool:
        """Whether this case may be timed. Every timing passes through here."""
        if self.status != "known":
            return self.status == "pass"
        waived = {check.name for check in self.checks if check.status == "known"}
        if self.parameter_gradients and "parameters" in waived:
            return False
        return not self.stopped_in and not waived & ABOUT_THE_TIMED_CALL
