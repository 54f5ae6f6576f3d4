"""Having a failed case diagnosed, in processes of its own."""

import shlex
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from spectrobench.errors import InternalError, declaration
from spectrobench.results import Check, Imported, Sources, Verdict
from spectrobench.results.messages import Diagnose, Diagnosis, ImportModule, RunsAtAll
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS, Tier
from spectrobench.verification.client import START_TIMEOUT, WorkerError
from spectrobench.verification.fresh import Start
from spectrobench.verification.interpreter import Interpreter

SEARCH = 2.5  # seconds for all cases of one implementation. After that, they try only what was found before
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
        if any(CHECKS[name].is_diagnosed for name in failed):
            found = self._diagnosis(case, tuple(failed), start)
            causes = dict.fromkeys(found.explains, found.cause)
            picture = verdict.failure.picture or found.picture
            verdict = verdict.with_failure(picture=picture, diagnosis_error=found.error)
        failed = {name: replace(check, cause=causes.get(name, check.cause)) for name, check in failed.items()}
        for name, check in failed.items():
            runs_in_float64 = "float64" in CHECKS[name].needs and CHECKS[name].tier is not Tier.SMALL
            if runs_in_float64 and check.limit is None:
                failed[name] = _with_float64_as_cause(check, case, start)
        return replace(verdict, checks=tuple(failed.get(check.name, check) for check in verdict.checks))

    def _diagnosis(self, case: Case, failed: tuple[str, ...], start: Start) -> Diagnosis:
        key, began = (case.benchmark, case.implementation.name), time.monotonic()
        task = Diagnose(case, failed, max(0, SEARCH - self._spent[key] / 1000), self._changes.get(key, ()))
        try:
            with start() as worker:
                found = worker.call(task)
        except (WorkerError, InternalError) as error:
            return Diagnosis(error=str(error))
        self._spent[key] += 0 if found.changes else round(1000 * (time.monotonic() - began))
        self._changes[key] = found.changes or task.changes
        return found


def _with_float64_as_cause(check: Check, case: Case, start: Start) -> Check:
    try:
        with start() as worker:
            worker.call(RunsAtAll(case.in_float64))
    except WorkerError:
        cause = f"it does not work in float64, even in a fresh process; {declaration('float64')}"
        return replace(check, cause=cause, missing_feature="float64")
    return replace(check, cause=STALE if case.dtype != "float64" else "")


def shown(output: str) -> tuple[str, ...]:
    """Each line once, and of many the first and the last. The dump of a crash is in its reason already."""
    counts = Counter(
        line[:LINE_LENGTH] for line in output.partition("Fatal Python error")[0].splitlines() if line.strip()
    )
    lines = [line if count == 1 else f"{line} (repeated)" for line, count in counts.items()]
    half = SHOWN_LINES // 2
    return tuple(lines if len(lines) <= SHOWN_LINES else [*lines[:half], "...", *lines[-half:]])


def broken_torchaudio(loaded: Iterable[Imported], python: Interpreter, sources: Sources) -> str | None:
    """If a worker that stopped had loaded torchaudio, and that cannot be imported alone: why, and how to mend it."""
    if not any(file.package == "torchaudio" and not _is_the_project(file, sources) for file in loaded):
        return None
    try:
        with python.first.worker(sources, START_TIMEOUT) as worker:
            worker.call(ImportModule("torchaudio"))
    except WorkerError as error:
        torch, torchaudio = (python.software.get(name, "unknown") for name in ("torch", "torchaudio"))
        problem = f"torchaudio {torchaudio} cannot be imported beside torch {torch} ({error})"
        return f"{problem}. Install the one that matches, from where torch came: {_command(python.python, torch)}"
    return None


def _is_the_project(file: Imported, sources: Sources) -> bool:
    """Whether torchaudio is the very project under test, whose failure to import is its own fault."""
    return bool(sources.tree) and file.place in ("tree", "checkout")


def _command(python: str, torch: str) -> str:
    """Up to 2.10, a torchaudio works with the torch of its own number alone. From 2.11 it works with later ones too."""
    wanted = f"torchaudio<={torch.partition('+')[0]}"
    return shlex.join([python, "-m", "pip", "install", "--force-reinstall", "--no-deps", wanted])
