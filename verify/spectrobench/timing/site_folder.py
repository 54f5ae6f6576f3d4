"""The folder that `html_dir` names. Publishing replaces the site in it, and nothing else."""

import json
import os
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

from spectrobench.errors import SpectrobenchError
from spectrobench.report import is_report, page

REPORT = "report.html"
# What asv writes, besides the pages and scripts that it copies from its package.
ASV_OUTPUT = {"graphs", "index.json", "info.json", "regressions.json", "regressions.xml"}


def refuse_to_replace(conf: Any) -> None:
    """A folder without a site may hold only hidden files, such as `.git`, and the reports of a run."""
    site = Path(conf.html_dir).resolve()
    problem, remedy = f'in the asv configuration, "html_dir" names {conf.html_dir}', "Name a new or empty folder."
    if any(needed.is_relative_to(site) for needed in (Path.cwd(), Path(conf.results_dir).resolve())):
        raise SpectrobenchError(f"{problem}, which holds the project or its results. {remedy}")
    if not site.exists():
        return
    if not site.is_dir():
        raise SpectrobenchError(f"{problem}, which is not a folder. {remedy}")
    published = _published_names(site)
    others = {name for name in os.listdir(site) if name not in published}
    if published:
        in_the_way = others & {REPORT, *_asvs_names()}
    else:
        in_the_way = {name for name in others if not name.startswith(".") and not _is_report_file(site / name)}
    if in_the_way:
        raise SpectrobenchError(f"{problem}, which holds {min(in_the_way)}, and that is not part of a site. {remedy}")


def swap(site: Path, draft: Path, old: Path) -> None:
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
    names = _asvs_names() if _has_asvs_site(site) else set()
    if (site / REPORT).is_file() and page.is_page(site / REPORT):
        names.add(REPORT)
    return names


def _asvs_names() -> set[str]:
    return ASV_OUTPUT | {entry.name for entry in (files("asv") / "www").iterdir()}


def _has_asvs_site(site: Path) -> bool:
    try:
        return "asv-version" in json.loads((site / "info.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def _is_report_file(path: Path) -> bool:
    return path.is_file() and is_report(path)
