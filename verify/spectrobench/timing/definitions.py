"""asv keeps one list of benchmarks, that of the last run. A site needs those of every suite and machine."""

import json
from pathlib import Path
from typing import Any

from spectrobench.files import write_atomically

SUFFIX = ".benchmarks"
Definitions = dict[str, dict[str, Any]]


def store(machine_folder: Path, suite_name: str, definitions: Definitions) -> None:
    write_atomically(machine_folder / (suite_name + SUFFIX), json.dumps(definitions))


def merge(latest: Definitions, results: Path, skipped: dict[str, str]) -> Definitions:
    """Equal versions pool their parameter values. Of unequal ones, the latest run's stands."""
    merged = dict(latest)
    for path in sorted(results.glob(f"*/*{SUFFIX}"), key=lambda path: -path.stat().st_mtime):
        try:
            for name, other in json.loads(path.read_bytes()).items():
                known = merged.get(name, other)
                if (known["version"], known["param_names"]) == (other["version"], other["param_names"]):
                    pooled = [list(dict.fromkeys(a + b)) for a, b in zip(known["params"], other["params"])]
                    merged[name] = known | {"params": pooled}
        except (ValueError, KeyError, TypeError, AttributeError):
            skipped[str(path)] = "damaged"
    return merged
