"""This module publishes asv's site and report.html from the records. It builds them aside and swaps them in whole."""

import contextlib
import copy
import gc
import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.commands.publish import Publish
from asv.plugins.git import Git
from asv.repo import Repo
from asv.results import Results
from filelock import FileLock

from spectrobench.errors import NotMeasured, SpectrobenchError, printable
from spectrobench.project.git import git, locate
from spectrobench.report import is_report, page
from spectrobench.report.privacy import PathHider
from spectrobench.results import WORKING_TREE
from spectrobench.store import archive, migration, records
from spectrobench.store.archive import Skipped
from spectrobench.store.json_report import Summary
from spectrobench.timing import graphs, results_file, suites
from spectrobench.timing.definitions import HTML_SAFE
from spectrobench.timing.results_file import MACHINE_FILE, ResultsByCase

REPORT = "report.html"
# asv writes these, besides the pages and scripts that it copies from its package.
ASV_OUTPUT = {"graphs", "index.json", "info.json", "regressions.json", "regressions.xml"}
NAVIGATION = '<li id="nav-li-graphdisplay">'  # the link to the report goes in front of this


def publish(conf: Any, range_spec: Any = None, pull: bool = True) -> Skipped:
    """Replace the site, and return the files that were left out."""
    refuse_foreign_folder(conf)
    results = Path(conf.results_dir)
    site = Path(conf.html_dir).resolve()
    asv_files = [path for path in results.glob("*/*.json") if path.name != MACHINE_FILE]
    if not asv_files and not any(any(results.glob(f"*/*{suffix}")) for suffix in (records.RUN, records.GATE)):
        raise NotMeasured(f"nothing to publish in {results}. Run `spectrobench run` first.")
    site.parent.mkdir(parents=True, exist_ok=True)
    skipped: Skipped = {}
    with (
        FileLock(site.with_name(f".{site.name}.lock")),
        _without_garbage_collection(),
        tempfile.TemporaryDirectory(prefix=f".{site.name}-", dir=site.parent) as scratch,
    ):
        draft = Path(scratch, "new")
        draft.mkdir()
        runs = archive.summaries(results, skipped)
        revisions = {}
        if asv_files:
            draft_conf = _draft_configuration(conf, draft, Path(scratch, "results"), asv_files)
            publisher = PublishFromRecords(results, draft_conf, runs, skipped)
            with graphs.adjusted(publisher.results):
                publisher.run(draft_conf, range_spec, pull)
            _link_to_report(draft)
            revisions = _published_revisions(draft)
        _note_what_is_left_out(results, asv_files, {} if range_spec else runs, revisions, skipped)
        content = archive.collect(results, runs, revisions, skipped)
        content = replace(content, behind=_commits_behind(conf, content, revisions), has_site=bool(asv_files))
        content = replace(content, commits=_subjects_and_dates(conf, revisions))
        (draft / REPORT).write_text(page.render(conf.project, content), encoding="utf-8")
        _swap(site, draft, Path(scratch, "old"))
    return skipped


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The collector would keep rescanning all the results, none of which is garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class PublishFromRecords:
    """This stands in for asv's `Publish`, and gives it the sound files with our rows derived from the records."""

    run = Publish.run.__func__  # taken before the plugin replaces it

    def __init__(self, folder: Path, draft_conf: Any, runs: dict[Path, Summary], skipped: Skipped) -> None:
        by_date = sorted(runs.values(), key=lambda run: run.created)
        self._commits = list(dict.fromkeys(run.commit for run in by_date if run.commit and not run.uncommitted))
        self.results: list[Results] = []
        hider = PathHider()
        benchmarks = Benchmarks(draft_conf, hider.within(suites.list_for_site(folder, skipped)).values())
        benchmarks.save()
        machines = archive.read_all(folder.glob(f"*/{MACHINE_FILE}"), results_file.read_machine, skipped)
        for machine_file, machine in machines.items():
            paths = set(machine_file.parent.glob("*.json")) - {machine_file}
            sound = archive.read_all(paths, partial(results_file.read, machine_name=machine["machine"]), skipped)
            for path, results in sound.items():
                in_file = results_file.count_timings(results, results.get_result_keys(benchmarks))
                _derive_rows(results, runs.get(path.with_suffix(records.RUN)))
                on_record = results_file.count_timings(results, results.get_result_keys(benchmarks))
                if on_record < in_file:
                    skipped[str(path)] = f"{in_file - on_record} of its timings have no verdict that lets them count"
                results_file.hide_paths(results, hider)
            graphs.keep_in_one_series(sound.values())
            self.results += sound.values()
            # asv reads the machines from the disk itself.
            copied = Path(draft_conf.results_dir, machine_file.parent.name, MACHINE_FILE)
            copied.parent.mkdir()
            copied.write_text(json.dumps(hider.within(machine)))

    def iter_results(self, conf: Any, repo: "Commits", range_spec: str | None = None) -> list[Results]:
        """asv calls this before it asks the repository for the order of the commits."""
        repo.recorded = self._commits
        if range_spec is None:
            return self.results
        commits = repo.get_hashes_from_range(range_spec)
        return [results for results in self.results if results.commit_hash in commits]


