"""One timed cell, inside its worker. The generated benchmarks find their call here."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spectrobench.worker.sampling.timed_pass import Pass

PLAN_VARIABLE = "SPECTROBENCH_PLAN"  # a JSON file of benchmark definitions, written by the plugin
NO_PLUGIN = 'no verdict, so no timing: add ".spectrobench.timing.plugin" to "plugins" in asv.conf.json'

# The benchmark's name and its verified call. Only the plugin's workers ever have one.
granted: "tuple[str, Pass] | None" = None


def run(plan: str, timed: "Pass", arguments: tuple[str, ...]) -> None:
    """Hand over to asv's own runner. Its arguments start with the benchmark folder and the cell's name."""
    from asv_runner.run import _run

    global granted
    granted, os.environ[PLAN_VARIABLE] = (arguments[1].partition("-")[0], timed), plan
    # asv imports the folder under its bare name. Forget the last cell's import, or a user's module of that name.
    for name in [name for name in sys.modules if name.partition(".")[0] == Path(arguments[0]).name]:
        del sys.modules[name]
    _run(arguments)
