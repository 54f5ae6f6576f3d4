"""report.html: one file that needs no network. The answer is plain HTML, and the scripts in `web/` lay out the rest."""

import base64
from dataclasses import asdict, replace
from pathlib import Path

import jinja2

from spectrobench.report import failures, wording
from spectrobench.report.page_data import PageData
from spectrobench.report.privacy import PathHider
from spectrobench.results import Report
from spectrobench.store.archive import Archive
from spectrobench.store.json_report import CaseSummary

WEB = Path(__file__).with_name("web")


def render(project: str, archive: Archive) -> str:
    hider = PathHider()
    project, archive = hider.in_text(project), _without_paths(archive, hider)
    machines = [report.machine for report in archive.latest]
    runs = [(r.machine if machines.count(r.machine) == 1 else _with_environment(r), r) for r in archive.latest]
    # Each script is a module in a URL of its own, so that they can import each other inside one file.
    modules = {
        f"report/{path.name}": f"data:text/javascript;base64,{base64.b64encode(path.read_bytes()).decode()}"
        for path in sorted(WEB.glob("*.js"))
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(WEB), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": asdict}
    templates.globals |= {"wording": wording, "failures": failures}
    values = {"project": project, "archive": archive, "runs": runs, "modules": modules}
    return templates.get_template("page.jinja").render(values, page=PageData(archive, runs))


def is_page(path: Path) -> bool:
    """Return whether spectrobench wrote this file, in this release or an earlier one."""
    with path.open("rb") as file:
        return b"spectrobench report</title>" in file.read(4096)


def _without_paths(archive: Archive, hider: PathHider) -> Archive:
    """Of a long history only the ids are treated, since the page shows no other text of its cases."""

    def with_public_id(case: CaseSummary) -> CaseSummary:
        public = hider.in_text(case.id)
        return case if public == case.id else case.model_copy(update={"id": public})

    history = {
        machine: [run.model_copy(update={"cases": list(map(with_public_id, run.cases))}) for run in runs]
        for machine, runs in archive.history.items()
    }
    return hider.within(replace(archive, history=history))


def _with_environment(report: Report) -> str:
    found, variables = report.environment, {verdict.case.variables for verdict in report.cases} - {""}
    return ", ".join([report.machine, f"torch {found.get('torch')}", f"GPU {found.get('gpu')}", *variables])
