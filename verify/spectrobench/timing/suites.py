"""This module lets several suites share one results folder.

asv keeps a single list of benchmarks, that of its last run. So each suite's list is stored too, and the lists are
pooled for the site. asv also keeps only one version of each name. Two suites that define a name differently clash:
each would overwrite the other's timings and graphs, so the second is refused.
"""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from asv.benchmarks import Benchmarks
from pydantic import BaseModel, TypeAdapter

from spectrobench.errors import NotMeasured, SuiteError
from spectrobench.project.git import git, locate
from spectrobench.project.project import Project, suite_file
from spectrobench.results import machine_name
from spectrobench.store import archive, json_report, records
from spectrobench.suite.case import Suite, digest
from spectrobench.suite.load import load
from spectrobench.system.files import write_atomically
from spectrobench.timing import definitions

ASV_LIST = "benchmarks.json"
LIST_SUFFIX = ".benchmarks"
_OF_ANOTHER_SUITE = "of_another_suite"  # marks a benchmark in asv's list that the latest run did not define

BenchmarkList = dict[str, dict[str, Any]]  # each benchmark's attributes, by its name
Signature = tuple[str, tuple[str, ...]]  # what asv tells histories apart by: the version and the parameters' names
Signatures = dict[str, Signature]  # by prefix, which is `benchmark.implementation`


class ListedBenchmark(BaseModel):
    """These are the attributes that asv needs in order to publish a benchmark."""

    name: str
    version: str | None
    type: str
    unit: str
    param_names: list[str]
    params: list[list[str]]


_LIST_ADAPTER = TypeAdapter(dict[str, ListedBenchmark])


def store_list(machine_folder: Path, suite_key: str, benchmarks: BenchmarkList) -> None:
    if benchmarks:
        name = _list_name(suite_key)
        write_atomically(machine_folder / name, render_list(benchmarks, name))


def _list_name(suite_key: str) -> str:
    name = Path(suite_key).name
    return name + LIST_SUFFIX if name == suite_key else f"{name[:100]}-{digest(suite_key)[:8]}{LIST_SUFFIX}"


def render_list(benchmarks: BenchmarkList, file_name: str) -> str:
    """Return the text for the file of that name. asv's own list also holds its format's version."""
    return json.dumps({**benchmarks, "version": Benchmarks.api_version} if file_name == ASV_LIST else benchmarks)


def _read_list(path: Path) -> BenchmarkList:
    """Read asv's list or a suite's. Raise ValueError for one that asv could not publish."""
    try:
        benchmarks = json.loads(path.read_bytes())
        if path.name == ASV_LIST:
            is_whole = isinstance(benchmarks, dict) and benchmarks.pop("version", None) == Benchmarks.api_version
        else:
            is_whole = bool(benchmarks)
        listed = _LIST_ADAPTER.validate_python(benchmarks)
    except (ValueError, RecursionError):
        raise ValueError("damaged") from None
    is_consistent = all(
        each.name == name and len(each.params) == len(each.param_names) for name, each in listed.items()
    )
    if not (is_whole and is_consistent):
        raise ValueError("damaged")
    return benchmarks


def lists_newest_first(paths: Iterable[Path], skipped: archive.Skipped) -> dict[Path, BenchmarkList]:
    """Read the lists that are sound. They hold no date, so their age on disk orders them."""
    lists = archive.read_all(paths, _read_list, skipped)
    order = sorted(lists, key=lambda path: (path.stat().st_mtime_ns, path.read_bytes()), reverse=True)
    return {path: lists[path] for path in order}


def pool(lists: Iterable[BenchmarkList]) -> BenchmarkList:
    """Join lists. Benchmarks of one signature pool their parameters' values, and otherwise the first stands."""
    pooled: BenchmarkList = {}
    for benchmarks in lists:
        for name, attributes in benchmarks.items():
            first = pooled.get(name, attributes)
            if _signature(first) == _signature(attributes):
                axes = [list(dict.fromkeys(axis + more)) for axis, more in zip(first["params"], attributes["params"])]
                pooled[name] = first | {"params": axes}
    return pooled


def _signature(attributes: dict[str, Any]) -> Signature:
    return attributes["version"], tuple(attributes["param_names"])


def with_other_suites(results: Path, suite_key: str, discovered: BenchmarkList) -> BenchmarkList:
    """Add the other suites' benchmarks to asv's own list, so that `asv compare` and `asv show` know them."""
    others = [path for path in results.glob(f"*/*{LIST_SUFFIX}") if path.name != _list_name(suite_key)]
    pooled = pool([discovered, *lists_newest_first(others, {}).values()])
    for name in pooled.keys() - discovered.keys():
        pooled[name] = pooled[name] | {_OF_ANOTHER_SUITE: True}
    return pooled


def list_for_site(results: Path, skipped: archive.Skipped) -> BenchmarkList:
    """Pool the benchmarks of asv's latest run with those of every suite and machine."""
    paths = list(results.glob(f"*/*{LIST_SUFFIX}"))
    latest: BenchmarkList = {}
    try:
        latest = _read_list(results / ASV_LIST)
    except (ValueError, OSError) as error:
        if not paths:
            raise NotMeasured(f"{results / ASV_LIST} cannot be read: {error}. Run a suite again.") from None
    latest = {name: attributes for name, attributes in latest.items() if _OF_ANOTHER_SUITE not in attributes}
    return pool([latest, *lists_newest_first(paths, skipped).values()])


