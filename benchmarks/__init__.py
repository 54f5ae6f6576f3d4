"""asv benchmarks, generated from the plan that the plugin derives from a suite.

Nothing here can produce a timing on its own: the call to time is handed over by the plugin's worker, which
exists only for a case that has just passed.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spectrobench.worker.sampling import asv_runner_hook


def generate() -> dict[str, Callable[..., None]]:
    """Return the benchmarks under names that a module can add to its globals."""
    if asv_runner_hook.PLAN_VARIABLE not in os.environ:
        raise RuntimeError(asv_runner_hook.NO_PLUGIN)
    plan = json.loads(Path(os.environ[asv_runner_hook.PLAN_VARIABLE]).read_bytes())
    # Discovery lists every benchmark, while a worker needs only the one that it times.
    names = [asv_runner_hook.current.name] if asv_runner_hook.current else plan
    return {f"benchmark_{index}": _benchmark(plan[name]) for index, name in enumerate(names)}


def _benchmark(attributes: dict[str, Any]) -> Callable[..., None]:
    """Make one asv benchmark. asv runs its `setup` before every call, and does not time that."""

    def setup(*_: object) -> None:
        if not asv_runner_hook.current:
            raise RuntimeError(asv_runner_hook.NO_PLUGIN)
        asv_runner_hook.current.call.prepare()

    def benchmark(*_: object) -> None:
        assert asv_runner_hook.current
        asv_runner_hook.current.call.run()

    vars(setup).update(pretty_source="")
    vars(benchmark).update(attributes, setup=setup)
    return benchmark
