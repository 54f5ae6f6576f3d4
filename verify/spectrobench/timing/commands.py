"""This module carries out `spectrobench run`, `publish` and `merge`. The first two drive asv from this process."""

import contextlib
import io
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from asv.commands.run import Run
from asv.config import Config
from asv.results import Results
from asv.util import ProcessError, UserError

from spectrobench.errors import NotMeasured, SpectrobenchError
from spectrobench.project.project import Project
from spectrobench.project.workspace import ENVIRONMENT_TYPE, Workspace
from spectrobench.report import wording
from spectrobench.results import WORKING_TREE, Report, Verdict
from spectrobench.store import archive, gate_records, json_report, migration, records
from spectrobench.suite.case import Case
from spectrobench.system import console
from spectrobench.system.files import write_atomically
from spectrobench.timing import plugin, results_file, site, suites
from spectrobench.timing.asv_requests import BENCHMARKS
from spectrobench.timing.results_file import MACHINE_FILE, ResultsByCase
from spectrobench.timing.session import Session
from spectrobench.verification.interpreter import Interpreter


def run(
    workspace: Workspace,
    project: Project,
    cases: Sequence[Case],
    python: Interpreter,
    machine: str | None,
    rounds: int | None,
) -> list[Verdict]:
    """Verify and time the working tree through `asv run`, and store the record."""
    commit = WORKING_TREE if project.uncommitted else project.head
    attributes = {"rounds": rounds} if rounds else None
    with _quiet_asv(workspace) as conf, contextlib.closing(Session(project, cases, python)) as session:
        site.refuse_foreign_folder(conf)
        conf.spectrobench_session = session
        conf.environment_type = ENVIRONMENT_TYPE
        conf.benchmark_dir = BENCHMARKS
        Run.run(conf, range_spec=[commit], machine=machine, attribute=attributes, pull=False)
        return session.verdicts()


def publish(workspace: Workspace) -> Path:
    """Write the site from the stored results, and return its folder."""
    with _quiet_asv(workspace) as conf:
        skipped = site.publish(conf, pull=False)
    for path, cause in skipped.items():
        console.warn(f"skipped {path}: {cause}")
    return Path(conf.html_dir)


@contextlib.contextmanager
def _quiet_asv(workspace: Workspace) -> Iterator[Config]:
    """Give asv's configuration, and drop what asv prints meanwhile: our table says the same."""
    plugin.setup()
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        with contextlib.redirect_stdout(io.StringIO()), plugin.interruptions_restored():
            yield Config.from_json(workspace.config | {"dvcs": site.Commits.dvcs})
    except (UserError, ProcessError) as error:
        raise NotMeasured(f"asv: {error}") from None


def results_folder(given: Path, workspace: Workspace) -> Path:
    """Find the results folder that the user means, who may also give the project or the `.asv` around it."""
    candidates = [given / ".asv/results", given / "results", given]
    if not workspace.results.is_absolute():
        candidates.insert(0, given / workspace.results)
    patterns = MACHINE_FILE, f"*{records.RUN}", f"*{records.GATE}"
    for folder in candidates:
        if os.path.isdir(folder) and any(any(folder.glob(f"*/{pattern}")) for pattern in patterns):
            return folder.resolve()
    raise SpectrobenchError(f"{given}: no results here. Give a folder such as a job's .asv/results.")


