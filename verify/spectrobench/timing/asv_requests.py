"""Translates asv's requests to run a benchmark into measurements, and the measurements into asv's results."""

import json
import math
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from spectrobench.measure.speed import SpeedMeter
from spectrobench.results import Verdict
from spectrobench.results.messages import TimeWithAsv
from spectrobench.suite.case import Case
from spectrobench.timing.definitions import REPEAT, AsvBenchmark
from spectrobench.verification.verifier import Verifier

# This is always the shipped folder, because the user's may be missing from an older commit.
BENCHMARKS = str(files("spectrobench.benchmarks"))
NO_PROFILE = "None"  # what asv passes in place of a profile's path


class AsvRequests:
    """asv takes this for an environment, and calls `run` for each benchmark at each combination of its parameters.

    It serves one commit in one environment. A request is named `BENCHMARK-INDEX`, where the index picks the case.
    Only a case whose verdict counts is timed.
    """

    env_vars: dict[str, str] = {}  # asv reads this, but the fork servers have the variables already

    def __init__(self, name: str, benchmarks: dict[str, AsvBenchmark], plan: str, verifier: Verifier) -> None:
        self.name = name  # of the environment
        self.benchmarks = benchmarks
        self.plan = plan
        self.verifier = verifier
        self.verified = verifier.verified
        # The session sets the next five before asv starts.
        self.selected_timings: dict[str, list[str]] = {}  # by case id, the names of its selected `time_` requests
        self.selected_ratios: list[tuple[Case, str]] = []  # the cases and passes whose `relative` is selected
        self.budget: float | None = None  # seconds for the ratios
        self.on_failed: Callable[[], None] = lambda: None  # called when a case may have lost its verdict
        self.on_timed: Callable[[str], None] = lambda case_id: None
        self._meter = SpeedMeter(verifier)
        self._unclaimed: dict[str, dict[str, Any]] = {}  # results of asv's runner that asv has not yet asked for
        self._outputs_shown: dict[str, int] = {}  # by case id

    def run(self, arguments: list[str], **_: Any) -> tuple[str, str, int]:
        """Do what asv's script would: leave the result in a file, and return output, errors and an exit status."""
        name, parameters, profile_path, result_file = arguments[-4:]
        benchmark, case = self._locate(name)
        if self.verified[case.id].verdict.counts:
            self._measure(name, parameters, profile_path, result_file)
        verdict = self.verdict(case.id)
        value = benchmark.track.read(verdict) if benchmark.track else self._unclaimed.pop(name, None)
        output = self._new_output(case.id)
        if verdict.wrong and (not benchmark.is_error or value is None):
            return f"{output}\n{verdict.status}: {verdict.reason}", "", 1
        if value is None or (not benchmark.is_error and not verdict.counts):
            value = math.nan  # asv shows this as skipped
        Path(result_file).write_text(json.dumps(value))
        return output, "", 0

    def verdict(self, case_id: str) -> Verdict:
        """Return the case's verdict. If it counts, it holds all that has been measured so far."""
        return self._meter.verdict(case_id)

    def _locate(self, name: str) -> tuple[AsvBenchmark, Case]:
        benchmark_name, _, index = name.partition("-")
        benchmark = self.benchmarks[benchmark_name]
        return benchmark, benchmark.cases[int(index)]

    def _measure(self, name: str, parameters: str, profile_path: str, result_file: str) -> None:
        """Measure whatever the request needs and is still missing."""
        benchmark, case = self._locate(name)
        if benchmark.timed_pass in case.passes and name not in self._unclaimed:
            # One process serves all the case's passes in a round, because on a GPU it takes a second to start one.
            names = self.selected_timings.get(case.id, [name]) if profile_path == NO_PROFILE else [name]
            tasks = [self._task(each, parameters, profile_path, result_file) for each in names]
            self._unclaimed.update(zip(names, self._meter.time_with_asv(case, tasks)))
            self.on_timed(case.id)
        elif benchmark.track and benchmark.track.relative_pass:
            self._take_ratios()
        elif benchmark.track and not benchmark.track.is_error:
            self._meter.take_measures(case)
            if benchmark.track.needs_timing:  # `asv run -b` may have selected the track without its timing
                self._meter.ensure_samples(case, benchmark.track.needs_timing, seconds=REPEAT[2])
        if not self.verified[case.id].verdict.counts:
            self.on_failed()

    def _task(self, name: str, parameters: str, profile_path: str, result_file: str) -> TimeWithAsv:
        benchmark, _ = self._locate(name)
        arguments = BENCHMARKS, name, parameters, profile_path, result_file
        return TimeWithAsv(str(benchmark.timed_pass), self.plan, arguments)

    def _take_ratios(self) -> None:
        """Measure the ratios of all selected cases together, when asv asks for the first."""
        if not self.selected_ratios:
            return
        cases = {case.id: case for case, _ in self.selected_ratios}
        pass_names = dict.fromkeys(pass_name for _, pass_name in self.selected_ratios)
        self.selected_ratios = []
        self._meter.take_ratios(list(cases.values()), list(pass_names), self.budget)
        self.on_failed()  # any of them may have failed

    def _new_output(self, case_id: str) -> str:
        """Return what the case has printed, while it was verified or timed, that asv has not yet been given."""
        outputs = [self.verified[case_id].output, *self._meter.printed(case_id)]
        new = outputs[self._outputs_shown.get(case_id, 0) :]
        self._outputs_shown[case_id] = len(outputs)
        return "\n".join(filter(None, new))
