"""Which suite and which output folders belong to the current directory."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spectrobench.errors import SpectrobenchError

PLUGIN = ".spectrobench.timing.plugin"  # without the leading dot, asv ignores it silently
SUITE_FILE = "spectrobench.yaml"
CONFIG, CONFIG_BESIDE = "asv.conf.json", "asv.spectrobench.json"


def asv_config(suite: str, benchmark_dir: str, beside: bool) -> dict[str, Any]:
    """`beside` keeps clear of the folders of an asv suite that is already there."""
    output = ".asv/spectrobench" if beside else ".asv"
    return {
        "version": 1,
        "project": Path.cwd().name,
        "repo": ".",
        "branches": ["HEAD"],
        "plugins": [PLUGIN],
        "environment_type": "spectrobench",
        "spectrobench": {"suite": suite},
        "benchmark_dir": benchmark_dir,
        "env_dir": f"{output}/env",
        "results_dir": f"{output}/results",
        "html_dir": f"{output}/html",
    }


def suite_name(config: dict[str, Any]) -> str:
    fallback = SUITE_FILE if Path(SUITE_FILE).exists() else "default"
    return os.environ.get("SPECTROBENCH_SUITE") or config.get("spectrobench", {}).get("suite") or fallback


@dataclass(frozen=True)
class Workspace:
    config: dict[str, Any]
    file: Path | None  # the asv configuration that loads the plugin, if there is one
    beside: bool  # another asv suite owns asv.conf.json

    @classmethod
    def here(cls) -> "Workspace":
        import json5

        paths = [path for name in (CONFIG, CONFIG + "c", CONFIG_BESIDE) if (path := Path(name)).is_file()]
        for path in paths:
            try:
                config = json5.loads(path.read_text(encoding="utf-8-sig"))
            except ValueError as error:
                raise SpectrobenchError(f"{path}: not valid JSON: {error}") from None
            if isinstance(config, dict) and PLUGIN in config.get("plugins", ()):
                return cls(config, path, path.name == CONFIG_BESIDE)
        return cls(asv_config("", "", beside=bool(paths)), None, bool(paths))

    @property
    def results(self) -> Path:
        return Path(self.config.get("results_dir", "results"))


def create_results_folder(results: Path) -> None:
    """A new `.asv` ignores itself, so that a run leaves `git status` as it was."""
    new = [folder for folder in results.parents if folder.name == ".asv" and not folder.exists()]
    results.mkdir(parents=True, exist_ok=True)
    for folder in new:
        (folder / ".gitignore").write_text("*\n")
