"""report.html: one file that needs no network.

The answer at its top is plain HTML, from the templates in `web/`. The scripts there lay out the rest from `PageData`.
"""

import base64
from dataclasses import asdict, replace
from pathlib import Path

import jinja2

from spectrobench.report import streams, wording
from spectrobench.report.answer import Answer
from spectrobench.report.overview import Overview
from spectrobench.report.page_data import PageData
from spectrobench.report.privacy import PathHider
from spectrobench.store.archive import Archive
from spectrobench.store.json_report import CaseSummary

WEB = Path(__file__).with_name("web")


def render(project: str, archive: Archive) -> str:
    hider = PathHider()
    overview = Overview(_without_paths(archive, hider))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(WEB), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": asdict}
    templates.globals |= {"wording": wording, "streams": streams, "modules": _modules()}
    content = {"archive": overview.archive, "runs": overview.runs, "answer": Answer(overview)}
    return templates.get_template("page.jinja").render(content, project=hider.in_text(project), page=PageData(overview))


def is_page(path: Path) -> bool:
    """Return whether spectrobench wrote this file, in this release or an earlier one."""
    with path.open("rb") as file:
        return b"spectrobench report</title>" in file.read(4096)


def _modules() -> dict[str, str]:
    """Return the page's import map. Each script is in a data URL, so that they can import each other in one file."""
    return {
        f"report/{path.name}": f"data:text/javascript;base64,{base64.b64encode(path.read_bytes()).decode()}"
        for path in sorted(WEB.glob("*.js"))
    }


def _without_paths(archive: Archive, hider: PathHider) -> Archive:
    """Hide the paths in an archive. A history can be long, so there only the text that the page shows is searched."""

    def public(case: CaseSummary) -> CaseSummary:
        texts = {"id": case.id, "reason": case.reason, "variables": case.variables}
        hidden = {name: hider.in_text(text) for name, text in texts.items() if text and hider.in_text(text) != text}
        return case.model_copy(update=hidden) if hidden else case

    history = {
        machine: [run.model_copy(update={"cases": list(map(public, run.cases))}) for run in runs]
        for machine, runs in archive.history.items()
    }
    return hider.within(replace(archive, history=history))
