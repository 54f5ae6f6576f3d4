"""How a worker uses glibc's heap. A page that is touched for the first time costs as much as computing on it."""

import ctypes
import mmap
import platform

from spectrobench.suite.case import Case

# The parameters of `mallopt`.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4
M_ARENA_MAX = -8
NEVER = -1

# The heap is reserved in pieces that are too small for glibc to map apart, and too few for it to return when freed.
PIECE_BYTES = 16 * 2**20
MAX_PIECES = 14
BYTES_PER_NUMBER = 160  # for each number that a call holds. This leaves room for the yardstick and for gaps

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Reuse even the largest arrays' memory, in all threads. No process that is timed does this."""
    if _glibc:
        _glibc.mallopt(M_MMAP_MAX, 0)
        _glibc.mallopt(M_TRIM_THRESHOLD, NEVER)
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
