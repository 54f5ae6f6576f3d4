"""All that a worker asks of the host's allocators. Most of it needs glibc, and does nothing under another C library."""

import ctypes
import mmap
import os
import platform
import sys

from spectrobench.suite.case import Case

# The parameters of `mallopt`.
M_MMAP_THRESHOLD = -3
M_PERTURB = -6
M_ARENA_MAX = -8

# The heap is reserved in pieces that are too small for glibc to map apart, and too few for it to return when freed.
PIECE_BYTES = 16 * 2**20
MAX_PIECES = 14
BYTES_PER_NUMBER = 160  # for each number that a call holds. This leaves room for the yardstick and for gaps

SMALL_OBJECT = 32  # bytes of a Python int or float. Python keeps such objects in pools of its own

IS_GLIBC = platform.libc_ver()[0] == "glibc"
_glibc = ctypes.CDLL(None) if IS_GLIBC else None


class _MallocInfo(ctypes.Structure):
    _names = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_uint) for name in _names.split()]


def bytes_in_use() -> int | None:
    """Count the host's memory that is in use, whichever library allocated it. Return None if there is no glibc."""
    if not _glibc:
        return None
    info = ctypes.CFUNCTYPE(_MallocInfo)(("mallinfo", _glibc))()
    return info.uordblks + info.hblkhd + SMALL_OBJECT * sys.getallocatedblocks()


def fill_new_blocks(byte: int | None) -> None:
    """Let malloc fill each new block with this byte, or with nothing."""
    if _glibc:
        _glibc.mallopt(M_PERTURB, 0 if byte is None else 0x100 | byte ^ 0xFF)


def return_buffers_when_freed() -> None:
    """Make the resident size follow the buffers that are in use."""
    if _glibc:
        _glibc.mallopt(M_MMAP_THRESHOLD, 32 * 1024)


def use_huge_pages_for_tensors() -> None:
    """Make large tensors cheaper, since the faults on small pages cost about as much as computing on them.

    torch reads this setting when it makes its first tensor. No process that is timed has it.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def share_one_heap() -> None:
    """Let the oracle's threads reuse each other's memory. With a heap each, they keep asking for fresh pages."""
    if _glibc:
        _glibc.mallopt(M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)


def reserve(case: Case) -> None:
    """Grow the heap now, so that no timed call meets the page faults of its growth.

    It asks for huge pages, because small ones land in different cache sets in each process.
    """
    if case.device != "cpu" or not _glibc:
        return
    footprint = case.transform.footprint(case.samples)
    size = BYTES_PER_NUMBER * case.batch * (footprint.inner + footprint.ends)
    _glibc.malloc.restype = ctypes.c_void_p
    allocations = [_glibc.malloc(PIECE_BYTES) for _ in range(min(MAX_PIECES, size // PIECE_BYTES))]
    addresses = [address for address in allocations if address]
    for address in addresses:
        page_start = address - address % mmap.PAGESIZE
        _glibc.madvise(ctypes.c_void_p(page_start), PIECE_BYTES + mmap.PAGESIZE, mmap.MADV_HUGEPAGE)
    for address in addresses:
        ctypes.memset(address, 0, PIECE_BYTES)
    for address in addresses:
        _glibc.free(ctypes.c_void_p(address))
