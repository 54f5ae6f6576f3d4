"""Making a heap ready, so that no timed call meets the page faults of its growth."""

import ctypes
import mmap
import platform

from spectrobench.suite.case import Case

BLOCK, MOST_BLOCKS = 16 * 2**20, 14  # below the workers' thresholds for mapping memory apart and for returning it
BYTES = 160  # for each number that a call holds, which leaves room for the yardstick and for gaps


def reserve(case: Case) -> None:
    """In huge pages where the system has them: small ones land in other cache sets in each process."""
    if platform.libc_ver()[0] != "glibc":
        return
    footprint = case.transform.footprint(case.samples)
    size = BYTES * case.batch * (footprint.inner + footprint.ends) if case.device == "cpu" else 0
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    blocks = [libc.malloc(BLOCK) for _ in range(min(MOST_BLOCKS, size // BLOCK))]
    for block in filter(None, blocks):
        libc.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), BLOCK + mmap.PAGESIZE, mmap.MADV_HUGEPAGE)
    for block in filter(None, blocks):
        ctypes.memset(block, 0, BLOCK)
    for block in blocks:
        libc.free(ctypes.c_void_p(block))
