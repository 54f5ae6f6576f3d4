"""Two suites that give one benchmark name different meanings.

asv keeps one version of a name, so in one results folder each would overwrite the other's timings and graphs.
"""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from spectrobench.errors import NotMeasured, SuiteError
from spectrobench.project.git import git, locate
from spectrobench.project.project import Project, suite_file
from spectrobench.results import machine_name
from spectrobench.store import archive, json_report, records
from spectrobench.suite.case import PASSES, Suite, digest
from spectrobench.suite.load import load
from spectrobench.timing import grid, listing

# For each `benchmark.implementation`, what asv tells its histories apart by: the version and the names of the axes.
Meanings = dict[str, tuple[str, tuple[str, ...]]]
_ONE_OF_EACH = f".time_{PASSES[0]}"


@dataclass
class StoredSuite:
    """A suite that has run on one machine, known by its list of benchmarks there."""

    path: Path
    meanings: Meanings
    top: Path  # of the project, which the names of suites are relative to

    @functools.cached_property
    def version(self) -> tuple[str, str]:
        return self.path.name, digest(self.meanings)

    @functools.cached_property
    def key(self) -> str:
        """The list's name holds only a digest of the suite's folder, so the verdicts beside it are asked."""
        for record in sorted(self.path.parent.glob(f"*{records.RUN}"), key=lambda path: -path.stat().st_mtime):
            with contextlib.suppress(OSError, ValueError):
                for key in {case.suite for case in json_report.read_summary(record).cases}:
                    if key and listing.file_name(key) == self.path.name:
                        return key
        return self.path.stem

    @functools.cached_property
    def file(self) -> Path | None:
        return suite_file(self.key, self.top)

    def meanings_now(self, ran_here: bool) -> Meanings:
        """Return what the suite defines today. Where that cannot be known, it is what the suite defined when it ran."""
        if self.file:
            with contextlib.suppress(SuiteError):
                return _of_suite(load(self.file))
        elif ran_here or self._was_committed():
            return {}  # the file was renamed or deleted
        return self.meanings

    def _was_committed(self) -> bool:
        try:
            return bool(git(self.top, "--literal-pathspecs", "rev-list", "--max-count=1", "HEAD", "--", self.key))
        except NotMeasured:  # there is no repository, or the suite lay outside it
            return False


def refuse_run(results: Path, project: Project, machine: str) -> None:
    """Raise SuiteError if the project's suite would overwrite another's results, of any commit or machine."""
    ours = _of_suite(project.suite)
    for other in _stored_suites(results, project.tree or Path.cwd()):
        names = _differing(ours, other.meanings)
        if other.path.name == listing.file_name(project.suite_key) or not names:
            continue
        if names := names & _differing(ours, other.meanings_now(ran_here=other.path.parent.name == machine)):
            _refuse(names, [project.suite_key, other.key], [other])


def refuse_merge(target: Path, sources: Sequence[Path]) -> None:
    """Raise SuiteError if merging would bring two such suites together. `sources` include the target."""
    top = locate(Path.cwd())[0] or Path.cwd()
    folders: dict[tuple[str, str], set[Path]] = {}  # for each version of a suite, the results folders that hold it
    distinct: dict[tuple[str, tuple[str, str]], StoredSuite] = {}  # once a machine, since many folders hold the same
    for source in sorted(sources, key=lambda source: source != target):
        for suite in _stored_suites(source, top):
            folders.setdefault(suite.version, set()).add(source)
            distinct.setdefault((suite.path.parent.name, suite.version), suite)

    def meanings_now(suite: StoredSuite, successor: StoredSuite) -> Meanings:
        return suite.meanings_now(ran_here=suite.path.parent == target / machine_name() and bool(successor.file))

    for one, other in itertools.combinations(distinct.values(), 2):
        are_together_already = folders[one.version] & folders[other.version]
        names = _differing(one.meanings, other.meanings)
        if one.path.name == other.path.name or are_together_already or not names:
            continue
        if names := names & _differing(meanings_now(one, other), meanings_now(other, one)):
            _refuse(names, [one.key, other.key], [one, other])


def _refuse(names: set[str], keys: list[str], stored: list[StoredSuite]) -> NoReturn:
    shown = ", ".join(sorted(names)[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    sentences = [
        f"the suites {' and '.join(keys)} define {shown} differently, "
        "so in one results folder each would overwrite the other's timings and graphs. Nothing was written.",
        'Rename the benchmark in one suite, or keep their results apart with another "results_dir" for asv.',
        *(f"If {suite.key} is no longer in use, delete {suite.path}." for suite in stored),
    ]
    raise SuiteError(" ".join(sentences))


def _stored_suites(results: Path, top: Path) -> list[StoredSuite]:
    """Damaged lists are passed over here. Merging and publishing name them."""
    found = archive.read_all(results.glob(f"*/*{listing.SUFFIX}"), listing.read, {})
    return [StoredSuite(path, _of_listing(entries), top) for path, entries in found.items()]


def _of_suite(suite: Suite) -> Meanings:
    return _of_listing({name: entry.attributes() for name, entry in grid.layout(suite.cases).items()})


def _of_listing(entries: listing.Listing) -> Meanings:
    timed = {name: entry for name, entry in entries.items() if name.endswith(_ONE_OF_EACH)}
    return {name.removesuffix(_ONE_OF_EACH): listing.kind(entry) for name, entry in timed.items()}


def _differing(one: Meanings, other: Meanings) -> set[str]:
    return {name for name in one.keys() & other.keys() if one[name] != other[name]}
