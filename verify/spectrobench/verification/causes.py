"""Having a failed case diagnosed, in processes of its own."""

import contextlib
import time
from collections import Counter
from dataclasses import replace
from typing import Any

from spectrobench.errors import declaration
from spectrobench.isolation.client import WorkerError
from spectrobench.results import Verdict
from spectrobench.results.messages import Diagnose, Diagnosis, RunsAtAll
from spectrobench.suite.case import Case
from spectrobench.verification.fresh import Start

SEARCH = 2.5  # seconds for all cases of one implementation. After that, they try only what was found before
DIAGNOSED = {"value", "gradient", "determinism", "levels", "quiet_cells"}
STALE = "it works in float64 in a fresh process, but not after float32. Look for a cache whose key lacks the dtype"
SHOWN_LINES, LINE_LENGTH = 20, 200


class Causes:
    """For one run."""

    def __init__(self) -> None:
        self._spent: Counter[tuple[str, str]] = Counter()
        self._changes: dict[tuple[str, str], tuple[Any, ...]] = {}

    def added_to(self, case: Case, verdict: Verdict, start: Start) -> Verdict:
        failed = {check.name: check for check in verdict.checks if check.status == "fail"}
        causes: dict[str, str] = {}
        if failed.keys() & DIAGNOSED:
            found = self._diagnosis(case, tuple(failed), start)
            causes = dict.fromkeys(found.explains, found.cause)
            verdict = replace(verdict, picture=verdict.picture or found.picture)
        if (check := failed.get("finite_differences")) and check.limit is None:
            causes[check.name] = _about_float64(case, start)
        checks = (replace(c, cause=causes.get(c.name, c.cause)) if c.name in failed else c for c in verdict.checks)
        return replace(verdict, checks=tuple(checks))

    def _diagnosis(self, case: Case, failed: tuple[str, ...], start: Start) -> Diagnosis:
        key, began = (case.benchmark, case.implementation.name), time.monotonic()
        task = Diagnose(case, failed, max(0, SEARCH - self._spent[key] / 1000), self._changes.get(key, ()))
        with contextlib.suppress(WorkerError), start() as worker:
            found = worker.call(task)
            self._spent[key] += 0 if found.changes else round(1000 * (time.monotonic() - began))
            self._changes[key] = found.changes or task.changes
            return found
        return Diagnosis()


def _about_float64(case: Case, start: Start) -> str:
    try:
        with start() as worker:
            worker.call(RunsAtAll(case.in_float64))
    except WorkerError:
        return f"it does not work in float64, even in a fresh process; {declaration('float64')}"
    return STALE if case.dtype != "float64" else ""


def shown(output: str) -> tuple[str, ...]:
    """Each line once, and of many the first and the last. The dump of a crash is in its reason already."""
    counts = Counter(
        line[:LINE_LENGTH] for line in output.partition("Fatal Python error")[0].splitlines() if line.strip()
    )
    lines = [line if count == 1 else f"{line} (repeated)" for line, count in counts.items()]
    half = SHOWN_LINES // 2
    return tuple(lines if len(lines) <= SHOWN_LINES else [*lines[:half], "...", *lines[-half:]])
