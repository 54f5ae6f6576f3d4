"""This module defines asv's benchmarks for a suite, and says where each case lies among their names and parameters.

A name is a prefix and a last part, such as `mel.mine` and `time_forward`. A `time_` benchmark times one pass, and a
`track_` benchmark gives one figure of the case's verdict. The dtype and mode go into the prefix, and not into the
parameters, so that adding either keeps the existing histories.
"""

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from spectrobench.results import CaseInfo, Verdict
from spectrobench.results.measurements import ON_DEVICE, YARDSTICK
from spectrobench.store.json_report import CaseSummary
from spectrobench.suite.case import BY_REFERENCE, PASSES, Case, digest, join_axes
from spectrobench.suite.modes import unless_plain

ROUNDS = 2
REPEAT = (5, 10**6, 0.1)  # each round takes at least 5 calls, and as many as fit in these seconds
# asv's pages treat names as HTML in some places and as text in others. Look-alike characters are safe in both.
HTML_SAFE = str.maketrans("<>&\"'", "＜＞＆＂＇")

AnyCase = Case | CaseInfo | CaseSummary
ParameterValues = tuple[str, ...]  # one combination of a benchmark's parameters, spelled as asv stores it


@dataclass(frozen=True)
class Track:
    """A track is a figure that asv stores beside the timings."""

    unit: str
    read: Callable[[Verdict], float | None]
    is_error: bool = False  # errors alone are kept for a case that failed, where they matter most
    is_cost: bool = False  # lower is better and the figure repeats, so asv may call a rise a regression
    needs_gpu: bool = False
    needs_stream: bool = False
    needs_timing: str | None = None  # the pass whose wall time it is computed from
    relative_pass: str | None = None  # the pass, if the figure is its time over the yardstick's

    def applies_to(self, case: Case) -> bool:
        if (self.needs_gpu and case.device == "cpu") or (self.needs_stream and not case.chunk):
            return False
        return self.is_error or bool(case.passes)


def _error_track(check_name: str) -> Track:
    def read(verdict: Verdict) -> float | None:
        check = verdict.check(check_name)
        return check.error if check else None

    return Track("relative error", read, is_error=True)


def _measure_track(unit: str, pass_name: str, measure: str, **traits: Any) -> Track:
    return Track(unit, lambda verdict: verdict.speed.measure(pass_name, measure), **traits)


def _relative_track(pass_name: str) -> Track:
    def read(verdict: Verdict) -> float | None:
        timing = verdict.speed.timing(pass_name)
        return timing.relative if timing else None

    return Track("x yardstick", read, is_cost=True, relative_pass=pass_name)


def _noise(verdict: Verdict) -> float | None:
    timings = (verdict.speed.timing(pass_name) for pass_name in PASSES)
    return max((timing.noise for timing in timings if timing and timing.noise is not None), default=None)


def _first_call(verdict: Verdict) -> float | None:
    return verdict.speed.measure("forward_backward", "first_call") or verdict.speed.measure("forward", "first_call")


def _define_tracks() -> dict[str, Track]:
    tracks = {
        "value_error": _error_track("value"),
        "gradient_error": _error_track("gradient"),
        "determinism_spread": _error_track("determinism"),
        "noise": Track("half IQR / median", _noise, needs_timing="forward"),
        "first_call": Track("seconds", _first_call),
    }
    for name in ("forward", "forward_backward"):
        tracks[f"{name}_peak_memory"] = _measure_track("bytes", name, "peak_memory", is_cost=True)
        tracks[f"{name}_throughput"] = _measure_track("audio s / s", name, "throughput", needs_timing=name)
        tracks[f"{name}_floor_ratio"] = _measure_track("x memory floor", name, "floor_ratio", needs_timing=name)
    for name in PASSES:
        tracks[f"{name}_relative"] = _relative_track(name)
        tracks[name + ON_DEVICE] = _measure_track("seconds", name, "device_time", is_cost=True, needs_gpu=True)
        tracks[f"{name}_with_copies"] = _measure_track("seconds", name, "with_copies", is_cost=True, needs_gpu=True)
    of_streams = functools.partial(_measure_track, pass_name="forward", needs_stream=True)
    tracks["chunk_median"] = of_streams("seconds", measure="chunk_median")
    tracks["chunk_p99"] = of_streams("seconds", measure="chunk_p99")
    tracks["real_time_factor"] = of_streams("s / audio s", measure="real_time_factor", needs_timing="forward")
    tracks["delay"] = of_streams("seconds", measure="delay", is_cost=True)
    return {f"track_{name}": track for name, track in tracks.items()}


# Both are keyed by the last part of the benchmark's name.
TRACKS = _define_tracks()
TIMED_PASSES = {f"time_{pass_name}": pass_name for pass_name in PASSES}
VALUE_TRACK = "track_value_error"  # every case has it, even one that is never timed


def last_part(benchmark_name: str) -> str:
    return benchmark_name.rpartition(".")[2]


