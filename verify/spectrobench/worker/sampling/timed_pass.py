"""The timed call. asv's samples, every ratio and every measure come from a `Pass`."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.results.messages import Reading
from spectrobench.stages import Fourier
from spectrobench.suite.case import Case
from spectrobench.worker.sampling import clock
from spectrobench.worker.subjects import devices
from spectrobench.worker.subjects.array_subject import Array, ArraySubject
from spectrobench.worker.subjects.stream_subject import Chunk, Delivery, StreamSubject
from spectrobench.worker.subjects.workload import Workload

# Gains between 0.99 and 1. Steps of the golden ratio never repeat, and keep consecutive gains far apart.
_GAINS: Iterator[float] = (1 - 0.01 * (step * 0.6180339887498949 % 1) for step in itertools.count(1))
WARM_UP_CALLS = 2
SIZE_AND_HOP_WITHOUT_AN_FFT = 512, 128


class TimedCall(ABC):
    """One pass of some function, split into what the clock sees (`run`) and what it does not (`prepare`)."""

    def __init__(self, name: str, device: devices.Device) -> None:
        self.name = name  # of the pass
        self.device = device

    @abstractmethod
    def refresh(self) -> None:
        """Drop the last call's results, and make the operands ready for the next."""

    @abstractmethod
    def record_graph(self) -> None:
        """Run the forward that a backward needs. Each backward gets a fresh graph, as in training."""

    @abstractmethod
    def launch(self) -> None:
        """Start the pass, without waiting for the device."""

    def prepare(self) -> None:
        """Do everything that must precede `run`."""
        self.refresh()
        self._lead_up()

    def run(self) -> None:
        """Run the pass, and wait for the whole device, so that work on a side stream is timed too."""
        self.launch()
        self.device.synchronize()

    def time_call(self) -> dict[str, Reading]:
        """Time one call, and return a reading for each pass that it covers.

        On the CPU, a backward and the forward before it add up to one forward_backward, which saves timing that apart.
        On a GPU they do not, because the wait between the two keeps them from overlapping.
        """
        on_host = self.device.is_host
        if self.name != "backward" or not on_host:
            self.prepare()
            return {self.name: clock.read(self.run, on_host)}
        self.refresh()
        forward = clock.read(self._lead_up, on_host)
        backward = clock.read(self.run, on_host)
        both = Reading(forward.wall + backward.wall, forward.corrected + backward.corrected)
        return {"backward": backward, "forward_backward": both}

    def time_once(self) -> Reading:
        """Time one call, and return the reading of this pass alone."""
        return self.time_call()[self.name]

    def _lead_up(self) -> None:
        if self.name == "backward":
            self.record_graph()
        self.device.synchronize()


class Pass(TimedCall):
    """A pass of the implementation, called through the same `Workload` as its checks."""

    def __init__(self, workload: Workload, name: str) -> None:
        super().__init__(name, workload.device)
        self.workload = workload
        self.x, self.g = map(workload.tensor, workload.timed_operands)
        self._results: dict[str, Tensor] = {}
        inputs = [self.x] if name == "forward" else [self.x, self.g]
        self._operands = [each.detach() for each in (*inputs, *workload.other_operands)]
        self._originals = [*(each.clone() for each in inputs), *workload.originals]
        self._gains = _GAINS

    @property
    def results(self) -> dict[str, Tensor]:
        """The last call's value and, unless the pass is forward, its gradient."""
        return self._results

    def refresh(self) -> None:
        """Scale the operands by a new gain, so that an implementation gains nothing by remembering its results."""
        self._results = {}
        gain = next(self._gains)
        for operand, original in zip(self._operands, self._originals):
            torch.mul(original, gain, out=operand)

    def record_graph(self) -> None:
        self._results["value"] = self.workload.record(self.x)

    def launch(self) -> None:
        if self.name == "forward":
            self._results["value"] = self.workload.forward(self.x)
            return
        if self.name == "forward_backward":
            self.record_graph()
        # Under autocast the output may be narrower than the upstream gradient, which autograd then casts.
        self._results["gradient"] = self.workload.backward(self.x, self._results["value"], self.g)

    def warm_up(self) -> None:
        """Make the calls that create FFT plans, compile, and bring the allocator to its working size."""
        for _ in range(WARM_UP_CALLS):
            self.time_once()

    def time_on(self, x: np.ndarray) -> None:
        """Make one more timed call, on exactly this input and on the other operands as they were verified."""
        self._originals[0] = self.workload.tensor(x)
        self._gains = itertools.repeat(1.0)
        self.time_once()


