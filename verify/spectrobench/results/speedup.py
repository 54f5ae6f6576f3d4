"""GPU against CPU, from the verified and timed cases of one machine."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from spectrobench.results.measurements import Interval
from spectrobench.results.verdict import Verdict
from spectrobench.suite.case import PASSES, join_axes
from spectrobench.suite.modes import unless_plain


@dataclass(frozen=True)
class Speedup:
    case: str  # the GPU case
    group: str  # all that it shares with its neighbours in batch size and n_fft
    n_fft: int
    batch: int
    cpu_threads: int
    name: str  # of the pass
    speedup: float
    with_copies: float | None


@dataclass(frozen=True)
class Crossover:
    """The smallest measured batch at which the GPU wins, or None if it wins at none."""

    group: str
    n_fft: int
    cpu_threads: int
    name: str
    batch: int | None
    batch_with_copies: int | None


def group(verdict: Verdict, *without: str) -> str:
    """A case's id, less its device and the named axes."""
    axes = join_axes(verdict.case.axes, *without)
    return "/".join(
        filter(
            None,
            [
                verdict.case.benchmark,
                verdict.case.implementation,
                axes,
                verdict.case.dtype,
                *unless_plain(verdict.case.mode),
            ],
        )
    )


def speedups(cases: Sequence[Verdict]) -> list[Speedup]:
    """Each CPU case against each GPU: at the same thread count if that was timed, and else at the lowest."""
    counted = [verdict for verdict in cases if verdict.counts and verdict.speed.timings]
    on_gpus: dict[tuple[str, ...], dict[str, list[Verdict]]] = {}
    for verdict in counted:
        if verdict.case.device != "cpu":
            on_gpus.setdefault(_twin_key(verdict), {}).setdefault(verdict.case.device, []).append(verdict)
    found: list[Speedup] = []
    for cpu in counted:
        for twins in on_gpus.get(_twin_key(cpu), {}).values() if cpu.case.device == "cpu" else ():
            found += _by_pass(cpu, min(twins, key=lambda gpu: (gpu.case.threads != cpu.case.threads, gpu.case.threads)))
    return found


def _twin_key(verdict: Verdict) -> tuple[str, ...]:
    return group(verdict, "threads"), verdict.case.version_hash, verdict.case.variables


def _by_pass(cpu: Verdict, gpu: Verdict) -> Iterator[Speedup]:
    label = f"{group(gpu, 'n_fft', 'batch', 'threads')} on {gpu.case.device} {gpu.case.variables}".rstrip()
    for name in PASSES:
        if (slow := cpu.speed.timing(name)) and (fast := gpu.speed.timing(name)):
            copies = gpu.speed.measure(name, "with_copies")
            ratios = slow.median / fast.median, slow.median / copies if copies else None
            yield Speedup(gpu.label, label, gpu.case.params["n_fft"], gpu.case.batch, cpu.case.threads, name, *ratios)


def crossovers(pairs: Sequence[Speedup]) -> list[Crossover]:
    """For each sweep over at least two batch sizes."""
    sweeps: dict[tuple[str, int, int, str], list[Speedup]] = {}
    for pair in pairs:
        sweeps.setdefault((pair.group, pair.n_fft, pair.cpu_threads, pair.name), []).append(pair)
    return [
        Crossover(
            *key,
            min((pair.batch for pair in sweep if pair.speedup > 1), default=None),
            min((pair.batch for pair in sweep if (pair.with_copies or 0) > 1), default=None),
        )
        for key, sweep in sweeps.items()
        if len(sweep) > 1
    ]


@dataclass(frozen=True)
class Standing:
    """One implementation against another, over all sizes of a benchmark."""

    title: str
    implementation: str
    against: str
    pairs: list[tuple[Verdict, Verdict | None]]  # ours and theirs

    def speedups(self, name: str) -> list[Interval | None]:
        return [ours.speed.ratio(name, "speedup") for ours, _ in self.pairs]

    def mean(self, name: str) -> Interval | None:
        """Geometric. So are its ends, which holds even if all sizes err in the same direction."""
        found = list(filter(None, self.speedups(name)))
        return Interval(*map(statistics.geometric_mean, zip(*found))) if found else None

    @property
    def compared(self) -> int:
        """How many of its sizes have a ratio."""
        return sum(map(any, zip(*map(self.speedups, PASSES))))

    @property
    def passes(self) -> list[str]:
        return [name for name in PASSES if self.mean(name)]


def standings(cases: Sequence[Verdict]) -> list[Standing]:
    by_point = {(verdict.case.point, verdict.case.implementation): verdict for verdict in cases}
    found: dict[tuple[str, str, str], list[tuple[Verdict, Verdict | None]]] = {}
    for verdict in cases:
        if verdict.speed.against and verdict.status != "skipped":
            setting = [
                verdict.case.benchmark,
                verdict.case.device,
                verdict.case.dtype,
                *unless_plain(verdict.case.mode),
                verdict.case.variables,
            ]
            key = " / ".join(filter(None, setting)), verdict.case.implementation, verdict.speed.against
            found.setdefault(key, []).append((verdict, by_point.get((verdict.case.point, verdict.speed.against))))
    return [Standing(*key, pairs) for key, pairs in found.items()]


def without_orphans(cases: Iterable[Verdict]) -> tuple[Verdict, ...]:
    """A speed-up holds the other side's timing, and goes once that no longer counts."""
    cases = tuple(cases)
    withdrawn = {(verdict.case.point, verdict.case.implementation) for verdict in cases if not verdict.counts}

    def cleared(verdict: Verdict) -> Verdict:
        if not verdict.speed.timings or (verdict.case.point, verdict.speed.against) not in withdrawn:
            return verdict
        timings = {
            name: timing and timing.with_interval("speedup", None) for name, timing in verdict.speed.timings.items()
        }
        return verdict.with_speed(timings=timings)

    return tuple(map(cleared, cases))