def is_diagnostic(benchmark_name: str) -> bool:
    """Whether a change in this benchmark is no regression: throughput rises for the better, and noise always moves."""
    prefix, _, last = benchmark_name.rpartition(".")
    return bool(prefix) and last in TRACKS and not TRACKS[last].is_cost


@functools.cache
def relative_version(version_hash: str, yardstick: int = YARDSTICK) -> str:
    """Return asv's `version` for a ratio to the yardstick. A new yardstick starts a new history."""
    return digest(f"{version_hash} yardstick {yardstick}")


@dataclass(frozen=True)
class AsvBenchmark:
    """This is one of asv's benchmarks: one pass or one track of the cases that share a prefix."""

    name: str
    cases: tuple[Case, ...]  # in the order in which asv goes through the combinations of `axes`
    axes: dict[str, list[int | str]]
    timed_pass: str | None = None
    track: Track | None = None

    @property
    def is_error(self) -> bool:
        return self.track is not None and self.track.is_error

    @property
    def version(self) -> str:
        version_hash = self.cases[0].version_hash
        return relative_version(version_hash) if self.track and self.track.relative_pass else version_hash

    def attributes(self) -> dict[str, Any]:
        """Return the attributes by which asv discovers it."""
        case = self.cases[0]
        title = " / ".join([case.benchmark, case.implementation.name, *_variant(case), last_part(self.name)])
        title = title.translate(HTML_SAFE)
        why_not_timed = case.implementation.kind.why_not_timed
        if why_not_timed:
            title += " (verified, not timed)"
        source = f"{title}: {case.definition.name} from {case.implementation.source}"
        if case.transform.reference:
            source += f"; {BY_REFERENCE.format(case.transform.reference)}"
        if why_not_timed:
            source += f"; {why_not_timed}"
        attributes = {
            "benchmark_name": self.name,
            "pretty_name": title,
            "pretty_source": source,
            "param_names": list(self.axes),
            "params": list(self.axes.values()),
            "version": self.version,
            "timeout": case.timeout,
        }
        if self.track:
            return attributes | {"unit": self.track.unit}
        return attributes | {"rounds": ROUNDS, "repeat": REPEAT, "number": 1, "warmup_time": 0.02}


def asv_benchmarks(cases: Sequence[Case]) -> dict[str, AsvBenchmark]:
    """Return asv's benchmarks for a suite's cases, by name. Cases that are never timed get only the error tracks."""
    by_prefix: dict[str, list[Case]] = {}
    for case in cases:
        by_prefix.setdefault(name_prefix(case), []).append(case)
    benchmarks = []
    for prefix, group in by_prefix.items():
        points = [_parameters(case) for case in group]
        axes = {name: list(dict.fromkeys(point[name] for point in points)) for name in points[0]}
        by_point = {tuple(point.values()): case for point, case in zip(points, group)}
        ordered = tuple(by_point[point] for point in itertools.product(*axes.values()))
        if group[0].passes:
            for last, pass_name in TIMED_PASSES.items():
                benchmarks.append(AsvBenchmark(f"{prefix}.{last}", ordered, axes, timed_pass=pass_name))
        for last, track in TRACKS.items():
            if any(map(track.applies_to, group)):
                benchmarks.append(AsvBenchmark(f"{prefix}.{last}", ordered, axes, track=track))
    return {benchmark.name: benchmark for benchmark in benchmarks}


def name_prefix(case: AnyCase) -> str:
    implementation = case.implementation.name if isinstance(case, Case) else case.implementation
    return ".".join([_slug(case.benchmark), _slug(implementation), *_variant(case)])


def parameter_values(case: AnyCase) -> ParameterValues:
    return tuple(map(repr, _parameters(case).values()))


def graph_link(case: Case, view: dict[str, str]) -> str:
    """Return the address of a case's graph on asv's site. `view` chooses the machine and branch."""
    query = view | {f"p-{name}": repr(value) for name, value in _parameters(case).items()}
    last = f"time_{case.passes[-1]}" if case.passes else VALUE_TRACK
    return f"index.html#{name_prefix(case)}.{last}?{urlencode(query, quote_via=quote)}"


def _parameters(case: AnyCase) -> dict[str, int | str]:
    """asv runs every combination of its parameters, so axes that go together become one parameter."""
    axes = dict(case.axes)
    if case.together:
        axes = {"params": join_axes({name: axes.pop(name) for name in case.together})} | axes
    leading = {name: axes[name] for name in ("n_fft", "params") if name in axes}
    labels = leading | {"device": case.device} | axes
    return {name: int(label) if label.isdigit() else label for name, label in labels.items()}


def _variant(case: AnyCase) -> list[str]:
    """Return the dtype and the mode, where they are not the usual ones."""
    dtype = [] if case.dtype == "float32" else [case.dtype]
    return dtype + unless_plain(case.mode.name if isinstance(case, Case) else case.mode)


@functools.cache
def _slug(name: str) -> str:
    """asv splits names at `.` and `-`, and makes file names and links of them, so only word characters stay."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if plain == name else f"{plain}_{digest(name)[:6]}"