@dataclass
class StoredSuite:
    """This is a suite that has run on one machine, and is known by its list of benchmarks there."""

    path: Path  # of that list
    signatures: Signatures
    top: Path  # the project's folder, to which the names of suites are relative

    @functools.cached_property
    def identity(self) -> tuple[str, str]:
        """This is equal for the lists of one version of one suite."""
        return self.path.name, digest(self.signatures)

    @functools.cached_property
    def key(self) -> str:
        """This is the suite's name. The list's own name holds only a digest of it, so the records are searched."""
        for record in sorted(self.path.parent.glob(f"*{records.RUN}"), key=lambda path: -path.stat().st_mtime):
            with contextlib.suppress(OSError, ValueError):
                for key in {case.suite for case in json_report.read_summary(record).cases}:
                    if key and _list_name(key) == self.path.name:
                        return key
        return self.path.stem

    @functools.cached_property
    def file(self) -> Path | None:
        return suite_file(self.key, self.top)

    def signatures_now(self, ran_here: bool) -> Signatures:
        """Return what the suite defines today. Where that cannot be known, it is what the suite defined when it ran."""
        if self.file:
            with contextlib.suppress(SuiteError):
                return _signatures_of_suite(load(self.file))
        elif ran_here or self._was_committed():
            return {}  # the file was renamed or deleted
        return self.signatures

    def _was_committed(self) -> bool:
        try:
            return bool(git(self.top, "--literal-pathspecs", "rev-list", "--max-count=1", "HEAD", "--", self.key))
        except NotMeasured:  # there is no repository, or the suite lay outside it
            return False


def refuse_clashing_run(results: Path, project: Project, machine: str) -> None:
    """Raise SuiteError if the project's suite would overwrite another's results, of any commit or machine."""
    ours = _signatures_of_suite(project.suite)
    for other in _stored_suites(results, project.tree or Path.cwd()):
        clashing = _differing(ours, other.signatures)
        if other.path.name == _list_name(project.suite_key) or not clashing:
            continue
        clashing &= _differing(ours, other.signatures_now(ran_here=other.path.parent.name == machine))
        if clashing:
            _refuse(clashing, [project.suite_key, other.key], [other])


def refuse_clashing_merge(target: Path, folders: Sequence[Path]) -> None:
    """Raise SuiteError if merging would bring two suites together that clash. `folders` include the target."""
    top = locate(Path.cwd())[0] or Path.cwd()
    holders: dict[tuple[str, str], set[Path]] = {}  # for each version of a suite, the results folders that hold it
    distinct: dict[tuple[str, tuple[str, str]], StoredSuite] = {}  # once a machine, since many folders hold the same
    for folder in sorted(folders, key=lambda folder: folder != target):
        for suite in _stored_suites(folder, top):
            holders.setdefault(suite.identity, set()).add(folder)
            distinct.setdefault((suite.path.parent.name, suite.identity), suite)

    def signatures_now(suite: StoredSuite, successor: StoredSuite) -> Signatures:
        return suite.signatures_now(ran_here=suite.path.parent == target / machine_name() and bool(successor.file))

    for one, other in itertools.combinations(distinct.values(), 2):
        are_together_already = holders[one.identity] & holders[other.identity]
        clashing = _differing(one.signatures, other.signatures)
        if one.path.name == other.path.name or are_together_already or not clashing:
            continue
        clashing &= _differing(signatures_now(one, other), signatures_now(other, one))
        if clashing:
            _refuse(clashing, [one.key, other.key], [one, other])


def _refuse(prefixes: set[str], keys: list[str], stored: list[StoredSuite]) -> NoReturn:
    shown = ", ".join(sorted(prefixes)[:3])
    if len(prefixes) > 3:
        shown += f" and {len(prefixes) - 3} more"
    sentences = [
        f"the suites {' and '.join(keys)} define {shown} differently, "
        "so in one results folder each would overwrite the other's timings and graphs. Nothing was written.",
        'Rename the benchmark in one suite, or keep their results apart with another "results_dir" for asv.',
        *(f"If {suite.key} is no longer in use, delete {suite.path}." for suite in stored),
    ]
    raise SuiteError(" ".join(sentences))


def _stored_suites(results: Path, top: Path) -> list[StoredSuite]:
    """Damaged lists are passed over here. Merging and publishing name them."""
    lists = archive.read_all(results.glob(f"*/*{LIST_SUFFIX}"), _read_list, {})
    return [StoredSuite(path, _signatures_of_list(benchmarks), top) for path, benchmarks in lists.items()]


def _signatures_of_suite(suite: Suite) -> Signatures:
    benchmarks = definitions.asv_benchmarks(suite.cases)
    return _signatures_of_list({name: benchmark.attributes() for name, benchmark in benchmarks.items()})


def _signatures_of_list(benchmarks: BenchmarkList) -> Signatures:
    """Every prefix has a benchmark that tracks the error of the value, and that one stands for it."""
    ending = f".{definitions.VALUE_TRACK}"
    return {name.removesuffix(ending): _signature(each) for name, each in benchmarks.items() if name.endswith(ending)}


def _differing(one: Signatures, other: Signatures) -> set[str]:
    return {prefix for prefix in one.keys() & other.keys() if one[prefix] != other[prefix]}
