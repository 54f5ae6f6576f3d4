"""The GitHub workflow that `init` writes, and the address that it installs spectrobench from."""

import contextlib
import importlib.metadata
import json
import math
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import yaml
from jinja2 import Template

from spectrobench.errors import NotMeasured
from spectrobench.project.git import git


def render(tree: Path, config: dict[str, Any], source: str | None) -> str:
    """Return the workflow for the project in the current folder. `config` is its asv configuration."""
    values = {
        "source": source or "",
        "here": os.path.relpath(Path.cwd(), tree),
        "site": os.path.relpath(config.get("html_dir", "html")),
        "results": os.path.relpath(config.get("results_dir", "results")),
    }
    text = (Path(__file__).with_name("scaffold") / "workflow.jinja").read_text(encoding="utf-8")
    template = Template(text, "<%", "%>", "<<", ">>", keep_trailing_newline=True)
    return template.render({name: _as_text(value) for name, value in values.items()})


def _as_text(value: str) -> str:
    """Quote a value for YAML. GitHub evaluates `${{` even inside quotes, so that becomes an expression for itself."""
    escaped = value.replace("${{", "${{ '${{' }}")
    return yaml.safe_dump(escaped, default_style='"', width=math.inf).strip()


def installed_from() -> str | None:
    """Return an address from which a runner can install this spectrobench, if one is known.

    It is never the package's name, which is not published, so that anyone could register it.
    """
    installed = next(iter(importlib.metadata.distributions(name="spectrobench")), None)
    origin = json.loads(installed and installed.read_text("direct_url.json") or "{}")
    url, vcs, subdirectory = origin.get("url", ""), origin.get("vcs_info"), origin.get("subdirectory", "")
    if url.startswith("file:") and "archive_info" not in origin:
        return _of_clone(Path(url2pathname(urlsplit(url).path), subdirectory), vcs["commit_id"] if vcs else "HEAD")
    if not (address := _public(url)):
        return None
    return _with_subdirectory(f"{vcs['vcs']}+{address}@{vcs['commit_id']}" if vcs else address, subdirectory)


def _of_clone(folder: Path, revision: str) -> str | None:
    """Return the clone's https remote and commit. A folder that merely lies inside some repository has none."""
    with contextlib.suppress(NotMeasured, OSError):
        commit = git(folder, "rev-parse", "--verify", revision)
        git(folder, "cat-file", "-e", f"{commit}:./pyproject.toml")
        subdirectory = git(folder, "rev-parse", "--show-prefix").removesuffix("/")
        for remote in sorted(git(folder, "remote").splitlines(), key=lambda remote: remote != "origin"):
            if address := _public(git(folder, "config", "--default=", "--get", f"remote.{remote}.url")):
                return _with_subdirectory(f"git+{address}@{commit}", subdirectory)
    return None


def _public(url: str) -> str | None:
    """Return an https address without its user and password. One with a query, which may be a token, is not used."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "https" and not (parts.query or parts.fragment or "@" in parts.path):
            return f"https://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return None


def _with_subdirectory(address: str, subdirectory: str) -> str:
    return f"{address}#subdirectory={quote(subdirectory)}" if subdirectory else address
