"""asv's description of a machine: reading it safely, and keeping a machine's results in one series."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from asv.machine import Machine
from asv.results import Results

FILE = "machine.json"
# The RAM that a kernel reports leaves out what it reserves for itself. That moves by kilobytes between boots, and by
# up to a few percent between kernels. Another memory module changes it by far more.
SAME_RAM = 0.05


def read(path: Path) -> dict[str, Any]:
    """Raise ValueError for a file that asv could not use."""
    try:
        found = json.loads(path.read_text(encoding="utf-8"))
    except (ValueError, RecursionError):
        raise ValueError("damaged") from None
    if not isinstance(found, dict) or found.get("version") != Machine.api_version:
        raise ValueError("damaged, or in a format that this asv does not read")
    has_name = isinstance(found.get("machine"), str) and found["machine"].strip()
    if not has_name or any(isinstance(value, list | dict) for value in found.values()):
        raise ValueError("damaged")
    return found


def join_series(of_one_machine: Iterable[Results]) -> None:
    """asv starts a new series wherever a parameter differs. Drop the kernel's release, and even out the RAM."""
    sizes: list[int] = []  # oldest first, so that a series keeps its address on the site
    for results in sorted(of_one_machine, key=lambda results: results.date):
        params = results.params
        if isinstance(params.get("os"), str):
            params["os"] = params["os"].partition(" ")[0]
        if str(params.get("ram")).isdecimal():
            size = int(params["ram"])
            sizes.append(size)
            params["ram"] = str(_first_near(size, sizes))


def _first_near(size: int, sizes: list[int]) -> int:
    return next(known for known in sizes if math.isclose(known, size, rel_tol=SAME_RAM))
