"""Which suite and which output folders belong to the current directory."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spectrobench.errors import SpectrobenchError, SuiteError

PLUGIN = ".spectrobench.timing.plugin"  # without the leading dot, asv ignores it silently
ENVIRONMENT_TYPE = "spectrobench"
SUITE_FILE = "spectrobench.yaml"
CONFIG = "asv.conf.json"
CONFIG_BESIDE = "asv.spectrobench.json"  # ours, where another asv suite owns asv.conf.json
CONFIG_TYPES: dict[str, type] = {
    **dict.fromkeys(["project", "repo", "benchmark_dir", "env_dir", "results_dir", "html_dir"], str),
    **dict.fromkeys(["plugins", "branches", "pythons", "include", "exclude"], list),
    **dict.fromkeys(["spectrobench", "matrix"], dict),
}
_EXAMPLES: dict[type, str] = {str: '"text"', list: "[...]", dict: "{...}"}


def asv_config(suite: str, benchmark_dir: str, beside: bool) -> dict[str, Any]:
    """Return a new asv configuration. With `beside`, it keeps clear of the folders of an existing asv suite."""
    output = ".asv/spectrobench" if beside else ".asv"
    return {
        "version": 1,
        "project": Path.cwd().name,
        "repo": ".",
        "branches": ["HEAD"],
        "plugins": [PLUGIN],
        "environment_type": ENVIRONMENT_TYPE,
        "spectrobench": {"suite": suite},
        "benchmark_dir": benchmark_dir,
        "env_dir": f"{output}/env",
        "results_dir": f"{output}/results",
        "html_dir": f"{output}/html",
    }


def suite_name(config: dict[str, Any]) -> str:
    """Return the suite to use when a command names none."""
    fallback = SUITE_FILE if Path(SUITE_FILE).exists() else "default"
    ours = config.get("spectrobench", {})
    if not (isinstance(ours, dict) and isinstance(ours.get("suite") or "", str)):
        raise SuiteError('in the asv configuration, "spectrobench" should be written {"suite": "spectrobench.yaml"}')
    return os.environ.get("SPECTROBENCH_SUITE") or ours.get("suite") or fallback


def _read_config(path: Path) -> dict[str, Any]:
    import json5  # imported late, so that a command that is given its suite reports its errors sooner

    try:
        config = json5.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SpectrobenchError(f"{path}: not valid JSON: {error}") from None
    return config if isinstance(config, dict) else {}


def _require_types(path: Path, config: dict[str, Any], keys: Iterable[str]) -> None:
    """Refuse a value of the wrong type, or with a null character. asv would accept it, and crash on it later."""
    for key in keys:
        kind = CONFIG_TYPES[key]
        value = config.get(key)
        if key in config and (not isinstance(value, kind) or "\\x00" in repr(value)):
            example = _EXAMPLES[kind]
            raise SpectrobenchError(f'{path}: "{key}" should be written like {example}; found {json.dumps(value):.80}.')


@dataclass(frozen=True)
class Workspace:
    """The asv configuration of the current folder, or the default one if no file there loads our plugin."""

    config: dict[str, Any]
    file: Path | None  # the asv configuration that loads the plugin, if there is one
    beside: bool  # another asv suite owns asv.conf.json

    @classmethod
    def here(cls) -> "Workspace":
        paths = [Path(name) for name in (CONFIG, "asv.conf.jsonc", CONFIG_BESIDE) if Path(name).is_file()]
        for path in paths:
            config = _read_config(path)
            _require_types(path, config, ["plugins"])
            if PLUGIN in config.get("plugins", ()):
                _require_types(path, config, CONFIG_TYPES)
                return cls(config, path, beside=path.name == CONFIG_BESIDE)
        beside = bool(paths)
        return cls(asv_config(suite="", benchmark_dir="", beside=beside), file=None, beside=beside)

    @property
    def results(self) -> Path:
        return Path(self.config.get("results_dir", "results"))
