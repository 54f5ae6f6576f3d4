"""The timed calls. asv, the gate and the extra measures all time these."""

import gc
import itertools
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from spectrobench.results.sampling_tasks import Reading
from spectrobench.worker.sampling import clock
from spectrobench.worker.subjects.workload import Workload

# Within 1% below 1. Steps of the golden ratio never come back, and keep neighbours far apart.
_GAINS: Iterator[float] = (1 - 0.01 * (step * 0.6180339887498949 % 1) for step in itertools.count(1))


class Pass:
    """`prepare` is never timed. `run` ends with a whole-device wait, so a side stream hides nothing."""

    def __init__(self, workload: Workload, name: str) -> None:
        self.workload, self.name = workload, name
        sample = workload.sample(0)
        self.x = workload.tensor(sample)
        self.g = workload.tensor(workload.upstream_gradient(sample.shape))
        self.results: dict[str, Tensor] = {}
        own = [self.x] if name == "forward" else [self.x, self.g]
        self._operands = [each.detach() for each in (*own, *workload.other_operands)]
        self._originals = [*(each.clone() for each in own), *workload.originals]
        self._gains = _GAINS

    def prepare(self) -> None:
        self.refresh()
        self.lead_up()

    def refresh(self) -> None:
        """No call gets data that an earlier one had, so remembering results saves no work."""
        self.results, gain = {}, next(self._gains)
        for operand, original in zip(self._operands, self._originals):
            torch.mul(original, gain, out=operand)

    def lead_up(self) -> None:
        """Backward alone gets a fresh graph each time, as in training."""
        if self.name == "backward":
            self.results["value"] = self.workload.record(self.x)
        self.workload.device.synchronize()

    def time_on(self, x: np.ndarray) -> None:
        """One more call, on exactly this input and the other operands as they were verified."""
        self._originals[0], self._gains = self.workload.tensor(x), itertools.repeat(1.0)
        self.time_once()

    def launch(self) -> None:
        workload, results = self.workload, self.results
        if self.name == "forward":
            results["value"] = workload.forward(self.x)
            return
        if self.name == "forward_backward":
            results["value"] = workload.record(self.x)
        # Under autocast the output may be narrower than the cotangent; autograd casts it.
        results["gradient"] = workload.backward(self.x, results["value"], self.g)

    def run(self) -> None:
        self.launch()
        self.workload.device.synchronize()

    def warm_up(self) -> None:
        """Creates FFT plans, compiles, and lets the allocator reach its working size."""
        for _ in range(2):
            self.time_once()

    def time_once(self) -> float:
        """One sample, taken as asv takes it."""
        self.prepare()
        gc.disable()
        start = time.perf_counter()
        self.run()
        seconds = time.perf_counter() - start
        gc.enable()
        return seconds

    def read_once(self) -> Reading:
        """One sample, with and without the time that a busy machine added."""
        self.prepare()
        return clock.read(self.run, self.workload.device.is_host)


def sample_for(seconds: float, timer: Callable[[], float], at_least: int = 1) -> list[float]:
    end, samples = time.perf_counter() + seconds, [timer()]
    while len(samples) < at_least or time.perf_counter() < end:
        samples.append(timer())
    return samples
