"""What one command found: its verdicts, where they come from, and the exit code that follows."""

import os
import platform
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from spectrobench.errors import Exit
from spectrobench.results.measurements import WITHOUT_EVIDENCE, Comparison
from spectrobench.results.selection import Selection, gaps, now
from spectrobench.results.speedup import speedup_summaries
from spectrobench.results.verdict import Verdict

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
    origins: dict[str, str] = field(default_factory=dict)
    own_cases: tuple[str, ...] = ()  # the ids of those that run the project's own code. One must have been compared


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
    created: str = field(default_factory=now)
    command: str | None = None
    selections: tuple[Selection, ...] = ()  # one for each command that went into it
    problems: tuple[str, ...] = ()  # what stopped the command, or could not be written

    @property
    def gaps(self) -> list[str]:
        """Why it does not stand for the whole suite."""
        return list(gaps(self.selections, committed=not self.uncommitted))

    @property
    def counts(self) -> Counter[str]:
        return Counter(case.status for case in self.cases)

    @property
    def exit_code(self) -> Exit:
        return min((code for code, _ in self.objections), default=Exit.PASSED)

    @property
    def objections(self) -> list[tuple[Exit, str]]:
        """Every reason why this run is not green, the gravest first."""
        found = [objection for case in self.cases for objection in self.objections_to(case)]
        found += [(Exit.NOT_MEASURED, reason) for reason in (*self.problems, *self._not_measured())]
        return sorted(found, key=lambda objection: objection[0])

    def objections_to(self, verdict: Verdict) -> list[tuple[Exit, str]]:
        if verdict.wrong:
            return [(Exit.WRONG, f"{verdict.label}: {verdict.reason}")]
        if verdict.was_prevented:
            return [(Exit.NOT_MEASURED, f"{verdict.label}: {verdict.reason}")]
        comparison, found = verdict.comparison, []
        if comparison is None:
            needs_one = verdict.counts and self.baseline and not self.baseline.unusable
            return [(Exit.NOT_MEASURED, f"{verdict.id}: not compared: there is no result")] if needs_one else []
        if comparison.outcome == "not run" and self._has_run(verdict.case.benchmark, verdict.case.implementation):
            return []  # in another part of a joined decision
        if comparison.outcome in WITHOUT_EVIDENCE:
            found.append((Exit.NOT_MEASURED, f"{verdict.id}: {comparison.outcome}: {comparison.reason}"))
        return found + (_objections_to_speed(verdict.id, comparison, self.baseline) if self.baseline else [])

    def _has_run(self, benchmark: str, implementation: str) -> bool:
        return any(
            c.ran and (c.case.benchmark, c.case.implementation) == (benchmark, implementation) for c in self.cases
        )

    def _not_measured(self) -> Iterator[str]:
        ran = [case for case in self.cases if case.ran]
        compared = {case.id for case in self.cases if case.comparison and case.comparison.passes}
        for device in self.required:
            wanted = [case for case in self.cases if _is_on(case, device)]
            absent = [case for case in wanted if case.status == "skipped"]
            if absent or not any(_is_on(case, device) for case in ran):
                why = (absent or wanted)[0].reason if wanted else "no selected case uses it"
                yield f"{device} is required, but was not measured: {why}"
        if self.baseline and self.baseline.unusable:
            yield f"the baseline is unusable: {self.baseline.unusable}"
        elif self.problems or any(case.wrong or case.was_prevented for case in self.cases):
            return  # these say why nothing else was measured
        elif not ran:
            yield "no case ran" if self.cases else "no case was selected"
        elif self.baseline and not compared:
            yield "no case was compared with the baseline"
        elif self.baseline and self.baseline.own_cases and compared.isdisjoint(self.baseline.own_cases):
            yield (
                "only third-party code was compared with the baseline, which says nothing about this project. "
                f"To go without, list its own cases, such as {self.baseline.own_cases[0]}, under `gate.accept`"
            )
        elif self.command == "compare" and not any(each.passes for each in speedup_summaries(self.cases)):
            yield "no two implementations were compared"
        elif self.command == "run" and not any(case.counts for case in self.cases):
            yield "no case was timed: a known issue withholds each timing"


def _objections_to_speed(case_id: str, comparison: Comparison, baseline: Baseline) -> list[tuple[Exit, str]]:
    slower, undecided = [], []
    for name, ratio in comparison.passes.items():
        change = f"{ratio.ratio - 1:.0%} slower ({ratio.low - 1:+.0%} to {ratio.high - 1:+.0%})"
        if ratio.statistic == "mean":
            change += " by the mean, since calls differ in length"
        if ratio.outcome == "slower":
            slower.append((Exit.SLOWER, f"{case_id}: {name} is {change}"))
        elif ratio.outcome == "inconclusive" and ratio.ratio > 1 + baseline.threshold / 100:
            reason = f"{name} is inconclusive, but looks {change}. Raise --budget"
            undecided.append((Exit.NOT_MEASURED, f"{case_id}: {reason}"))
        elif ratio.outcome == "inconclusive" and baseline.strict:
            undecided.append((Exit.NOT_MEASURED, f"{case_id}: {name} is inconclusive, under --strict"))
    return slower or undecided


def _is_on(verdict: Verdict, device: str) -> bool:
    """`cuda` is met by any CUDA device, and `cuda:0` by plain `cuda`."""
    return device in (verdict.case.device, verdict.case.device.partition(":")[0], verdict.case.device + ":0")


def machine_name(given: str | None = None) -> str:
    """It becomes a folder name and part of asv's pages, so only plain characters are kept."""
    name = given or os.environ.get("SPECTROBENCH_MACHINE") or platform.node()
    return re.sub(r"[^\w.+ -]", "_", name).strip(". ") or "machine"


def cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*:\s*(.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def versions(environment: dict[str, str]) -> str:
    names = ("torch", "torchaudio", "numpy", "python", "cuda")
    return ", ".join(f"{name} {environment[name]}" for name in names if environment.get(name, "none") != "none")
