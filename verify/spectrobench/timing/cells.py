"""Answers asv's requests to run a cell, for one commit in one environment. No verdict, no timing."""

import contextlib
import errno
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from spectrobench.errors import NotMeasured
from spectrobench.measure import ratios
from spectrobench.results import GpuState, Measures, Timing, Verdict, worst_state
from spectrobench.results.sampling_tasks import Open, Recheck, TakeMeasures, TimeFor, TimeWithAsv
from spectrobench.suite.case import Case
from spectrobench.timing.grid import REPEAT, Entry
from spectrobench.verification.client import Worker, WorkerError
from spectrobench.verification.judgement import Crash
from spectrobench.verification.verifier import Verifier

# Always the shipped folder: the user's may be missing from an older commit.
BENCHMARKS = str(files("spectrobench.benchmarks"))
_NO_ROOM = re.compile(rf"OSError: \[Errno ({errno.ENOSPC}|{errno.EFBIG}|{errno.EDQUOT})\]")


class Cells:
    """asv takes this for an environment. Timed cells are forked from the server that verified them."""

    env_vars: dict[str, str] = {}  # the server has them already

    def __init__(self, name: str, entries: dict[str, Entry], plan: str, verifier: Verifier) -> None:
        self.name, self.entries, self.plan = name, entries, plan
        self.verifier, self.verified = verifier, verifier.verified
        self.on_failed: Callable[[], None] = lambda: None
        self._printed: dict[str, str] = {}  # by case, and not yet shown
        self.timed: dict[str, list[str]] = {}  # for each case, the names of its selected `time_` cells
        self.in_turns: list[tuple[Case, str]] = []  # the cases and passes whose `relative` is selected
        self.budget: float | None = None
        self._entrants: dict[str, ratios.TimedCase] = {}
        self._first_of = ratios.firsts(verifier.suite.cases)
        self._ready: dict[str, Any] = {}
        self.on_timed: Callable[[str], None] = lambda text: None
        self._samples: dict[str, dict[str, list[float]]] = {}
        self._measures: dict[str, Measures] = {}
        self._gpu_states: dict[str, GpuState | None] = {}

    def run(self, arguments: list[str], **_: Any) -> tuple[str, str, int]:
        """In place of asv's script, it leaves a cell's result in the file. Returns output, errors and exit status."""
        name, params_str, profile_path, result_file_name = arguments[-4:]
        entry, case = self._locate(name)
        if self.verified[case.id].verdict.counts:
            if entry.timed in case.passes and name not in self._ready:
                # One worker serves all the case's passes in a round: on a GPU, starting one takes a second.
                names = self.timed.get(case.id, [name]) if profile_path == "None" else [name]
                self._time(case, names, params_str, profile_path, result_file_name)
            elif entry.track and entry.track.needs_turns:
                self._take_turns()
            elif entry.track and entry.track.gated:
                self._measure(case.id, entry.track.needs_timing)
        value = self._ready.pop(name, None)
        verdict = self.verdict(case.id)
        if entry.track:
            value = entry.track.read(verdict)
        printed = self._printed.get(case.id, self.verified[case.id].output)
        self._printed[case.id] = ""
        if verdict.wrong and (entry.gated or value is None):
            return f"{printed}\n{verdict.status}: {verdict.reason}", "", 1
        withheld = value is None or (entry.gated and not verdict.counts)
        Path(result_file_name).write_text(json.dumps(math.nan if withheld else value))  # NaN is asv's "skipped"
        return printed, "", 0

    def verdict(self, case_id: str) -> Verdict:
        """With what has been measured so far, if it counts."""
        case, verdict = self.verified[case_id].case, self.verified[case_id].verdict
        if first := self._first_of.get(case_id):
            verdict = verdict.with_speed(against=first.implementation.name)
        if not verdict.counts:
            return verdict
        entrant = self._entrants.get(case_id)
        timings = entrant.timings() if entrant else {}
        for name, samples in self._samples.get(case_id, {}).items():
            timings[name] = timings.get(name, Timing.of(samples)).with_wall_time_of(Timing.of(samples))
        measured = self._measures.get(case_id, Measures({}))
        measures = {name: dict(some) for name, some in measured.figures.items()}
        for name, timing in timings.items():
            some = measures.setdefault(name, {})
            some["throughput"] = case.audio_seconds / timing.median
            if "floor" in some:
                some["floor_ratio"] = timing.median / some["floor"]
        gpu_state = worst_state(self._gpu_states.get(case_id), entrant.gpu_state if entrant else None)
        verdict = replace(verdict, warnings=verdict.warnings + measured.notes)
        return verdict.with_speed(gpu_state=gpu_state, timings=dict(timings) or None, measures=measures or None)

    def _locate(self, name: str) -> tuple[Entry, Case]:
        benchmark, _, index = name.partition("-")
        return self.entries[benchmark], self.entries[benchmark].cases[int(index)]

    def _time(self, case: Case, names: list[str], params: str, profile_path: str, result_file: str) -> None:
        passes = {name: str(self._locate(name)[0].timed) for name in names}
        with self._worker(case.id) as worker:
            # On the CPU, measuring memory slows the allocator, so it gets a worker of its own.
            if case.device != "cpu" and case.id not in self._measures:
                self._measures[case.id] = worker.call(TakeMeasures(case))
            worker.call(Open(case, list(passes.values())))
            self._read_gpu_state(case)
            for name, timed in passes.items():
                worker.call(TimeWithAsv(timed, self.plan, (BENCHMARKS, name, params, profile_path, result_file)))
                self._read_gpu_state(case)
                self._ready[name] = json.loads(Path(result_file).read_bytes())
                self._samples.setdefault(case.id, {}).setdefault(timed, []).extend(self._ready[name]["samples"])
        self.on_timed(case.id)

    def _take_turns(self) -> None:
        """For all cases at once, when asv asks for the first."""
        if self.in_turns:
            cases = list({case.id: case for case, _ in self.in_turns}.values())
            passes, self.in_turns = list(dict.fromkeys(name for _, name in self.in_turns)), []
            self._entrants = ratios.measure(self.verifier, cases, self._first_of, passes, self.budget)
            self.on_failed()

    def _read_gpu_state(self, case: Case) -> None:
        now = self.verifier.interpreter.gpu_state(case.device, own_processes=1)
        self._gpu_states[case.id] = worst_state(self._gpu_states.get(case.id), now)

    def _measure(self, case_id: str, needs_timing: str | None) -> None:
        case = self.verified[case_id].case
        if case_id not in self._measures:
            with self._worker(case_id) as worker:
                self._measures[case_id] = worker.call(TakeMeasures(case))
        untimed = needs_timing in case.passes and needs_timing not in self._samples.get(case_id, {})
        if needs_timing and untimed and self.verified[case_id].verdict.counts:  # -b selected the track alone
            with self._worker(case_id) as worker:
                worker.call(Open(case, [needs_timing]))
                samples = worker.call(TimeFor(needs_timing, REPEAT[2]))
                self._samples.setdefault(case_id, {})[needs_timing] = samples

    @contextlib.contextmanager
    def _worker(self, case_id: str) -> Iterator[Worker]:
        """Checks the callable once more when the block ends. Whatever goes wrong sticks to the case."""
        verified = self.verified[case_id]
        try:
            with self.verifier.worker(verified.case) as worker:
                try:
                    yield worker
                    self.verifier.amend(verified.case, worker.call(Recheck(verified.evidence)))
                finally:
                    self._printed[case_id] = f"{self._printed.get(case_id, verified.output)}\n{worker.output()}".strip()
        except WorkerError as error:
            if _NO_ROOM.match(str(error)):  # for asv's samples, which is not the case's fault
                raise NotMeasured(f"cannot write the samples of {case_id}: {error}") from None
            self.verifier.amend(verified.case, Crash.of(error, "timing"))
        if not self.verified[case_id].verdict.counts:
            self.on_failed()
