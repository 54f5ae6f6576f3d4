"""`spectrobench init`: the files that adopt spectrobench in a repository. Nothing is overwritten."""

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from spectrobench.cli import workflow
from spectrobench.errors import Exit
from spectrobench.project.git import locate
from spectrobench.project.workspace import CONFIG, CONFIG_BESIDE, SUITE_FILE, Workspace, asv_config, suite_name
from spectrobench.suite.json_schema import json_schema
from spectrobench.system.files import write_atomically


def main(options: Namespace) -> Exit:
    print(*_write_missing(Workspace.here()), sep="\n")
    return Exit.PASSED


def _write_missing(workspace: Workspace) -> Iterator[str]:
    """Says what it did."""
    tree = locate(Path.cwd())[0] or Path.cwd()
    config_file = workspace.file or Path(CONFIG_BESIDE if workspace.beside else CONFIG)
    # asv imports every module in its benchmark folder, so one that is in use is left to its owner.
    folder = "spectrobench_benchmarks" if workspace.beside or Path("benchmarks").exists() else "benchmarks"
    config = workspace.config if workspace.file else asv_config(SUITE_FILE, folder, workspace.beside)
    config["repo"] = os.path.relpath(tree)
    folder, suite = config.get("benchmark_dir", "benchmarks"), suite_name(config)
    source, workflow_file = workflow.installed_from(), Path(config["repo"], ".github/workflows/spectrobench.yml")
    had_workflow = os.path.lexists(workflow_file)
    contents = {
        Path(suite): _text("cli/scaffold/suite.yaml"),
        Path("spectrobench.schema.json"): json_schema(),
        config_file: json.dumps(config, indent=2) + "\n",
        Path(folder, "__init__.py"): "",
        Path(folder, "spectrobench_suite.py"): (files("spectrobench.benchmarks") / "spectrobench_suite.py").read_text(),
        workflow_file: workflow.render(tree, config, source),
    }
    for path, content in contents.items():
        if os.path.lexists(path):
            yield f"kept   {path}"
        else:
            write_atomically(path, content)
            yield f"wrote  {path}"
    yield f"\nNext: name your implementation in {suite}, run `spectrobench verify`, and commit these files."
    if had_workflow:
        yield f"For this release's workflow, delete {workflow_file} and run init again."
    elif source:
        yield f"The workflow installs {source}. If pip cannot get that on a runner, change SPECTROBENCH_SOURCE in it."
    else:
        yield "This copy of spectrobench has no https address. The workflow stops until you set SPECTROBENCH_SOURCE."
    if workspace.beside:
        yield f"Your asv suite is untouched. For this one, use `asv run --config {config_file}`."


def _text(name: str) -> str:
    return (Path(__file__).parents[1] / name).read_text(encoding="utf-8")
