"""Hands a verified call to asv's own runner, inside a worker. The generated benchmarks find that call here."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from spectrobench.worker.sampling.timed_pass import Pass

PLAN_VARIABLE = "SPECTROBENCH_PLAN"  # it names a JSON file of benchmark definitions, which the plugin writes
NO_PLUGIN = 'no verdict, so no timing: add ".spectrobench.timing.plugin" to "plugins" in asv.conf.json'


class VerifiedBenchmark(NamedTuple):
    name: str
    call: "Pass"


# The benchmark that asv's runner may time now. Only the plugin's workers ever have one.
current: VerifiedBenchmark | None = None


def run(plan: str, call: "Pass", arguments: tuple[str, ...]) -> dict[str, Any]:
    """Let asv's runner time the call, and return the result that it wrote."""
    from asv_runner.run import _run

    global current
    folder, entry_name, *_, result_file = arguments
    current = VerifiedBenchmark(entry_name.partition("-")[0], call)
    os.environ[PLAN_VARIABLE] = plan
    # asv imports the folder under its bare name. Forget an earlier import of it, or a user's module of that name.
    for module in list(sys.modules):
        if module.partition(".")[0] == Path(folder).name:
            del sys.modules[module]
    _run(arguments)
    return json.loads(Path(result_file).read_bytes())
