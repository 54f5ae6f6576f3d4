"""Everything that differs between cpu, cuda, cuda:N and mps."""

import ctypes
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path

import torch

Call = Callable[[], object]


class Device:
    """The interface, with the answers of a device that offers no measure but wall time."""

    is_host = False  # no copies are needed to reach it
    repeats_bitwise = False
    has_float64 = True
    has_tf32 = False
    copy_bytes = 256 * 2**20  # a buffer well past the device's caches

    def __init__(self, name: str) -> None:
        self.torch = torch.device(name)

    def why_absent(self) -> str | None:
        return None

    def model(self) -> str:
        return f"{self.torch.type} {platform.machine()}"

    def configure(self, tf32: bool) -> None:
        """Make this the current device, with the precision that the mode asks for."""

    def synchronize(self) -> None:
        """Wait for all work, on every stream."""

    def device_time(self, call: Call, flush: bool) -> float | None:
        return None

    def watch_memory(self) -> None:
        """Call before anything is allocated in a process that will ask for `peak_memory`."""

    def peak_memory(self, call: Call) -> int | None:
        """Bytes that the call needs above what is held already."""
        return None


class Cpu(Device):
    is_host = True
    repeats_bitwise = True
    copy_bytes = 64 * 2**20
    _glibc = platform.libc_ver()[0] == "glibc"

    def watch_memory(self) -> None:
        if self._glibc:  # M_MMAP_THRESHOLD: freed buffers go straight back, so resident size follows them
            ctypes.CDLL(None).mallopt(-3, 32 * 1024)

    def peak_memory(self, call: Call) -> int | None:
        """The rise in resident size, which also sees what NumPy or a C extension allocates."""
        if not self._glibc:
            return None
        ctypes.CDLL(None).malloc_trim(0)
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
    # Once the end event has passed, a device with nothing left to do synchronises within microseconds.
    IDLE_WAIT = 50e-6

    def why_absent(self) -> str | None:
        if not torch.cuda.is_available():
            return "no CUDA device is visible" if torch.version.cuda else "this torch was built without CUDA"
        count = torch.cuda.device_count()
        return f"only {count} CUDA device(s) are visible" if (self.torch.index or 0) >= count else None

    def model(self) -> str:
        return torch.cuda.get_device_name(self.torch)

    @property
    def has_tf32(self) -> bool:  # type: ignore[override]
        return torch.cuda.get_device_capability(self.torch)[0] >= 8

    def configure(self, tf32: bool) -> None:
        torch.cuda.set_device(self.torch.index or 0)
        # cuDNN convolutions default to TF32, which would make eager float32 something else.
        for backend in (torch.backends.cuda.matmul, torch.backends.cudnn.conv):  # type: ignore[attr-defined]
            backend.fp32_precision = "tf32" if tf32 else "ieee"

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.torch)

    def device_time(self, call: Call, flush: bool) -> float | None:
        """Time between two events, or None if work outlived them on a stream that they cannot see."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        if flush:
            size = 2 * torch.cuda.get_device_properties(self.torch).L2_cache_size
            torch.zeros(size, dtype=torch.int8, device=self.torch)
        self.synchronize()
        start.record()
        call()
        end.record()
        end.synchronize()
        ended = time.perf_counter()
        self.synchronize()
        left_over, seconds = time.perf_counter() - ended, start.elapsed_time(end) / 1000
        return None if left_over > self.IDLE_WAIT + 0.1 * seconds else seconds

    def peak_memory(self, call: Call) -> int | None:
        self.synchronize()
        torch.cuda.reset_peak_memory_stats(self.torch)
        before = torch.cuda.memory_allocated(self.torch)
        call()
        return torch.cuda.max_memory_allocated(self.torch) - before


class Mps(Device):
    has_float64 = False

    def why_absent(self) -> str | None:
        return None if torch.backends.mps.is_available() else "no MPS device is available"

    def synchronize(self) -> None:
        torch.mps.synchronize()


def get(name: str) -> Device:
    return {"cpu": Cpu, "cuda": Cuda, "mps": Mps}[name.partition(":")[0]](name)