class NativePass(Pass):
    """A pass of an implementation that does not take torch tensors.

    Its operands are converted before the clock starts, and its results only if a check asks for them. So the clock
    sees the runtime's own calls and its wait for the result, and nothing else.
    """

    def __init__(self, workload: Workload, name: str, subject: ArraySubject) -> None:
        super().__init__(workload, name)
        self._subject = subject
        self._calls: list[list[Array]] = []  # the arguments of each
        self._upstream_gradients: list[Array] = []
        self._output_shape: tuple[int, ...] | None = None  # the implementation's own, known after the first call
        self._outputs: list[Array] = []
        self._pullbacks: list[Any] = []
        self._gradients: list[Array] = []

    @property
    def results(self) -> dict[str, Tensor]:
        found = {"value": self._subject.joined([self._subject.to_tensor(y) for y in self._outputs], self.x)}
        if self._gradients:
            rows = [self._subject.gradient_to_tensor(gradient) for gradient in self._gradients]
            found["gradient"] = torch.stack(rows).reshape(self.x.shape)
        return found

    def refresh(self) -> None:
        super().refresh()
        subject = self._subject
        self._outputs, self._pullbacks, self._gradients = [], [], []
        self._calls = [list(map(subject.to_array, arguments)) for arguments in subject.arguments_for(self.x)]
        if self.name != "forward":
            parts = [g.reshape(self._output_shape or g.shape) for g in subject.upstream_gradients_for(self.g)]
            self._upstream_gradients = [subject.upstream_gradient_to_array(g) for g in parts]
        subject.wait([self._calls, self._upstream_gradients])

    def record_graph(self) -> None:
        for arguments in self._calls:
            y, pullback = self._subject.record(arguments)
            self._outputs.append(y)
            self._pullbacks.append(pullback)
        self._output_shape = self._outputs[0].shape
        self._subject.wait([self._outputs, self._pullbacks])

    def launch(self) -> None:
        """Run the pass. Only the runtime can wait for its own work, so this includes the wait."""
        subject = self._subject
        if self.name == "forward":
            self._outputs = [subject.forward(arguments) for arguments in self._calls]
            subject.wait(self._outputs)
            return
        if self.name == "forward_backward":
            for arguments, g in zip(self._calls, self._upstream_gradients):
                y, gradient = subject.forward_backward(arguments, g)
                self._outputs.append(y)
                self._gradients.append(gradient)
            subject.wait([self._outputs, self._gradients])
            return
        for y, pullback, g in zip(self._outputs, self._pullbacks, self._upstream_gradients):
            self._gradients.append(subject.pull_back(pullback, g if g.shape == y.shape else g.reshape(y.shape)))
        subject.wait(self._gradients)


