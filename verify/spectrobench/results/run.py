"""What one command found: its verdicts, where they come from, and the exit code that follows."""

import os
import platform
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from spectrobench.errors import Exit
from spectrobench.results.measurements import METRIC_TITLES, WITHOUT_EVIDENCE, Comparison
from spectrobench.results.selection import Selection, gaps, now
from spectrobench.results.speedup import speedup_summaries, time_ratio_in_words
from spectrobench.results.verdict import Verdict

SCHEMA = 1  # the format of JSON reports and stored records
WORKING_TREE = "worktree"  # stands in for a commit hash where the code is not committed
IF_MEANT = "If that is meant, list the case under `gate.accept`"


class Objection(NamedTuple):
    """One reason why a run is not green, with the exit code that it leads to."""

    code: Exit
    reason: str


@dataclass(frozen=True)
class Baseline:
    """What a gate compared with, and by which rule."""

    label: str  # the revision or interpreter, as the user gave it
    threshold: float  # in percent
    strict: bool = False
    commit: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    unusable: str | None = None  # why it could not be run, if so
    dropped: tuple[str, ...] = ()  # the ids of its cases that the suite no longer has
    notes: tuple[str, ...] = ()
    origins: dict[str, str] = field(default_factory=dict)  # packages, and where they were imported from
    runtimes: dict[str, str] = field(default_factory=dict)  # the versions of those that its cases used
    is_interpreter: bool = False  # the label names another Python, and not a revision
    own_cases: tuple[str, ...] = ()  # the ids of the timed cases that run the project's code. One must be compared


@dataclass(frozen=True)
class Report:
    """What one command found. A stored record is a report too, and may join several commands."""

    suite: str
    environment: dict[str, str]
    cases: tuple[Verdict, ...]
    machine: str
    commit: str | None = None
    uncommitted: bool = False
    required: tuple[str, ...] = ()  # the devices named by --require
    baseline: Baseline | None = None
    created: str = field(default_factory=now)
    command: str | None = None
    selections: tuple[Selection, ...] = ()  # one for each command that went into it
    problems: tuple[str, ...] = ()  # what stopped the command, or could not be written

    @property
    def gaps(self) -> list[str]:
        """The reasons why the report does not stand for the whole suite."""
        return list(gaps(self.selections, committed=not self.uncommitted))

    @property
    def counts(self) -> Counter[str]:
        """The number of cases with each status."""
        return Counter(verdict.status for verdict in self.cases)

    @property
    def runtimes(self) -> list[tuple[str, str]]:
        """The name and version of each runtime that a case used. A record that joins runs may hold two versions."""
        return sorted({runtime for verdict in self.cases for runtime in verdict.run.runtimes.items()})

    @property
    def exit_code(self) -> Exit:
        objections = self.objections
        return objections[0].code if objections else Exit.PASSED

    @property
    def objections(self) -> list[Objection]:
        """Every reason why the run is not green. The gravest, which has the lowest exit code, comes first."""
        objections = [objection for verdict in self.cases for objection in self.objections_to(verdict)]
        for reason in (*self.problems, *self._missing_devices(), self._missing_evidence()):
            if reason is not None:
                objections.append(Objection(Exit.NOT_MEASURED, reason))
        return sorted(objections, key=lambda objection: objection.code)

    def objections_to(self, verdict: Verdict) -> list[Objection]:
        if verdict.wrong:
            return [Objection(Exit.WRONG, f"{verdict.label}: {verdict.reason}")]
        if verdict.was_prevented:
            return [Objection(Exit.NOT_MEASURED, f"{verdict.label}: {verdict.reason}")]

        comparison = verdict.comparison
        if comparison is None:
            if verdict.counts and self.baseline and not self.baseline.unusable:
                return [Objection(Exit.NOT_MEASURED, f"{verdict.id}: not compared: there is no result")]
            return []
        if comparison.outcome == "not run" and self._has_run(verdict.case.benchmark, verdict.case.implementation):
            return []  # it ran in another shard of the same decision
        objections = []
        if comparison.outcome in WITHOUT_EVIDENCE:
            objections.append(Objection(Exit.NOT_MEASURED, f"{verdict.id}: {comparison.outcome}: {comparison.reason}"))
        if self.baseline:
            objections += _objections_to_speed(verdict.id, comparison, self.baseline)
        if comparison.delay and comparison.delay.blocks:
            reason = f"{comparison.delay.rise_in_words()}. {IF_MEANT}"
            objections.append(Objection(Exit.SLOWER, f"{verdict.id}: {reason}"))
        return objections

    def why_slower(self, verdict: Verdict) -> list[str]:
        """The reasons for which a case blocks the release by its speed or its delay."""
        return [reason for code, reason in self.objections_to(verdict) if code == Exit.SLOWER]

    def _has_run(self, benchmark: str, implementation: str) -> bool:
        return any(
            verdict.ran and verdict.case.benchmark == benchmark and verdict.case.implementation == implementation
            for verdict in self.cases
        )

    def _missing_devices(self) -> Iterator[str]:
        for device in self.required:
            on_device = [verdict for verdict in self.cases if is_named_by(verdict.case.device, device)]
            skipped = [verdict for verdict in on_device if verdict.status == "skipped"]
            if not on_device:
                yield f"{device} is required, but was not measured: no selected case uses it"
            elif skipped or not any(verdict.ran for verdict in on_device):
                yield f"{device} is required, but was not measured: {(skipped or on_device)[0].reason}"

    def _missing_evidence(self) -> str | None:
        """Say why the command did not measure what it is for, even though no single case is at fault."""
        if self.baseline and self.baseline.unusable:
            return f"the baseline is unusable: {self.baseline.unusable}"
        if self.problems or any(verdict.wrong or verdict.was_prevented for verdict in self.cases):
            return None  # these already say why nothing else was measured
        if not self.cases:
            return "no case was selected"
        if not any(verdict.ran for verdict in self.cases):
            return "no case ran"
        if self.command == "compare" and not any(summary.passes for summary in speedup_summaries(self.cases)):
            return "no two implementations were compared"
        # Of a case that is never timed, only its verdict is asked. That is no evidence for the other cases.
        to_be_timed = [verdict for verdict in self.cases if not verdict.case.why_not_timed]
        if to_be_timed and self.baseline:
            return self._missing_comparison(to_be_timed, self.baseline)
        if to_be_timed and self.command == "run":
            return _missing_timing(to_be_timed)
        return None

    def _missing_comparison(self, to_be_timed: list[Verdict], baseline: Baseline) -> str | None:
        compared = {verdict.id for verdict in to_be_timed if verdict.comparison and verdict.comparison.passes}
        if not compared:
            is_mixed = len(to_be_timed) < len(self.cases)
            return f"no case{' that can be timed' if is_mixed else ''} was compared with the baseline"
        if baseline.own_cases and compared.isdisjoint(baseline.own_cases):
            return (
                "only third-party code was compared with the baseline, which says nothing about this project. "
                f"To go without, list its own cases, such as {baseline.own_cases[0]}, under `gate.accept`"
            )
        return None


