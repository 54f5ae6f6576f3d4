"""Publishing: asv's site and report.html, built aside and swapped in whole."""

import copy
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from asv.console import log
from filelock import FileLock

from spectrobench.errors import NotMeasured
from spectrobench.report import archive, page
from spectrobench.run_report import WORKING_TREE
from spectrobench.timing import graphs
from spectrobench.timing.history import History

NAVIGATION = '<li id="nav-li-graphdisplay">'
SKIPPED: dict[str, str] = {}  # unreadable files, with the cause


def publish(asv_publish: Callable[..., Any], conf: Any, range_spec: Any = None, pull: bool = True) -> None:
    results, site = Path(conf.results_dir), Path(conf.html_dir).resolve()
    names = [path.name for path in results.glob("*/*.json") if path.name != "machine.json"]
    if not names:
        raise NotMeasured(f"nothing to publish in {results}. Run `spectrobench run` first.")
    site.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(site.with_name(f".{site.name}.lock"))
    with lock, graphs.quickly(), tempfile.TemporaryDirectory(prefix=f".{site.name}-", dir=site.parent) as scratch:
        SKIPPED.clear()
        summaries = archive.summaries(results, SKIPPED)
        by_date = sorted(summaries.values(), key=lambda each: each.created)
        History.recorded = list(dict.fromkeys(s.commit for s in by_date if s.commit and not s.uncommitted))
        draft, staged = Path(scratch, "new"), copy.copy(conf)
        uncommitted = [name.startswith(WORKING_TREE) for name in names]
        staged.branches = list(conf.branches) * (not all(uncommitted)) + [WORKING_TREE] * any(uncommitted)
        staged.html_dir, staged.dvcs = str(draft), History.dvcs
        asv_publish(staged, range_spec=range_spec, pull=pull)
        published = json.loads((draft / "index.json").read_bytes())["revision_to_hash"]
        revisions = {commit: int(revision) for revision, commit in published.items()}
        content = archive.collect(results, summaries, revisions, SKIPPED)
        (draft / "report.html").write_text(page.render(conf.project, content), encoding="utf-8")
        index = draft / "index.html"
        link = '<li><a href="report.html">Verification report</a></li>\n'
        index.write_text(index.read_text(encoding="utf-8").replace(NAVIGATION, link + NAVIGATION), encoding="utf-8")
        if site.exists():
            shutil.move(site, Path(scratch, "old"))
        draft.rename(site)
    for path, cause in SKIPPED.items():
        log.warning(f"skipped {path}: {cause}")
