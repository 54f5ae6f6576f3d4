"""What one command found: its verdicts, where they come from, and the exit code that follows."""

import os
import platform
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from spectrobench.errors import Exit
from spectrobench.verdict import Verdict

SCHEMA = 1
WORKING_TREE = "worktree"  # stands in for a commit hash where the code is not committed


@dataclass(frozen=True)
class Baseline:
    label: str  # the revision or interpreter, as given
    threshold: float
    strict: bool = False
    commit: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    unusable: str | None = None
    dropped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    suite: str
    environment: dict[str, str]
    cases: tuple[Verdict, ...]
    machine: str
    commit: str | None = None
    uncommitted: bool = False
    required: tuple[str, ...] = ()
    baseline: Baseline | None = None
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="milliseconds"))

    @property
    def counts(self) -> Counter[str]:
        return Counter(case.status for case in self.cases)

    @property
    def exit_code(self) -> Exit:
        return min((code for code, _ in self.objections), default=Exit.PASSED)

    @property
    def objections(self) -> list[tuple[Exit, str]]:
        """Every reason why this run is not green, the gravest first."""
        found = [(Exit.WRONG, f"{case.id}: {case.reason}") for case in self.cases if case.wrong]
        for case in self.cases:
            for name, ratio in case.comparison.passes.items() if case.comparison else ():
                if ratio.outcome == "slower":
                    interval = f"{ratio.low - 1:+.0%} to {ratio.high - 1:+.0%}"
                    found.append((Exit.SLOWER, f"{case.id}: {name} is {ratio.ratio - 1:.0%} slower ({interval})"))
        return found + [(Exit.NOT_MEASURED, reason) for reason in self._not_measured()]

    def _not_measured(self) -> list[str]:
        ran = [case for case in self.cases if case.status not in ("skipped", "unsupported")]
        reasons = [] if ran else ["no case ran" if self.cases else "no case was selected"]
        for device in self.required:
            wanted = [case for case in self.cases if _is_on(case, device)]
            absent = [case for case in wanted if case.status == "skipped"]
            if absent or not any(_is_on(case, device) for case in ran):
                why = (absent or wanted)[0].reason if wanted else "no selected case uses it"
                reasons.append(f"{device} is required, but was not measured: {why}")
        if self.baseline and self.baseline.unusable:
            reasons.append(f"the baseline is unusable: {self.baseline.unusable}")
        if self.baseline and self.baseline.strict:
            undecided = [c.id for c in self.cases if c.comparison and c.comparison.outcome == "inconclusive"]
            reasons += [f"{case_id}: inconclusive, under --strict" for case_id in undecided]
        return reasons


def _is_on(case: Verdict, device: str) -> bool:
    """`cuda` is met by any CUDA device, and `cuda:0` by plain `cuda`."""
    return device in (case.device, case.device.partition(":")[0], case.device + ":0")


def machine_name(given: str | None = None) -> str:
    """It becomes a folder name and part of asv's pages, so only plain characters are kept."""
    name = given or os.environ.get("SPECTROBENCH_MACHINE") or platform.node()
    return re.sub(r"[^\w.+ -]", "_", name).strip(". ") or "machine"


def cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*:\s*(.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()
