"""The cores and the memory that this process may use: the machine's, or less under a container's limits."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# These name the file of a memory limit, the file of its use, and the prefix of the page cache's figures.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),  # cgroup v2
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # cgroup v1
)


class Memory(NamedTuple):
    total: int  # bytes
    available: int


def cores() -> int:
    """Return how many whole cores this process may use, and at least one."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups("cpu"):
        words = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():  # "max" or "-1" means that there is no limit
            quota, period = map(int, words)
            counts.append(quota // period)
    return max(1, min(counts))


def memory() -> Memory:
    """Return the memory that this process may use. The page cache is available, since the kernel frees it on demand."""
    machine = psutil.virtual_memory()
    total = machine.total
    available = machine.available
    for group in _control_groups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit = _number(group / limit_file)
            if limit is not None and limit < machine.total:
                used = (_number(group / usage_file) or 0) - _page_cache(group, prefix)
                total = min(total, limit)
                available = min(available, limit - used)
    return Memory(total, max(0, available))


def _page_cache(group: Path, prefix: str) -> int:
    words = _words(group / "memory.stat")
    figures = dict(zip(words[::2], words[1::2]))
    return sum(int(figures.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))


@functools.cache
def _control_groups(controller: str) -> list[Path]:
    """Return this process's control group and all above it, since each may hold a limit.

    Only those that exist here are returned: a container sees its own group as the top.
    """
    if not MEMBERSHIP.exists():
        return []
    groups: list[Path] = []
    for line in MEMBERSHIP.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 has one hierarchy, which names none
            top = CGROUPS / controller if controllers else CGROUPS
            own = Path(name.lstrip("/"))
            groups += [top / each for each in (own, *own.parents) if (top / each).is_dir()]
    return groups


def _number(path: Path) -> int | None:
    return next((int(word) for word in _words(path) if word.isdigit()), None)


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
