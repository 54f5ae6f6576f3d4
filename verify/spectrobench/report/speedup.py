"""GPU against CPU, from the verified and timed cases of one machine."""

from collections.abc import Sequence
from dataclasses import dataclass

from spectrobench.suite.case import PASSES, join_axes
from spectrobench.verdict import Verdict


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


def group(case: Verdict, *without: str) -> str:
    """A case's id, less its device and the named axes."""
    axes = join_axes(case.axes, *without)
    return "/".join(filter(None, [case.benchmark, case.implementation, axes, case.dtype, case.mode]))


def speedups(cases: Sequence[Verdict]) -> list[Speedup]:
    counted = [case for case in cases if case.counts and case.timings]
    on_cpu = {(group(case), case.meaning): case for case in counted if case.device == "cpu"}
    found = []
    for gpu in counted:
        cpu = on_cpu.get((group(gpu), gpu.meaning))
        for name in PASSES if cpu and cpu is not gpu else ():
            if cpu and (slow := cpu.timing(name)) and (fast := gpu.timing(name)):
                label = f"{group(gpu, 'n_fft', 'batch', 'threads').removesuffix('/eager')} on {gpu.device}"
                copies = gpu.measure(name, "with_copies")
                ratios = slow.median / fast.median, slow.median / copies if copies else None
                found.append(Speedup(gpu.id, label, gpu.params["n_fft"], gpu.batch, cpu.threads, name, *ratios))
    return found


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