def _derive_rows(results: Results, run: Summary | None) -> None:
    if not run:
        results_file.derive_rows(results, [])
        return
    migration.add_asv_results(run, ResultsByCase(results))
    results_file.derive_rows(results, run.cases)
    for case in run.cases:
        case.asv = None  # a long history would not fit in memory twice


class Commits(Repo):
    """This is the repository as asv sees it: git's commits, and one more that stands for the working tree.

    The working tree is a branch of its own with one point, which holds the latest measurement of each case.
    """

    dvcs = "spectrobench"
    _default_branch = "HEAD"

    def __init__(self, url: str, mirror_path: str) -> None:
        self.recorded: list[str] = []  # the records' commits, oldest first. They give the order where there is no git
        if Path(url).is_dir():
            tree, head = locate(Path(url))
            self._git = Git(str(tree), mirror_path) if head else None
        else:
            self._git = Git(url, mirror_path)

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def pull(self) -> None:
        if self._git:
            self._git.pull()

    def get_hash_from_name(self, name: str) -> str:
        return self._git.get_hash_from_name(name) if self._git and name != WORKING_TREE else name

    def get_name_from_hash(self, commit: str) -> str | None:
        return None

    def get_date(self, hash: str) -> int:
        return self._git.get_date(hash) if self._git and hash != WORKING_TREE else int(time.time() * 1000)

    get_date_from_name = get_date

    def get_tags(self) -> dict[str, str]:
        tags = self._git.get_tags() if self._git else {}
        return {name.translate(HTML_SAFE): commit for name, commit in tags.items()}

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}..{commit_b}"

    get_new_range_spec = get_range_spec

    def get_hashes_from_range(self, range: str) -> list[str]:
        return self._git.get_hashes_from_range(range) if self._git else []

    def get_branch_commits(self, branch: str) -> list[str]:
        if branch == WORKING_TREE:
            return [WORKING_TREE]
        return self._git.get_branch_commits(branch) if self._git else self.recorded

    def get_revisions(self, commits: Iterable[str]) -> dict[str, int]:
        commits = set(commits)
        if self._git:
            revisions = self._git.get_revisions(commits)
        else:
            revisions = {commit: index for index, commit in enumerate(self.recorded) if commit in commits}
        if WORKING_TREE in commits:
            revisions[WORKING_TREE] = max(revisions.values(), default=0) + 1
        return revisions


def _draft_configuration(conf: Any, draft: Path, results: Path, asv_files: list[Path]) -> Any:
    """Return a copy of the configuration with which asv reads from `results` and writes into `draft`."""
    draft_conf = copy.copy(conf)
    is_uncommitted = [path.name.startswith(WORKING_TREE) for path in asv_files]
    draft_conf.branches = [] if all(is_uncommitted) else list(conf.branches)
    if any(is_uncommitted):
        draft_conf.branches.append(WORKING_TREE)
    draft_conf.html_dir = str(draft)
    draft_conf.results_dir = str(results)
    draft_conf.dvcs = Commits.dvcs
    for key in ("project", "project_url", "show_commit_url"):  # any of which may be the repository's folder
        setattr(draft_conf, key, PathHider().within(getattr(conf, key)))
    return draft_conf


def _link_to_report(draft: Path) -> None:
    index = draft / "index.html"
    link = f'<li><a href="{REPORT}">Verification report</a></li>\n'
    index.write_text(index.read_text(encoding="utf-8").replace(NAVIGATION, link + NAVIGATION), encoding="utf-8")


def _published_revisions(draft: Path) -> dict[str, int]:
    """Return each commit that asv has published, with its place in the history."""
    commits = json.loads((draft / "index.json").read_bytes())["revision_to_hash"]
    return {commit: int(revision) for revision, commit in commits.items()}


