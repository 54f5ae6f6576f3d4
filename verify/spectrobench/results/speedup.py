"""Speed-ups that follow from timed verdicts: of a GPU over the CPU, and of one implementation over another."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from spectrobench.results.measurements import Interval
from spectrobench.results.verdict import CaseInfo, Verdict
from spectrobench.suite.case import PASSES, join_axes
from spectrobench.suite.modes import unless_plain


def time_ratio_in_words(ratio: float, low: float, high: float) -> str:
    """Put one time over another, with its interval, in the words that every report uses."""
    low, high = (1 / high, 1 / low) if ratio < 1 else (low, high)
    return f"{times_in_words(ratio)} ({low:.2f} to {high:.2f})"


def times_in_words(ratio: float, digits: str = ".2f") -> str:
    """Put one time over another in words."""
    return f"{1 / ratio:{digits}} times faster" if ratio < 1 else f"{ratio:{digits}} times slower"


@dataclass(frozen=True)
class Speedup:
    """The CPU's time over a GPU's, for one pass of one case. The fields are keys of the JSON report."""

    case: str  # the label of the GPU case
    group: str  # names the cases that differ from this one only in batch size, n_fft and threads
    n_fft: int
    batch: int
    cpu_threads: int
    name: str  # of the pass
    speedup: float
    with_copies: float | None  # the speed-up if the GPU's time includes the copies to and from the host


@dataclass(frozen=True)
class Crossover:
    """The smallest measured batch at which the GPU wins, or None if it wins at none."""

    group: str
    n_fft: int
    cpu_threads: int
    name: str  # of the pass
    batch: int | None
    batch_with_copies: int | None


def speedups(verdicts: Sequence[Verdict]) -> list[Speedup]:
    """Compare each CPU case with the same case on each GPU: at the same thread count, or else at the lowest timed."""
    on_cpu: list[Verdict] = []
    on_gpus: dict[tuple[str, ...], dict[str, list[Verdict]]] = {}  # by computation and device
    for verdict in verdicts:
        if not (verdict.counts and verdict.speed.timings):
            continue
        if verdict.case.device == "cpu":
            on_cpu.append(verdict)
        else:
            on_gpus.setdefault(_computation(verdict.case), {}).setdefault(verdict.case.device, []).append(verdict)
    found: list[Speedup] = []
    for cpu in on_cpu:
        for candidates in on_gpus.get(_computation(cpu.case), {}).values():
            gpu = min(candidates, key=lambda each: (each.case.threads != cpu.case.threads, each.case.threads))
            found += _speedup_of_each_pass(cpu, gpu)
    return found


def _computation(case: CaseInfo) -> tuple[str, ...]:
    """Return a key that is equal for cases that differ only in their device and thread count."""
    return _id_without_device(case, "threads"), case.version_hash, case.variables


def _id_without_device(case: CaseInfo, *omitted_axes: str) -> str:
    axes = join_axes(case.axes, *omitted_axes)
    return "/".join(filter(None, [case.benchmark, case.implementation, axes, case.dtype, *unless_plain(case.mode)]))


def _speedup_of_each_pass(cpu: Verdict, gpu: Verdict) -> Iterator[Speedup]:
    case = gpu.case
    group = f"{_id_without_device(case, 'n_fft', 'batch', 'threads')} on {case.device} {case.variables}".rstrip()
    for pass_name in PASSES:
        cpu_timing = cpu.speed.timing(pass_name)
        gpu_timing = gpu.speed.timing(pass_name)
        if cpu_timing and gpu_timing:
            seconds_with_copies = gpu.speed.measure(pass_name, "with_copies")
            yield Speedup(
                case=gpu.label,
                group=group,
                n_fft=case.params["n_fft"],
                batch=case.batch,
                cpu_threads=cpu.case.threads,
                name=pass_name,
                speedup=cpu_timing.median / gpu_timing.median,
                with_copies=cpu_timing.median / seconds_with_copies if seconds_with_copies else None,
            )


def crossovers(gpu_speedups: Sequence[Speedup]) -> list[Crossover]:
    """Return where the GPU starts to win, for each sweep over at least two batch sizes."""
    sweeps: dict[tuple[str, int, int, str], list[Speedup]] = {}
    for each in gpu_speedups:
        sweeps.setdefault((each.group, each.n_fft, each.cpu_threads, each.name), []).append(each)
    return [
        Crossover(
            group=group,
            n_fft=n_fft,
            cpu_threads=cpu_threads,
            name=pass_name,
            batch=min((each.batch for each in sweep if each.speedup > 1), default=None),
            batch_with_copies=min((each.batch for each in sweep if (each.with_copies or 0) > 1), default=None),
        )
        for (group, n_fft, cpu_threads, pass_name), sweep in sweeps.items()
        if len(sweep) > 1
    ]


@dataclass(frozen=True)
class SpeedupSummary:
    """The speed-ups of one implementation over another, at all sizes of a benchmark."""

    title: str  # the benchmark, device, dtype and mode
    implementation: str
    against: str
    pairs: list[tuple[Verdict, Verdict | None]]  # for each size, the verdicts of `implementation` and `against`

    def speedups(self, pass_name: str) -> list[Interval | None]:
        return [ours.speed.ratio(pass_name, "speedup") for ours, _ in self.pairs]

    def mean(self, pass_name: str) -> Interval | None:
        """Return the geometric mean over the sizes.

        Its ends are the means of the sizes' ends, so the interval holds even if all sizes err in the same direction.
        """
        intervals = [each for each in self.speedups(pass_name) if each]
        if not intervals:
            return None
        return Interval(
            statistics.geometric_mean(each.value for each in intervals),
            statistics.geometric_mean(each.low for each in intervals),
            statistics.geometric_mean(each.high for each in intervals),
        )

    @property
    def compared(self) -> int:
        """This many of the sizes have a speed-up."""
        return sum(any(ours.speed.ratio(pass_name, "speedup") for pass_name in PASSES) for ours, _ in self.pairs)

    @property
    def passes(self) -> list[str]:
        """These passes have a speed-up at one size or more."""
        return [pass_name for pass_name in PASSES if self.mean(pass_name)]


def setting_of(case: CaseInfo) -> str:
    """Name what a case has in common with all sizes and implementations that one summary covers."""
    return " / ".join(filter(None, [case.benchmark, case.device, case.dtype, *unless_plain(case.mode), case.variables]))


def speedup_summaries(verdicts: Sequence[Verdict]) -> list[SpeedupSummary]:
    by_point = {(verdict.case.point, verdict.case.implementation): verdict for verdict in verdicts}
    summaries: dict[tuple[str, str, str], SpeedupSummary] = {}
    for verdict in verdicts:
        case = verdict.case
        against = verdict.speed.against
        if not against or verdict.status == "skipped":
            continue
        title = setting_of(case)
        empty = SpeedupSummary(title, case.implementation, against, pairs=[])
        summary = summaries.setdefault((title, case.implementation, against), empty)
        summary.pairs.append((verdict, by_point.get((case.point, against))))
    return list(summaries.values())


def without_stale_speedups(verdicts: Iterable[Verdict]) -> tuple[Verdict, ...]:
    """Remove each speed-up over a case whose timing no longer counts, since it would give that timing away."""
    verdicts = tuple(verdicts)
    withdrawn = {(verdict.case.point, verdict.case.implementation) for verdict in verdicts if not verdict.is_timed}

    def cleared(verdict: Verdict) -> Verdict:
        if not verdict.speed.timings or (verdict.case.point, verdict.speed.against) not in withdrawn:
            return verdict
        timings = {
            pass_name: timing.with_interval("speedup", None) if timing else None
            for pass_name, timing in verdict.speed.timings.items()
        }
        return verdict.with_speed(timings=timings)

    return tuple(map(cleared, verdicts))
