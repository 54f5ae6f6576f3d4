"""The verify stage: every case in a process of its own, and once more in a second."""

import os
import platform
import shlex
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import psutil

from spectrobench import __version__
from spectrobench.isolation.client import START_TIMEOUT, Server, WorkerError
from spectrobench.isolation.sources import Sources
from spectrobench.report.progress import Progress
from spectrobench.run_report import cpu_model
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.rules import memory_estimate
from spectrobench.verdict import Check, Evidence, Verdict, amend, judge, worst

MAX_JOBS = 8  # each holds its own CUDA context
TORCH_BYTES = 10**9


@dataclass(frozen=True)
class Verified:
    case: Case
    verdict: Verdict
    evidence: Evidence = field(default_factory=Evidence)

    def amended(self, late: Check | tuple[str, str]) -> "Verified":
        return replace(self, verdict=amend(self.case, self.verdict, late))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Interpreter:
    """Two fork servers of one Python. The second has its own hash seed and address layout."""

    def __init__(self, python: str = sys.executable) -> None:
        self.first, self.second = Server(python), Server(python)
        self._absent: dict[str, str | None] = {}

    def _ask(self, devices: list[str]) -> dict[str, str]:
        with self.first.worker(Sources(os.getcwd(), ()), START_TIMEOUT) as worker:
            found, absent = worker.call("environment", devices)
        self._absent |= absent
        return found

    @cached_property
    def environment(self) -> dict[str, str]:
        own = {"spectrobench": __version__, "cpu": cpu_model(), "cores": str(cores())}
        return self._ask(["cpu"]) | own | {"os": f"{platform.system()} {platform.release()}"}

    def why_absent(self, device: str) -> str | None:
        if self.environment and device not in self._absent:
            self._ask([device])
        return self._absent[device]

    def close(self) -> None:
        self.first.close()
        self.second.close()


class Verifier:
    """For one run of one version of the code. Nothing is remembered beyond it."""

    def __init__(self, interpreter: Interpreter, sources: Sources, suite: Suite) -> None:
        self.interpreter, self.sources, self.suite = interpreter, sources, suite
        self._shared: dict[tuple[str, ...], tuple[list[Check], tuple[str, str] | None]] = {}
        self._locks: dict[tuple[str, ...], threading.Lock] = {}

    def verify(self, cases: Sequence[Case], title: str | None = "verify") -> list[Verified]:
        """Shows progress under `title`, unless that is None."""
        found = {}
        with Progress(title or "", len(cases), silent=title is None) as progress:
            for result in self._in_parallel(cases):
                verdict = replace(result.verdict, rerun=self._rerun(result.case) if self.suite.path else None)
                found[verdict.id] = replace(result, verdict=verdict)
                progress.step(f"{verdict.status} {verdict.id}")
        return [found[case.id] for case in cases]

    def _rerun(self, case: Case) -> str:
        option = "--case=" if case.id.startswith("-") else "--case "
        return f"spectrobench verify {shlex.quote(self.suite.name)} {option}{shlex.quote(case.id)}"

    def _in_parallel(self, cases: Sequence[Case]) -> Iterator[Verified]:
        runnable: dict[int, list[Case]] = {}
        for case in cases:
            if feature := _declared_unsupported(case):
                reason = f"the implementation declares {feature} unsupported"
                yield Verified(case, Verdict.of(case, "unsupported", reason))
            elif absent := self.interpreter.why_absent(case.device):
                yield Verified(case, Verdict.of(case, "skipped", absent))
            else:
                runnable.setdefault(case.threads, []).append(case)
        for threads, group in runnable.items():
            room = psutil.virtual_memory().available // (TORCH_BYTES + max(map(memory_estimate, group)))
            pool = ThreadPoolExecutor(max(1, min(cores() // threads, room, MAX_JOBS)))
            try:
                yield from (each.result() for each in as_completed([pool.submit(self._one, c) for c in group]))
            finally:  # on Ctrl-C, closing the servers ends the running ones
                pool.shutdown(wait=False, cancel_futures=True)

    def _one(self, case: Case) -> Verified:
        checks, last, step, error = self._stream(case, False)
        if error and error.kind == "CannotRun":
            return Verified(case, Verdict.of(case, "unsupported", str(error).removeprefix("CannotRun: ")))
        if error or not last:
            step = "lookup" if error and error.kind == "FactoryNotFound" else step
            crash = (step, str(error).removeprefix("FactoryNotFound: ")) if error else None
            return Verified(case, judge(case, checks, crash))
        evidence, digests, strict_mode = last
        shared, crash = self._once_per_implementation(case)
        try:
            with self.interpreter.second.worker(self.sources, case.timeout, case.memory_limit) as worker:
                again = worker.call("repeat", case, evidence)
            checks = [worst(c.name, [c, again]) if c.name == "determinism" else c for c in checks]
        except WorkerError as late:
            crash = "determinism", str(late)
        verdict = judge(case, checks + shared, crash, strict_mode=strict_mode)
        return Verified(case, verdict, replace(evidence, digests=digests))

    def _once_per_implementation(self, case: Case) -> tuple[list[Check], tuple[str, str] | None]:
        key = case.benchmark, case.implementation.name, case.device
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._shared:
                checks, _, step, error = self._stream(replace(case, mode="eager"), True)
                self._shared[key] = checks, (step, str(error)) if error else None
            return self._shared[key]

    def _stream(self, case: Case, once: bool) -> tuple[list[Check], Any, str, WorkerError | None]:
        """The checks that finished, the closing item, the last step that began, and what stopped it."""
        checks, last, step = [], None, "start"
        try:
            with self.interpreter.first.worker(self.sources, case.timeout, case.memory_limit) as worker:
                for item in worker.stream("verify", case, once):
                    if isinstance(item, str):
                        step = item
                    elif isinstance(item, Check):
                        checks.append(item)
                    else:
                        last = item
        except WorkerError as error:
            return checks, None, step, error
        return checks, last, step, None


def _declared_unsupported(case: Case) -> str | None:
    needs = [case.device_type, case.dtype] + ["odd_sizes"] * (case.params.n_fft % 2)
    return next((feature for feature in needs if not case.supports(feature)), None)
