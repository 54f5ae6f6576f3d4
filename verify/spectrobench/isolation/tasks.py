"""What a worker can be asked to do. This is the only door from the driver to torch."""

import contextlib
import importlib.metadata
import platform
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from spectrobench.checks import determinism, table
from spectrobench.checks.after_timing import after_timing
from spectrobench.checks.trial import Malformed, Trial
from spectrobench.errors import CannotRun, describe
from spectrobench.isolation.sources import Sources
from spectrobench.suite.case import Case
from spectrobench.timing import cell
from spectrobench.verdict import Check, Evidence
from spectrobench.workload import devices, factory, measures, training
from spectrobench.workload.passes import Pass
from spectrobench.workload.transform import Workload


class Worker:
    def __init__(self) -> None:
        self.passes: dict[str, Pass] = {}
        self.measured: Workload | None = None

    def enter(self, sources: Sources) -> None:
        np.random.seed()  # a fork would share its server's generators, and hide code that draws from them
        torch.default_generator.seed()
        sources.enter()

    def environment(self, device_names: list[str]) -> tuple[dict[str, str], dict[str, str | None]]:
        """Versions and hardware, and for each device the reason why it is absent."""
        found = {"python": platform.python_version(), "torch": str(torch.__version__), "numpy": np.__version__}
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found["torchaudio"] = importlib.metadata.version("torchaudio")
        absent = {name: devices.get(name).why_absent() for name in ["cuda", "mps", *device_names]}
        models = [devices.get(name).model() for name, why in absent.items() if not why and name != "cpu"]
        found |= {"cuda": torch.version.cuda or "none", "gpu": ", ".join(dict.fromkeys(models)) or "none"}
        return found, absent

    def verify(self, case: Case, once_per_implementation: bool = False) -> Iterator[Any]:
        """Yields the name of each step as it starts, each `Check`, and last what a right case leaves behind."""
        yield "import"
        factory.find(case.implementation.factory)
        yield "build"
        trial = Trial(training.build(case))
        if once_per_implementation:
            yield from table.ask_all(trial, table.ONCE_PER_IMPLEMENTATION)
            return
        if case.mode != "eager":
            _require_mode(trial)
        right = True
        for item in table.ask_all(trial, table.CORE):
            yield item
            right &= not (isinstance(item, Check) and item.status == "fail" and item.name != "determinism")
        if right:
            evidence = determinism.evidence(trial)
            opted = [question for question in table.OPT_IN if question.__name__ in case.extra_checks]
            yield from table.ask_all(trial, table.FURTHER + opted)
            yield "determinism"
            yield evidence, frozenset(trial.digests), determinism.strict_mode(trial)

    def repeat(self, case: Case, first: Evidence) -> Check:
        trial = Trial(training.build(case))
        return table.ask("determinism", lambda: iter([determinism.across_processes(trial, first)]), core=True)

    def open(self, case: Case, names: list[str]) -> None:
        """Build and warm up these passes."""
        workload = self.measured or training.build(case)
        self.passes = {name: Pass(workload, name) for name in names}
        for each in self.passes.values():
            each.warm_up()

    def time_for(self, name: str, seconds: float) -> list[float]:
        return self.passes[name].time_for(seconds)

    def time_with_asv(self, name: str, plan: str, arguments: tuple[str, ...]) -> None:
        cell.run(plan, self.passes[name], arguments)

    def measure(self, case: Case) -> dict[str, dict[str, float]]:
        devices.get(case.device).watch_memory()
        self.measured = training.build(case)
        found, last = measures.measure(self.measured)
        self.passes = {last.name: last}
        return found

    def recheck(self, verified: Evidence) -> Check:
        parts = (part for each in self.passes.values() for part in after_timing(each, verified))
        return table.ask("after_timing", lambda: parts, core=True)


def _require_mode(trial: Trial) -> None:
    """What runs eagerly, but raises in its mode, is unsupported in that mode, for torch's reason."""
    try:
        trial.infer(trial.x)
        trial.run(trial.x, trial.g)
    except Malformed:
        return  # the value check reports it
    except (CannotRun, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        with trial.variant(mode="eager") as eager:
            eager.run(eager.x, eager.g)
        raise CannotRun(describe(error)) from None
