"""A card's clock, throttling and other users, read through NVML where the host has it."""

import functools
from collections.abc import Callable
from typing import Any

import pynvml

from spectrobench.results import GpuState

# NVML's bits. The idle and display reasons, and clocks that the user has set, are left out: they are no disturbance.
THROTTLE_REASONS = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x10: "sync boost",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
    0x200: "board limit",
    0x400: "reliability limit",
}
# Drivers before CUDA 12.2 have only the second, and it is marked for removal in CUDA 14.
REASON_FUNCTIONS = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")


@functools.cache
def _handle(uuid: str) -> Any:
    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetHandleByUUID(uuid)


def read(uuid: str, own_processes: int) -> GpuState | None:
    """Read a card's state, or return None if NVML does not know it. Any reading that fails is named in `unread`.

    Processes are counted and not matched by id, because a container sees the host's ids.
    """
    card = _answer(_handle, uuid)
    if card is None:
        return None
    clock = _answer(pynvml.nvmlDeviceGetClockInfo, card, pynvml.NVML_CLOCK_SM)
    max_clock = _answer(pynvml.nvmlDeviceGetMaxClockInfo, card, pynvml.NVML_CLOCK_SM)
    reasons = _reason_bits(card)
    processes = _answer(pynvml.nvmlDeviceGetComputeRunningProcesses, card)
    readings = {"clock": clock, "top clock": max_clock, "throttling": reasons, "other processes": processes}
    return GpuState(
        clock_mhz=clock,
        max_clock_mhz=max_clock,
        throttle_reasons=tuple(name for bit, name in THROTTLE_REASONS.items() if (reasons or 0) & bit),
        other_processes=max(0, len(processes or ()) - own_processes),
        unread=tuple(name for name, reading in readings.items() if reading is None),
    )


def _reason_bits(card: Any) -> int | None:
    answers = (_answer(getattr(pynvml, name), card) for name in REASON_FUNCTIONS if hasattr(pynvml, name))
    return next((bits for bits in answers if bits is not None), None)


def _answer(function: Callable[..., Any], *arguments: object) -> Any:
    """Call NVML, and return None if it refuses."""
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None