class StreamPass(Pass):
    """The whole clip through one stream. The clock sees neither the cutting of the clip nor the joining of the frames.

    Each pass starts from `reset()`, or from a new stream if there is no such method.
    """

    def __init__(self, workload: Workload, name: str, subject: StreamSubject) -> None:
        super().__init__(workload, name)
        self.subject = subject
        self.stream = subject.open(len(self.x))
        self.chunks: list[Chunk] = []
        self._deliveries: list[Delivery] = []  # one for each chunk, and a last one from `flush`

    @property
    def results(self) -> dict[str, Tensor]:
        return {"value": self.subject.in_sequence(self.delivered_frames())}

    def delivered_frames(self) -> list[Tensor]:
        """Return the frames that the last pass got for each chunk, followed by those from `flush`."""
        return [self.subject.frames_in(delivery, len(self.x)) for delivery in self._deliveries]

    def refresh(self) -> None:
        super().refresh()
        if self._deliveries and self.stream.can_reset:
            self.stream.reset()
        elif self._deliveries:
            self.stream = self.subject.open(len(self.x))
        self._deliveries = []
        self.chunks = self.subject.timed_chunks(self.x)
        self.subject.wait(self.chunks)

    def launch(self) -> None:
        """Queue all the chunks with no wait between them. Only the device time is taken this way."""
        self.run_with(self.stream.feed, self.stream.flush)

    def run(self) -> None:
        """Wait for each chunk's frames before feeding the next, as a live caller does."""
        self.run_with(self._feed_and_wait, self._flush_and_wait)

    def run_with(self, feed: Callable[[Chunk], Delivery], flush: Callable[[], Delivery]) -> None:
        """Run the pass through these two functions, which must call the stream's own."""
        with torch.no_grad():
            self._deliveries = [*map(feed, self.chunks), flush()]

    def time_chunks(self) -> list[float]:
        """Run one pass, and return the wall time of each chunk's call. A shorter chunk at the end is left out."""
        seconds = []

        def timed_feed(chunk: Chunk) -> Delivery:
            start = time.perf_counter()
            delivery = self._feed_and_wait(chunk)
            seconds.append(time.perf_counter() - start)
            return delivery

        self.prepare()
        with clock.without_garbage_collection():
            self.run_with(timed_feed, self._flush_and_wait)
        case = self.workload.case
        return seconds[: max(1, case.samples // case.chunk)]

    def _feed_and_wait(self, chunk: Chunk) -> Delivery:
        delivery = self.stream.feed(chunk)
        self.subject.wait(delivery)
        self.device.synchronize()
        return delivery

    def _flush_and_wait(self) -> Delivery:
        delivery = self.stream.flush()
        self.subject.wait(delivery)
        self.device.synchronize()
        return delivery


def pass_of(workload: Workload, name: str) -> Pass:
    subject = workload.subject
    if isinstance(subject, StreamSubject):
        return StreamPass(workload, name, subject)
    return NativePass(workload, name, subject) if isinstance(subject, ArraySubject) else Pass(workload, name)


class Yardstick(TimedCall):
    """A plain torch STFT in the case's shape, to which `relative` compares a pass.

    It pads with zeros, which works for any length and in strict deterministic mode. Any change to what it computes
    needs a new `YARDSTICK` version.
    """

    def __init__(self, case: Case, name: str) -> None:
        super().__init__(name, devices.get(case.device))
        self._size, self._hop = first_fft_size_and_hop(case)
        self._x = torch.tensor(case.signals.noise("yardstick", case.signals.shape), device=self.device.torch)
        self._window = torch.hann_window(self._size, dtype=self._x.dtype, device=self.device.torch)
        self._g = torch.ones_like(self._forward(), memory_format=torch.contiguous_format)
        self._x.requires_grad_(name != "forward")
        self._recorded: Tensor | None = None

    def refresh(self) -> None:
        self._recorded = None

    def record_graph(self) -> None:
        self._recorded = self._forward()

    def launch(self) -> None:
        y = self._forward() if self._recorded is None else self._recorded
        if self.name != "forward":
            torch.autograd.grad(y, self._x, self._g)

    def _forward(self) -> Tensor:
        z = torch.stft(self._x, self._size, self._hop, window=self._window, pad_mode="constant", return_complex=True)
        return z.abs()


def first_fft_size_and_hop(case: Case) -> tuple[int, int]:
    for chain in case.transform.chains:
        for stage in (*chain.stages[0].analysis, *chain.stages):
            if isinstance(stage, Fourier):
                return stage.size, chain.hop
    return SIZE_AND_HOP_WITHOUT_AN_FFT
