"""A plain torch STFT that a pass takes turns with. Any change here needs a new `YARDSTICK` version."""

import torch

from spectrobench.stages import Fourier
from spectrobench.suite.case import Case
from spectrobench.worker.subjects import devices

WITHOUT_AN_FFT = 512, 128  # size and hop


def size_and_hop(case: Case) -> tuple[int, int]:
    """Of the transform's first FFT."""
    for chain in case.transform.chains:
        stages = (*chain.stages[0].analysis, *chain.stages)
        if fourier := next((stage for stage in stages if isinstance(stage, Fourier)), None):
            return fourier.size, chain.hop
    return WITHOUT_AN_FFT


class Yardstick:
    """As a `Pass` of that name. It pads with zeros, which works for any length and in strict deterministic mode."""

    def __init__(self, case: Case, name: str) -> None:
        self.name, self.device, (self._size, self._hop) = name, devices.get(case.device), size_and_hop(case)
        self._x = torch.tensor(case.signals.noise("yardstick", case.signals.shape), device=self.device.torch)
        self._window = torch.hann_window(self._size, dtype=self._x.dtype, device=self.device.torch)
        self._g = torch.ones_like(self._forward(), memory_format=torch.contiguous_format)
        self._x.requires_grad_(name != "forward")

    def refresh(self) -> None:
        self._y: torch.Tensor | None = None

    def lead_up(self) -> None:
        self._y = self._forward() if self.name == "backward" else None
        self.device.synchronize()

    def run(self) -> None:
        y = self._forward() if self._y is None else self._y
        if self.name != "forward":
            torch.autograd.grad(y, self._x, self._g)
        self.device.synchronize()

    def _forward(self) -> torch.Tensor:
        z = torch.stft(self._x, self._size, self._hop, window=self._window, pad_mode="constant", return_complex=True)
        return z.abs()
