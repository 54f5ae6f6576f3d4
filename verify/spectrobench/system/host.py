"""The cores and the memory that this process may use: the machine's, or less under a container's limits."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import psutil

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The files of a memory limit and of its use, and the prefix of the page cache's figures, in cgroup v2 and v1.
_MEMORY_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))


class Memory(NamedTuple):
    total: int
    available: int


def cores() -> int:
    """Whole cores, and at least one."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups("cpu"):
        words = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdigit():  # no limit is written "max" or "-1"
            counts.append(int(words[0]) // int(words[1]))
    return max(1, min(counts))


def memory() -> Memory:
    """In bytes. The page cache counts as available, since the kernel gives it up on demand."""
    machine = psutil.virtual_memory()
    total, available = machine.total, machine.available
    for group in _control_groups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit = _number(group / limit_file)
            if limit is not None and limit < machine.total:
                used = (_number(group / usage_file) or 0) - _page_cache(group, prefix)
                total, available = min(total, limit), min(available, limit - used)
    return Memory(total, max(0, available))


def _page_cache(group: Path, prefix: str) -> int:
    words = _words(group / "memory.stat")
    figures = dict(zip(words[::2], words[1::2]))
    return sum(int(figures.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))


@functools.cache
def _control_groups(controller: str) -> list[Path]:
    """This process's group and all above it, since each may hold a limit. A container sees its own as the top."""
    groups: list[Path] = []
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 has one hierarchy, which names none
            top, own = CGROUPS / controller if controllers else CGROUPS, Path(name.lstrip("/"))
            groups += [top / each for each in (own, *own.parents) if (top / each).is_dir()]
    return groups


def _number(path: Path) -> int | None:
    return next((int(word) for word in _words(path) if word.isdigit()), None)


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