def _missing_timing(to_be_timed: list[Verdict]) -> str | None:
    if any(verdict.counts for verdict in to_be_timed):
        return None
    if any(verdict.ran for verdict in to_be_timed):
        return "no case was timed: a known issue withholds each timing"
    first = to_be_timed[0]
    return f"no case that can be timed ran: {first.label} is {first.status}: {first.reason}"


def _objections_to_speed(case_id: str, comparison: Comparison, baseline: Baseline) -> list[Objection]:
    """Object to each pass that is slower. If none is, object to those that are too doubtful to let through."""
    slower = []
    doubtful = []
    for pass_name, ratio in comparison.passes.items():
        title = METRIC_TITLES.get(pass_name, pass_name)
        change = time_ratio_in_words(ratio.ratio, ratio.low, ratio.high)
        if ratio.statistic == "mean":
            change += " by the mean, since calls differ in length"
        if ratio.outcome == "slower":
            slower.append(Objection(Exit.SLOWER, f"{case_id}: {title} is {change}"))
        elif ratio.outcome == "inconclusive" and ratio.ratio > 1 + baseline.threshold / 100:
            reason = f"{title} is inconclusive, but looks {change}. Raise --budget"
            doubtful.append(Objection(Exit.NOT_MEASURED, f"{case_id}: {reason}"))
        elif ratio.outcome == "inconclusive" and baseline.strict:
            doubtful.append(Objection(Exit.NOT_MEASURED, f"{case_id}: {title} is inconclusive, under --strict"))
    return slower or doubtful


def is_named_by(device: str, required: str) -> bool:
    """Any CUDA device meets a requirement of `cuda`, and plain `cuda` meets one of `cuda:0`."""
    return required in (device, device.partition(":")[0], f"{device}:0")


def machine_name(given: str | None = None) -> str:
    """Return this machine's name in records. It names a folder and is shown in asv's pages, so it is kept plain."""
    name = given or os.environ.get("SPECTROBENCH_MACHINE") or platform.node()
    return re.sub(r"[^\w.+ -]", "_", name).strip(". ") or "machine"


def cpu_model() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (model := re.search(r"model name\s*:\s*(.+)", cpuinfo.read_text())):
        return model[1]
    return platform.processor() or platform.machine()


def versions(environment: dict[str, str], runtimes: Iterable[tuple[str, str]] = ()) -> str:
    """List the versions that bear on results, as in "torch 2.4.1, numpy 2.0.0"."""
    names = ("torch", "torchaudio", "numpy", "python", "cuda")
    present = [(name, environment[name]) for name in names if environment.get(name, "none") != "none"]
    return ", ".join(f"{name} {version}" for name, version in (*present, *runtimes))