@dataclass
class Merge:
    """This joins results folders into a target. The other folders are only read."""

    target: Path
    skipped: archive.Skipped = field(default_factory=dict)

    def take(self, sources: Sequence[Path]) -> Iterator[str]:
        """Join the sources into the target, and yield lines that say what it now holds."""
        plugin.setup()  # so that asv saves atomically
        target = self.target.resolve()
        others = sorted(set(sources) - {target})
        folders = sorted([*others, target])
        suites.refuse_clashing_merge(target, folders)
        records.create_results_folder(self.target)
        self._merge_lists(folders, Path(suites.ASV_LIST))
        machines = {path.parent.name for source in others for path in source.glob("*/*.*") if path.is_file()}
        for machine in sorted(machines):
            paths = [path for source in others for path in (source / machine).glob("*")]
            with records.machine_lock(self.target, machine):
                yield from self._merge_machine(folders, machine, {Path(machine, path.name) for path in paths})
            gate_paths = [path for path in paths if path.suffix == records.GATE]
            if gates := archive.read_all(gate_paths, gate_records.read, self.skipped):
                gate_records.add(self.target, machine, gates.values())
        for decision in archive.gates(self.target, self.skipped):
            yield f"gate on {decision.machine}, {wording.code(decision)}: {wording.decision(decision, joined=True)}"
            yield from (f"  {gap}" for gap in decision.gaps)
            yield from (f"  {reason}" for _, reason in decision.objections)

    def _merge_machine(self, folders: Sequence[Path], machine: str, names: set[Path]) -> Iterator[str]:
        """Merge one machine's files, other than its gates. `names` are relative to each results folder."""
        description = Path(machine, MACHINE_FILE)
        self._merge_descriptions(folders, description)
        for name in sorted(names):
            if name.suffix == suites.LIST_SUFFIX:
                self._merge_lists(folders, name)
        runs = {name.with_suffix(".json") for name in names if name.suffix in (".json", records.RUN)}
        for name in sorted(runs - {description}):
            if record := self._merge_run(folders, name):
                yield f"run on {record.machine}, {wording.code(record)}: {wording.counts(record)}"
                yield from (f"  {gap}" for gap in record.gaps)
                yield from (f"  {verdict.label}: {verdict.reason}" for verdict in record.cases if verdict.wrong)

    def _merge_lists(self, folders: Sequence[Path], name: Path) -> None:
        if lists := suites.lists_newest_first(_existing(folders, name), self.skipped):
            self._write_as_newest(name, suites.render_list(suites.pool(lists.values()), name.name), list(lists))

    def _merge_descriptions(self, folders: Sequence[Path], name: Path) -> None:
        machine = name.parent.name
        found = archive.read_all(_existing(folders, name), results_file.read_machine, self.skipped)
        matching = {path: description for path, description in found.items() if description["machine"] == machine}
        if matching:
            for path in sorted(found.keys() - matching.keys()):
                self.skipped[str(path)] = f"it describes another machine, {found[path]['machine']}"
            found = matching
        if len({str(description.get("cpu")) for description in found.values()}) > 1:
            console.warn(f"{machine} stands for different CPUs, whose timings do not compare. Name each apart.")
        if found:
            newest = max(found, key=lambda path: (path.stat().st_mtime_ns, path.read_bytes()))
            self._write_as_newest(name, newest.read_text(encoding="utf-8"), [newest])

    def _write_as_newest(self, name: Path, text: str, originals: Sequence[Path]) -> None:
        """These files hold no date, so their age on disk decides between them, and it must survive the merge."""
        newest = max(path.stat().st_mtime_ns for path in originals)
        write_atomically(self.target / name, text)
        os.utime(self.target / name, ns=(newest, newest))

    def _merge_run(self, folders: Sequence[Path], name: Path) -> Report | None:
        """Join the records of one commit and environment, and derive asv's file of that `name` from the result."""
        record_name = name.with_suffix(records.RUN)
        reports = archive.read_all(_existing(folders, record_name), json_report.read, self.skipped)
        files = self._read_results_files(folders, name)
        if any(str((self.target / each).resolve()) in self.skipped for each in (name, record_name)):
            return None  # what cannot be read is not overwritten
        for path, results in files.items():
            if path.with_suffix(records.RUN) not in reports and results_file.has_timings(results):
                self.skipped[str(path)] = "its timings have no verdicts"
        parts = []
        for path, report in reports.items():
            parts.append(migration.with_asv_results(report, ResultsByCase(files.get(path.with_suffix(".json")))))
        record = records.join(parts) if parts else None
        if record:
            records.write(self.target / record_name, record)
        if files:
            joined = results_file.join(list(files.values()))
            results_file.derive_rows(joined, json_report.summarize(record).cases if record else [])
            results_file.save_as(joined, self.target, name)
        return record

    def _read_results_files(self, folders: Sequence[Path], name: Path) -> dict[Path, Results]:
        """Leave out a file that names another commit or machine than its path does, unless they all do."""

        def fits_its_path(results: Results) -> bool:
            is_of_commit = name.name.startswith(f"{results.commit_hash[:8]}-")
            return is_of_commit and results.params.get("machine") == name.parent.name

        files = archive.read_all(_existing(folders, name), results_file.read, self.skipped)
        fitting = {path: results for path, results in files.items() if fits_its_path(results)}
        if not fitting:
            return files
        for path in sorted(files.keys() - fitting.keys()):
            self.skipped[str(path)] = "it holds the results of another commit or machine"
        return fitting


def _existing(folders: Sequence[Path], name: Path) -> list[Path]:
    return [folder / name for folder in folders if (folder / name).is_file()]
