"""report.html: one file that needs no network. The answer is plain HTML, and the scripts in `web/` lay out the rest."""

import base64
from dataclasses import asdict
from pathlib import Path

import jinja2

from spectrobench.report import failures, wording
from spectrobench.report.archive import Archive
from spectrobench.report.page_data import PageData
from spectrobench.results import Report

WEB = Path(__file__).with_name("web")


def render(project: str, archive: Archive) -> str:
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


def _with_environment(report: Report) -> str:
    found, variables = report.environment, {case.variables for case in report.cases} - {""}
    return ", ".join([report.machine, f"torch {found.get('torch')}", f"GPU {found.get('gpu')}", *variables])
