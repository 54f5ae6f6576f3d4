"""Our device time and Triton's `do_bench`, interleaved, both with L2 flushed. It writes a table to the file named."""

import statistics
import sys
from pathlib import Path

import torch

from perf.gpu.summary import microseconds, table
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.worker.sampling import clock
from spectrobench.worker.sampling.measures import DeviceTimer
from spectrobench.worker.sampling.timed_pass import Pass
from spectrobench.worker.subjects.workload import workload_for

REPEATS = 5
BENCHMARK = {
    "transform": "mel_spectrogram",
    "params": {"n_fft": [512, 2048], "n_mels": 40},
    "input": {"batch": [8, 512], "samples": 64000},
    "devices": "cuda",
    "l2_cache": "flushed",
    "memory_limit": 1000,  # the estimate is for verification, which does not run here
}


def row(timed: Pass) -> list[object]:
    from triton.testing import do_bench

    timed.warm_up()
    timer = DeviceTimer(timed)
    ours = []
    tritons = []
    for _ in range(REPEATS):
        ours.append(statistics.median(reading.wall for reading in clock.repeat(timer.time_once, seconds=0.1)))
        tritons.append(do_bench(timed.launch, return_mode="median") / 1000)
    times = timer.launch_time, statistics.median(ours), statistics.median(tritons)
    case = timed.workload.case
    return [case.batch, case.transform.n_fft, timed.name, *map(microseconds, times), f"{times[1] / times[2]:.3f}"]


def main() -> None:
    text = "Not measured: Triton does not run on the simulation."
    if torch.cuda.get_device_name() != "simulated":
        cases = build(Document("device time", {"benchmarks": {"mel": BENCHMARK}}), None, Path.cwd()).cases
        by_batch = sorted(cases, key=lambda case: case.batch)
        rows = [row(Pass(workload_for(case), name)) for case in by_batch for name in ("forward", "forward_backward")]
        text = table(["Batch", "n_fft", "Pass", "Launching", "Device time", "`do_bench`", "Ratio"], rows)
    Path(sys.argv[1]).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
