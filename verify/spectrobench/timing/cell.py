"""One timed cell, inside its worker. The generated benchmarks find their call here."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spectrobench.workload.passes import Pass

PLAN_VARIABLE = "SPECTROBENCH_PLAN"  # a JSON file of benchmark definitions, written by the plugin
NO_PLUGIN = 'no verdict, so no timing: add ".spectrobench.timing.plugin" to "plugins" in asv.conf.json'

# The benchmark's name and its verified call. Only the plugin's workers ever have one.
granted: "tuple[str, Pass] | None" = None


def run(plan: str, benchmark: str, timed: "Pass", arguments: tuple[str, ...]) -> None:
    """Hand over to asv's own runner, which imports the benchmark folder and takes the samples."""
    from asv_runner.run import _run

    global granted
    granted, os.environ[PLAN_VARIABLE] = (benchmark, timed), plan
    _run(arguments)
