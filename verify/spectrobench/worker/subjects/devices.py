"""Everything that differs between cpu, cuda, cuda:N and mps."""

import platform
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from spectrobench.results import Card
from spectrobench.worker import heap

Call = Callable[[], object]


class Device:
    """What every device offers. The defaults are those of a device on which only wall time can be measured."""

    is_host = False  # no copies are needed to reach it
    repeats_bitwise = False
    has_float64 = True
    can_round_products = False  # it offers TF32
    has_events = False  # device time can be measured
    copy_bytes = 256 * 2**20  # a buffer well past the device's caches

    def __init__(self, name: str) -> None:
        self.torch = torch.device(name)

    def card(self) -> Card:
        """Describe the hardware, or say why it is absent."""
        return Card()

    def configure(self, round_products: bool) -> None:
        """Make this the current device, with the precision that the mode asks for."""
        for backend in precision_backends():  # an import may have set these, and operators inherit them
            backend.fp32_precision = "none"
        # The mode is set through the older flags: code that reads those raises once the newer ones disagree.
        torch.set_float32_matmul_precision("high" if round_products else "highest")
        torch.backends.cudnn.allow_tf32 = round_products  # on by default, which would make float32 something else

    def synchronize(self) -> None:
        """Wait for all work, on every stream."""

    def bytes_allocated(self) -> int:
        """Count the memory of torch's tensors on the device, unless that is the host."""
        return 0

    def watch_memory(self) -> None:
        """Prepare the process for `peak_memory`. This must be called before anything is allocated."""

    def peak_memory(self, call: Call) -> int | None:
        """Return how many bytes the call needs above what is held already, or None if that cannot be measured."""
        return None


class Cpu(Device):
    is_host = True
    repeats_bitwise = True
    copy_bytes = 64 * 2**20

    def watch_memory(self) -> None:
        heap.return_buffers_when_freed()

    def peak_memory(self, call: Call) -> int | None:
        """Measure the rise in resident size, which also sees what NumPy or a C extension allocates."""
        if not heap.IS_GLIBC:
            return None
        heap.return_freed_memory()
        try:
            Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        except OSError:  # sandboxes forbid it
            return None
        before = _high_water_mark()
        call()
        return max(0, _high_water_mark() - before)


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


class Cuda(Device):
    has_events = True

    def card(self) -> Card:
        if not torch.cuda.is_available():
            return Card("no CUDA device is visible" if torch.version.cuda else "this torch was built without CUDA")
        count = torch.cuda.device_count()
        if (self.torch.index or 0) >= count:
            return Card(f"only {count} CUDA device(s) are visible")
        properties = torch.cuda.get_device_properties(self.torch)
        return Card(name=properties.name, uuid=f"GPU-{getattr(properties, 'uuid', '')}")  # torch 2.4 has none

    @property
    def can_round_products(self) -> bool:  # type: ignore[override]
        return torch.cuda.get_device_capability(self.torch)[0] >= 8

    def configure(self, round_products: bool) -> None:
        torch.cuda.set_device(self.torch.index or 0)
        super().configure(round_products)

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.torch)

    def bytes_allocated(self) -> int:
        return torch.cuda.memory_allocated(self.torch)

    def peak_memory(self, call: Call) -> int | None:
        self.synchronize()
        torch.cuda.reset_peak_memory_stats(self.torch)
        before = torch.cuda.memory_allocated(self.torch)
        call()
        return torch.cuda.max_memory_allocated(self.torch) - before


class Mps(Device):
    has_float64 = False

    def card(self) -> Card:
        if not torch.backends.mps.is_available():
            return Card("no MPS device is available")
        return Card(name=f"mps {platform.machine()}")

    def synchronize(self) -> None:
        torch.mps.synchronize()

    def bytes_allocated(self) -> int:
        return torch.mps.current_allocated_memory()


def precision_backends() -> list[Any]:
    """Return the objects whose `fp32_precision` torch's older flags leave alone. torch has them from 2.9."""
    backends: Any = torch.backends
    if not hasattr(backends.cudnn, "conv"):
        return []
    return [backends, backends.cudnn, backends.mkldnn, backends.mkldnn.conv, backends.mkldnn.rnn]


def get(name: str) -> Device:
    return {"cpu": Cpu, "cuda": Cuda, "mps": Mps}[name.partition(":")[0]](name)
