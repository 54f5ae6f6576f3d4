"""A block holds one tensor's storage between two margins, whose bytes show a stray write and poison a stray read.

On the CPU a margin's pages can also be closed, so that any access to them crashes the process.
"""

import ctypes
import mmap
from collections.abc import Collection
from enum import Enum, auto

import torch
from torch import Tensor

from spectrobench.results.memory_fault import Side

SIDES: tuple[Side, ...] = ("before", "after")
MARGIN = 2**18  # bytes on each side that are filled and compared
RESERVED = 2**22  # bytes on each side of a CPU tensor that belong to nothing else. Untouched pages cost no memory
TORCHS_ALIGNMENT = 64  # bytes, of every tensor that torch allocates on the CPU

_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_NO_ACCESS = 0
_OPEN = mmap.PROT_READ | mmap.PROT_WRITE


class Placement(Enum):
    """Where a CPU tensor lies in its pages. Only whole pages can be closed, so it can touch one side at a time."""

    START = auto()  # its first byte follows a closed page
    ALIGNED_END = auto()  # as near to the page after it as torch's alignment allows
    END = auto()  # its last byte touches the page after it, so it is aligned to one element only

    @property
    def sides(self) -> tuple[Side, ...]:
        """Both sides, starting with the one that the tensor touches."""
        return SIDES if self is Placement.START else SIDES[::-1]


class GuardedBlock:
    """A block in a GPU's memory, which has no pages to close."""

    def __init__(self, size: int, memory: Tensor, start: int) -> None:
        self.size = size
        self._memory = memory
        self._start = start
        self._fills: dict[Side, int] = {}  # the byte that each margin was last filled with

    @classmethod
    def on(cls, device: torch.device, size: int) -> "GuardedBlock":
        return cls(size, torch.empty(size + 2 * MARGIN, dtype=torch.uint8, device=device), MARGIN)

    def storage(self) -> tuple[torch.UntypedStorage, int]:
        """Return a storage for the tensor, and the byte of it at which the tensor starts."""
        whole = self._memory.untyped_storage()
        if self._memory.is_mps:  # its storage is a handle to a buffer, and cannot be sliced
            return whole, self._start
        return whole[self._start : self._start + self.size], 0

    def part(self, side: Side) -> Tensor:
        """Return the tensor's own bytes, or those of a margin that can be accessed."""
        end = self._start + self.size
        if side == "inside":
            return self._memory[self._start : end]
        low, high = self._accessible()
        return self._memory[low : self._start] if side == "before" else self._memory[end:high]

    def fill(self, side: Side, byte: int) -> None:
        self.part(side).fill_(byte)
        self._fills[side] = byte

    def reach_of_write(self, side: Side) -> int:
        """Return how far from the tensor the furthest changed byte of a margin lies, or 0 if none has changed."""
        margin = self.part(side)
        changed = margin != self._fills[side]
        if not changed.any():
            return 0
        positions = changed.nonzero()
        return len(margin) - int(positions[0]) if side == "before" else int(positions[-1]) + 1

    def close(self, sides: Collection[Side], only_to_writes: bool) -> None:
        """Close the pages on these sides, and open those on the other."""

    def allow_reading(self, is_allowed: bool) -> None:
        """Make the closed pages readable for a while, or close them again."""

    def _accessible(self) -> tuple[int, int]:
        return 0, len(self._memory)


class PagedBlock(GuardedBlock):
    """A block on the CPU, in a mapping of its own."""

    def __init__(self, size: int, placement: Placement) -> None:
        pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        slack = pages - size
        offset = {
            Placement.START: 0,
            Placement.ALIGNED_END: slack - slack % TORCHS_ALIGNMENT,
            Placement.END: slack,
        }
        mapping = mmap.mmap(-1, pages + 2 * RESERVED, flags=mmap.MAP_PRIVATE)
        super().__init__(size, torch.frombuffer(mapping, dtype=torch.uint8), RESERVED + offset[placement])
        self._pages_end = RESERVED + pages
        self._closed: Collection[Side] = ()
        self._protection = _NO_ACCESS  # of the closed pages

    def close(self, sides: Collection[Side], only_to_writes: bool) -> None:
        self._protection = mmap.PROT_READ if only_to_writes else _NO_ACCESS
        for side in {*sides, *self._closed}:
            self._protect(side, self._protection if side in sides else _OPEN)
        self._closed = sides

    def allow_reading(self, is_allowed: bool) -> None:
        for side in self._closed:
            self._protect(side, mmap.PROT_READ if is_allowed else self._protection)

    def _protect(self, side: Side, protection: int) -> None:
        address = self._memory.data_ptr() + (0 if side == "before" else self._pages_end)
        if _mprotect(address, RESERVED, protection):
            raise OSError(ctypes.get_errno(), "mprotect failed")

    def _accessible(self) -> tuple[int, int]:
        low = RESERVED - (0 if "before" in self._closed else MARGIN)
        return low, self._pages_end + (0 if "after" in self._closed else MARGIN)
