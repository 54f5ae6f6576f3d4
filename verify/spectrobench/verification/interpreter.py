"""A Python environment as the driver sees it: its fork servers, versions and devices."""

import os
import platform
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property

from spectrobench.results import Card, GpuState, Sources, cpu_model
from spectrobench.results.messages import Answer, ReadCard, ReadFreeMemory, ReadVersions, Task
from spectrobench.suite.case import Suite
from spectrobench.system import VERSION, host
from spectrobench.verification import nvml
from spectrobench.verification.client import START_TIMEOUT, Server


class Interpreter:
    """One Python, with two fork servers.

    The second server has its own hash seed and address layout, so a result that depends on either differs there.
    """

    def __init__(self, python: str = sys.executable, variables: Mapping[str, str] | None = None) -> None:
        self.python = python
        self.variables = dict(variables or {})
        self.first = Server(python, variables)
        self.second = Server(python, variables)
        self._cards: dict[str, Card] = {}

    def _ask(self, task: Task[Answer]) -> Answer:
        with self.first.worker(Sources(os.getcwd(), ()), START_TIMEOUT) as worker:
            return worker.call(task)

    @cached_property
    def software(self) -> dict[str, str]:
        """The versions of Python, torch and the rest, and the host that they run on."""
        return self._ask(ReadVersions()) | {
            "spectrobench": VERSION,
            "cpu": cpu_model(),
            "cores": str(host.cores()),
            "os": f"{platform.system()} {platform.release()}",
        }

    def environment(self, suite: Suite) -> dict[str, str]:
        """Return `software`, and under "gpu" the cards that the suite uses, or else the host's first card."""
        names = self._card_names(case.device for case in suite.cases) or self._card_names(["cuda", "mps"])
        return self.software | {"gpu": ", ".join(names) or "none"}

    def _card_names(self, devices: Iterable[str]) -> list[str]:
        return sorted({card.name for card in map(self.card, devices) if card.name})

    def card(self, device: str) -> Card:
        if device not in self._cards:
            self._cards[device] = self._ask(ReadCard(device))
        return self._cards[device]

    def why_absent(self, device: str) -> str | None:
        return self.card(device).why_absent

    def free_memory(self, device: str) -> float:
        """Return the bytes that are free on the card now, or infinity for a device that uses the host's memory."""
        return self._ask(ReadFreeMemory(device)) if self.card(device).uuid else float("inf")

    def gpu_state(self, device: str, own_processes: int) -> GpuState | None:
        uuid = self.card(device).uuid
        return nvml.read(uuid, own_processes) if uuid else None

    def close(self) -> None:
        self.first.close()
        self.second.close()