def _commits_behind(conf: Any, content: archive.Archive, revisions: dict[str, int]) -> dict[str | None, int]:
    """Count the newer commits on the first published branch, or without git those that have results."""
    branch = next((branch for branch in conf.branches if branch), "HEAD")
    behind: dict[str | None, int] = {}
    for commit in {report.commit for report in (*content.latest, *content.gates) if report.commit}:
        try:
            options = "--count", "--first-parent", "--end-of-options"
            behind[commit] = int(git(Path(conf.repo), "rev-list", *options, f"{commit}..{branch}"))
        except (NotMeasured, OSError):
            newer = {other for other, place in revisions.items() if place > revisions.get(commit, math.inf)}
            behind[commit] = len(newer - {WORKING_TREE})
    return behind


def _subjects_and_dates(conf: Any, commits: Iterable[str]) -> dict[str, archive.Commit]:
    """Look the commits up in the repository. Without git, there are none."""
    options = "--no-walk", "--ignore-missing", "--no-show-signature", "--stdin", "--format=%H %cs %s"
    try:
        log = git(Path(conf.repo), "log", *options, stdin="".join(f"{commit}\n" for commit in commits))
    except (NotMeasured, OSError):
        return {}
    entries = (f"{line} ".split(" ", 2) for line in log.split("\n") if line)
    return {commit: archive.Commit(printable(subject.strip()), date) for commit, date, subject in entries}


def _note_what_is_left_out(
    results: Path, asv_files: list[Path], runs: dict[Path, Summary], revisions: dict[str, int], skipped: Skipped
) -> None:
    for path in results.glob(f"*/*{records.OUTDATED}"):
        skipped[str(path)] = "a later failure could not be written into it. Run that commit again, and delete this"
    for machine_file in {path.with_name(MACHINE_FILE) for path in asv_files}:
        if not machine_file.exists():
            skipped[str(machine_file)] = "missing, so this machine's results are left out. Copy it, or run there again"
    for path, run in runs.items():
        if archive.commit_of(run) not in revisions and str(path.with_name(MACHINE_FILE)) not in skipped:
            skipped[str(path)] = "asv's results for it are missing, or its commit is not in this repository"


def refuse_foreign_folder(conf: Any) -> None:
    """Raise an error if publishing into `html_dir` would replace anything but an earlier site.

    A folder without a site may hold only hidden files, such as `.git`, and the reports of a run.
    """
    site = Path(conf.html_dir).resolve()
    problem = f'in the asv configuration, "html_dir" names {conf.html_dir}'
    remedy = "Name a new or empty folder."
    if any(needed.is_relative_to(site) for needed in (Path.cwd(), Path(conf.results_dir).resolve())):
        raise SpectrobenchError(f"{problem}, which holds the project or its results. {remedy}")
    if not site.exists():
        return
    if not site.is_dir():
        raise SpectrobenchError(f"{problem}, which is not a folder. {remedy}")
    published = _published_names(site)
    others = set(os.listdir(site)) - published
    if published:
        in_the_way = others & {REPORT, *_asvs_names()}
    else:
        in_the_way = {name for name in others if not name.startswith(".") and not _is_report_file(site / name)}
    if in_the_way:
        raise SpectrobenchError(f"{problem}, which holds {min(in_the_way)}, and that is not part of a site. {remedy}")


def _swap(site: Path, draft: Path, old: Path) -> None:
    """Put the draft in place of the site, with a copy of whatever the user has added beside it, such as a CNAME."""
    if site.exists():
        published = _published_names(site)

        def replaced(folder: str, names: list[str]) -> set[str]:
            return published if Path(folder) == site else set()

        shutil.copytree(site, draft, symlinks=True, ignore=replaced, dirs_exist_ok=True)
        shutil.move(site, old)
    try:
        draft.rename(site)
    except BaseException:
        if old.exists() and not site.exists():
            shutil.move(old, site)
        raise


def _published_names(site: Path) -> set[str]:
    """Return the names in the folder that an earlier publish wrote."""
    names = set()
    with contextlib.suppress(OSError, ValueError, TypeError):
        if "asv-version" in json.loads((site / "info.json").read_bytes()):
            names = _asvs_names()
    if (site / REPORT).is_file() and page.is_page(site / REPORT):
        names.add(REPORT)
    return names


def _asvs_names() -> set[str]:
    return ASV_OUTPUT | {entry.name for entry in (files("asv") / "www").iterdir()}


def _is_report_file(path: Path) -> bool:
    return path.is_file() and is_report(path)
