"""Publishing: asv's site and report.html, built aside and swapped in whole."""

import contextlib
import copy
import json
import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from spectrobench.errors import NotMeasured
from spectrobench.project.git import git
from spectrobench.report import page
from spectrobench.report.privacy import PathHider
from spectrobench.results import WORKING_TREE
from spectrobench.store import archive, records
from spectrobench.store.json_report import Summary
from spectrobench.timing import graphs, machines, site_folder
from spectrobench.timing.history import History
from spectrobench.timing.proven import ProvenResults

NAVIGATION = '<li id="nav-li-graphdisplay">'


def publish(conf: Any, range_spec: Any = None, pull: bool = True) -> dict[str, str]:
    """Returns the files that are left out, with the cause."""
    site_folder.refuse_to_replace(conf)
    results, site = Path(conf.results_dir), Path(conf.html_dir).resolve()
    skipped: dict[str, str] = {}
    timed = [path for path in results.glob("*/*.json") if path.name != machines.FILE]
    if not timed and not any(any(results.glob(f"*/*{suffix}")) for suffix in (records.RUN, records.GATE)):
        raise NotMeasured(f"nothing to publish in {results}. Run `spectrobench run` first.")
    site.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(site.with_name(f".{site.name}.lock"))
    with lock, graphs.quickly(), tempfile.TemporaryDirectory(prefix=f".{site.name}-", dir=site.parent) as scratch:
        draft, summaries = Path(scratch, "new"), archive.summaries(results, skipped)
        draft.mkdir()
        revisions = {}
        if timed:
            staged = _staged(conf, draft, Path(scratch, "results"), timed)
            ProvenResults(results, staged, summaries, skipped).run(staged, range_spec, pull)
            revisions = _link_report(draft)
        _note_what_is_left_out(results, timed, {} if range_spec else summaries, revisions, skipped)
        content = archive.collect(results, summaries, revisions, skipped)
        content = replace(content, behind=_behind(conf, content, revisions), has_site=bool(timed))
        (draft / site_folder.REPORT).write_text(page.render(conf.project, content), encoding="utf-8")
        site_folder.swap(site, draft, Path(scratch, "old"))
    return skipped


def _behind(conf: Any, content: archive.Archive, revisions: dict[str, int]) -> dict[str | None, int]:
    """Counted on the first published branch, or without git among the commits that have results."""
    found: dict[str | None, int] = {}
    for commit in {report.commit for report in (*content.latest, *content.gates) if report.commit}:
        newer = (other for other, place in revisions.items() if place > revisions.get(commit, math.inf))
        found[commit] = sum(other != WORKING_TREE for other in newer)
        with contextlib.suppress(NotMeasured, OSError):
            between = f"{commit}..{next(filter(None, conf.branches), 'HEAD')}"
            found[commit] = int(
                git(Path(conf.repo), "rev-list", "--count", "--first-parent", "--end-of-options", between)
            )
    return found


def _staged(conf: Any, draft: Path, results: Path, timed: list[Path]) -> Any:
    staged, uncommitted = copy.copy(conf), [path.name.startswith(WORKING_TREE) for path in timed]
    staged.branches = [] if all(uncommitted) else list(conf.branches)
    if any(uncommitted):
        staged.branches.append(WORKING_TREE)
    staged.html_dir, staged.results_dir, staged.dvcs = str(draft), str(results), History.dvcs
    for key in ("project", "project_url", "show_commit_url"):  # any of which may be the repository's folder
        setattr(staged, key, PathHider().within(getattr(conf, key)))
    return staged


def _link_report(draft: Path) -> dict[str, int]:
    """Returns the order of the commits that asv has published."""
    index, link = draft / "index.html", '<li><a href="report.html">Verification report</a></li>\n'
    index.write_text(index.read_text(encoding="utf-8").replace(NAVIGATION, link + NAVIGATION), encoding="utf-8")
    published = json.loads((draft / "index.json").read_bytes())["revision_to_hash"]
    return {commit: int(revision) for revision, commit in published.items()}


def _note_what_is_left_out(
    results: Path, timed: list[Path], summaries: dict[Path, Summary], revisions: dict[str, int], skipped: dict[str, str]
) -> None:
    for path in results.glob(f"*/*{records.OUTDATED}"):
        skipped[str(path)] = "a later failure could not be written into it. Run that commit again, and delete this"
    for machine in {path.with_name(machines.FILE) for path in timed}:
        if not machine.exists():
            skipped[str(machine)] = "missing, so this machine's results are left out. Copy it, or run there again"
    for path, summary in summaries.items():
        if archive.commit_of(summary) not in revisions and str(path.with_name(machines.FILE)) not in skipped:
            skipped[str(path)] = "asv's results for it are missing, or its commit is not in this repository"
