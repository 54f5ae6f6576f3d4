"""Joining results folders. The sources are only read."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from asv.results import Results

from spectrobench.errors import SpectrobenchError
from spectrobench.project.workspace import Workspace
from spectrobench.report import wording
from spectrobench.results import Report
from spectrobench.store import archive, gate_records, json_report, records
from spectrobench.store.records import create_results_folder, take_turn
from spectrobench.system import console
from spectrobench.system.files import write_atomically
from spectrobench.timing import clashes, grid, listing, machines, plugin, stored


def results_folder(given: Path, workspace: Workspace) -> Path:
    """A results folder, or a project or `.asv` around one."""
    as_here = [] if workspace.results.is_absolute() else [given / workspace.results]
    for folder in (*as_here, given / ".asv/results", given / "results", given):
        patterns = machines.FILE, f"*{records.RUN}", f"*{records.GATE}"
        if os.path.isdir(folder) and any(any(folder.glob(f"*/{pattern}")) for pattern in patterns):
            return folder.resolve()
    raise SpectrobenchError(f"{given}: no results here. Give a folder such as a job's .asv/results.")


@dataclass
class Merge:
    target: Path
    skipped: dict[str, str] = field(default_factory=dict)  # files that could not be merged, with the cause

    def take(self, sources: Sequence[Path]) -> Iterator[str]:
        """Joins the sources into the target, and says what that now holds."""
        plugin.setup()  # so that asv saves atomically
        sources = sorted(set(sources) | {self.target.resolve()})
        clashes.refuse_merge(self.target.resolve(), sources)
        create_results_folder(self.target)
        self._listing(sources, Path(listing.ASV_LIST))
        foreign = [source for source in sources if source != self.target.resolve()]
        folders = {path.parent.name for source in foreign for path in source.glob("*/*.*") if path.is_file()}
        for machine in sorted(folders):
            names = {Path(machine, path.name) for source in foreign for path in (source / machine).glob("*")}
            with take_turn(self.target, machine):
                self._machine(sources, Path(machine, machines.FILE))
                for name in sorted(name for name in names if name.suffix == listing.SUFFIX):
                    self._listing(sources, name)
                runs = {name.with_suffix(".json") for name in names if name.suffix in (".json", records.RUN)}
                for name in sorted(runs - {Path(machine, machines.FILE)}):
                    yield from self._run(sources, name)
            paths = [path for source in foreign for path in (source / machine).glob(f"*{records.GATE}")]
            if gates := archive.read_all(paths, gate_records.read, self.skipped):
                gate_records.add(self.target, machine, gates.values())
        for decision in archive.gates(self.target, self.skipped):
            yield f"gate on {decision.machine}, {wording.code(decision)}: {wording.decision(decision, joined=True)}"
            yield from (f"  {line}" for line in [*decision.gaps, *(reason for _, reason in decision.objections)])

    def _listing(self, sources: Sequence[Path], name: Path) -> None:
        if found := listing.newest_first(_existing(sources, name), self.skipped):
            self._write_as_newest(name, listing.render(listing.pool(found.values()), name.name), list(found))

    def _machine(self, sources: Sequence[Path], name: Path) -> None:
        found = archive.read_all(_existing(sources, name), machines.read, self.skipped)
        if any(each["machine"] == name.parent.name for each in found.values()):
            for path in [path for path, each in found.items() if each["machine"] != name.parent.name]:
                self.skipped[str(path)] = f"it describes another machine, {found.pop(path)['machine']}"
        if len({str(each.get("cpu")) for each in found.values()}) > 1:
            console.warn(f"{name.parent} stands for different CPUs, whose timings do not compare. Name each apart.")
        if found:
            newest = max(found, key=lambda path: (path.stat().st_mtime_ns, path.read_bytes()))
            self._write_as_newest(name, newest.read_text(encoding="utf-8"), [newest])

    def _write_as_newest(self, name: Path, text: str, paths: Sequence[Path]) -> None:
        """These files hold no date, so their age on disk decides between them, and must survive."""
        newest = max(path.stat().st_mtime_ns for path in paths)
        write_atomically(self.target / name, text)
        os.utime(self.target / name, ns=(newest, newest))

    def _run(self, sources: Sequence[Path], name: Path) -> Iterator[str]:
        verdicts = name.with_suffix(records.RUN)
        reports = archive.read_all(_existing(sources, verdicts), json_report.read, self.skipped)
        timings = archive.read_all(_existing(sources, name), stored.read, self.skipped)
        for path in _misfiled(timings, name):
            self.skipped[str(path)] = "it holds the results of another commit or machine"
            del timings[path]
        if any(str((self.target / each).resolve()) in self.skipped for each in (name, verdicts)):
            return  # what cannot be read is not overwritten
        parts: list[tuple[Results, Report | None]] = []
        for path, results in timings.items():
            report = reports.get(path.with_suffix(records.RUN))
            proven = (
                {(grid.address(verdict.case), verdict.case.version_hash) for verdict in report.cases if verdict.counts}
                if report
                else set()
            )
            if stored.withhold(results, list(results.get_all_result_keys()), proven) and not report:
                self.skipped[str(path)] = "its timings have no verdicts"
            parts.append((results, report))
        joined = records.join(list(reports.values())) if reports else None
        if joined:
            records.write(self.target / verdicts, joined)
        if parts:
            results = stored.join(parts)
            stored.withdraw(results, joined.cases if joined else ())
            results._filename = str(name)
            results.save(str(self.target))
        if joined:
            yield f"run on {joined.machine}, {wording.code(joined)}: {wording.counts(joined)}"
            yield from (f"  {gap}" for gap in joined.gaps)
            yield from (f"  {verdict.label}: {verdict.reason}" for verdict in joined.cases if verdict.wrong)


def _misfiled(timings: dict[Path, Results], name: Path) -> list[Path]:
    """Find the files that name another commit or machine than their path does, if any other agrees with it."""

    def agrees(results: Results) -> bool:
        return name.name.startswith(f"{results.commit_hash[:8]}-") and results.params.get("machine") == name.parent.name

    others = [path for path, results in timings.items() if not agrees(results)]
    return others if len(others) < len(timings) else []


def _existing(sources: Sequence[Path], name: Path) -> list[Path]:
    return [source / name for source in sources if (source / name).is_file()]
