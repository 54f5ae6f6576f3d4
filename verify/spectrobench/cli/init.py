"""`spectrobench init`, which writes a suite, an asv configuration and a GitHub workflow, and `spectrobench schema`."""

import contextlib
import importlib.metadata
import json
import math
import os
from argparse import Namespace
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import yaml
from jinja2 import Template

from spectrobench.errors import Exit, NotMeasured
from spectrobench.project.git import git, locate
from spectrobench.project.workspace import CONFIG, CONFIG_BESIDE, SUITE_FILE, Workspace, asv_config, suite_name
from spectrobench.suite.json_schema import json_schema
from spectrobench.system.files import write_atomically

SCAFFOLD = Path(__file__).with_name("scaffold")


def schema(options: Namespace) -> Exit:
    print(json_schema(), end="")
    return Exit.PASSED


def init(options: Namespace) -> Exit:
    """Write the files that a project needs to use spectrobench. Those that exist are left alone."""
    workspace = Workspace.here()
    tree = locate(Path.cwd())[0] or Path.cwd()
    config_file = workspace.file or Path(CONFIG_BESIDE if workspace.beside else CONFIG)
    config = _asv_config(workspace) | {"repo": os.path.relpath(tree)}
    benchmark_dir = Path(config.get("benchmark_dir", "benchmarks"))
    benchmark_module = files("spectrobench.benchmarks") / "spectrobench_suite.py"
    suite = suite_name(config)
    source = installed_from()
    workflow_file = Path(config["repo"], ".github/workflows/spectrobench.yml")
    had_workflow = os.path.lexists(workflow_file)
    first_step = "" if os.path.lexists(suite) else f"name your implementation in {suite}, "
    contents = {
        Path(suite): (SCAFFOLD / "suite.yaml").read_text(encoding="utf-8"),
        Path("spectrobench.schema.json"): json_schema(),
        config_file: json.dumps(config, indent=2) + "\n",
        benchmark_dir / "__init__.py": "",
        benchmark_dir / benchmark_module.name: benchmark_module.read_text(),
        workflow_file: _workflow(tree, config, source),
    }
    # Nothing is printed until all is written, so that a closed pipe cannot stop it halfway.
    lines = [_write_if_missing(path, content) for path, content in contents.items()]
    print(*lines, sep="\n")
    print(f"\nNext: {first_step}run `spectrobench verify`, and commit these files.")
    if had_workflow:
        print(f"For this release's workflow, delete {workflow_file} and run init again.")
    elif source:
        print(f"The workflow installs {source}. If pip cannot get that on a runner, change SPECTROBENCH_SOURCE in it.")
    else:
        print("The workflow stops until you set SPECTROBENCH_SOURCE in it, to an https address of spectrobench.")
    if workspace.beside:
        print(f"Your asv suite is untouched. For this one, use `asv run --config {config_file}`.")
    return Exit.PASSED


def _asv_config(workspace: Workspace) -> dict[str, Any]:
    if workspace.file:
        return workspace.config
    # asv imports every module in its benchmark folder, so a folder that is in use is left to its owner.
    is_taken = workspace.beside or Path("benchmarks").exists()
    return asv_config(SUITE_FILE, "spectrobench_benchmarks" if is_taken else "benchmarks", workspace.beside)


def _write_if_missing(path: Path, content: str) -> str:
    """Write a file unless it exists, and return the line that says which was done."""
    if os.path.lexists(path):
        return f"kept   {path}"
    write_atomically(path, content)
    return f"wrote  {path}"


def _workflow(tree: Path, config: dict[str, Any], source: str | None) -> str:
    """Return the workflow for the project in the current folder. `config` is its asv configuration."""
    values = {
        "source": source or "",
        "here": os.path.relpath(Path.cwd(), tree),
        "site": os.path.relpath(config.get("html_dir", "html")),
        "results": os.path.relpath(config.get("results_dir", "results")),
    }
    text = (SCAFFOLD / "workflow.jinja").read_text(encoding="utf-8")
    # GitHub's own expressions are written in double braces, so the template has other delimiters.
    template = Template(text, "<%", "%>", "<<", ">>", keep_trailing_newline=True)
    return template.render({name: _quoted(value) for name, value in values.items()})


def _quoted(value: str) -> str:
    """Quote a value for YAML. GitHub evaluates `${{` even inside quotes, so that becomes an expression for itself."""
    escaped = value.replace("${{", "${{ '${{' }}")
    return yaml.safe_dump(escaped, default_style='"', width=math.inf).strip()


def installed_from() -> str | None:
    """Return an address from which a runner can install this spectrobench, if one is known.

    It is never the package's name, which is not published, so that anyone could register it.
    """
    origin = _recorded_origin()
    url = origin.get("url", "")
    vcs = origin.get("vcs_info")
    subdirectory = origin.get("subdirectory", "")
    if url.startswith("file:") and "archive_info" not in origin:
        folder = Path(url2pathname(urlsplit(url).path), subdirectory)
        return _address_of_clone(folder, vcs["commit_id"] if vcs else "HEAD")
    address = _without_credentials(url)
    if not address:
        return None
    if vcs:
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    return _with_subdirectory(address, subdirectory)


def _recorded_origin() -> dict[str, Any]:
    """Return what pip recorded about where it installed spectrobench from (PEP 610)."""
    distribution = next(iter(importlib.metadata.distributions(name="spectrobench")), None)
    if distribution is None:
        return {}
    return json.loads(distribution.read_text("direct_url.json") or "{}")


def _address_of_clone(folder: Path, revision: str) -> str | None:
    """Return the clone's https remote and commit. A folder that merely lies inside some repository has none."""
    with contextlib.suppress(NotMeasured, OSError):
        commit = git(folder, "rev-parse", "--verify", revision)
        git(folder, "cat-file", "-e", f"{commit}:./pyproject.toml")
        subdirectory = git(folder, "rev-parse", "--show-prefix").removesuffix("/")
        for remote in sorted(git(folder, "remote").splitlines(), key=lambda remote: remote != "origin"):
            address = _without_credentials(git(folder, "config", "--default=", "--get", f"remote.{remote}.url"))
            if address:
                return _with_subdirectory(f"git+{address}@{commit}", subdirectory)
    return None


def _without_credentials(url: str) -> str | None:
    """Return an https address without its user and password. One with a query, which may be a token, is not used."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "https" and not (parts.query or parts.fragment or "@" in parts.path):
            return f"https://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return None


def _with_subdirectory(address: str, subdirectory: str) -> str:
    return f"{address}#subdirectory={quote(subdirectory)}" if subdirectory else address
