"""Handing each of the driver's tasks to the code that carries it out. Only through these does the driver use torch."""

import contextlib
import importlib.metadata
import os
import platform
from collections.abc import Callable
from functools import singledispatchmethod
from typing import Any

import numpy as np
import torch

from spectrobench.results import Card, Check, messages
from spectrobench.results.messages import Message, Proof, Task
from spectrobench.results.sampling_tasks import SamplingTask
from spectrobench.worker import user_imports
from spectrobench.worker.causes.black_box import identify
from spectrobench.worker.causes.diagnose import diagnose
from spectrobench.worker.causes.replay import replay
from spectrobench.worker.checks import asking, determinism, siblings
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.sampling.sampler import Sampler
from spectrobench.worker.subjects import devices, factory
from spectrobench.worker.subjects.workload import Workload

asking.import_all_checks()  # now, in the fork server, so that no worker has to


class Executor:
    def __init__(self, send: Callable[[Message], None]) -> None:
        self.send = send
        self.sampler = Sampler()

    @singledispatchmethod
    def perform(self, task: Task[Any]) -> Any:
        raise NotImplementedError(type(task).__name__)

    @perform.register
    def _enter(self, task: messages.Enter) -> None:
        if task.hide_cuda:  # autograd would start the driver for a backward on any device
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        np.random.seed()  # a fork would share its server's generators, and hide code that draws from them
        torch.default_generator.seed()
        user_imports.enter(task.sources, task.factories)
        user_imports.watch(task.sources, self.send)

    @perform.register
    def _read_versions(self, task: messages.ReadVersions) -> dict[str, str]:
        found = {"python": platform.python_version(), "torch": str(torch.__version__), "numpy": np.__version__}
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found["torchaudio"] = importlib.metadata.version("torchaudio")
        return found | {"cuda": torch.version.cuda or "none"}

    @perform.register
    def _import_module(self, task: messages.ImportModule) -> None:
        factory.find(f"{task.name}:__name__")

    @perform.register
    def _read_card(self, task: messages.ReadCard) -> Card:
        return devices.get(task.device).card()

    @perform.register
    def _read_free_memory(self, task: messages.ReadFreeMemory) -> int:
        try:
            return torch.cuda.mem_get_info(torch.device(task.device).index or 0)[0]
        except RuntimeError:  # too full for even a context; the cases will say so
            return 0

    @perform.register
    def _verify(self, task: messages.Verify) -> Proof | None:
        return asking.verify(task.case, self.send)

    @perform.register
    def _verify_small(self, task: messages.VerifySmall) -> None:
        asking.verify_small(task.case, self.send)

    @perform.register
    def _repeat(self, task: messages.Repeat) -> Check | None:
        return determinism.repeat_in_a_fresh_process(task)

    @perform.register
    def _check_siblings(self, task: messages.CheckSiblings) -> messages.SiblingResult:
        return siblings.check_before_siblings(task.case)

    @perform.register
    def _follow_sibling(self, task: messages.FollowSibling) -> Check:
        return siblings.check_after_sibling(task.case, task.sibling)

    @perform.register
    def _diagnose(self, task: messages.Diagnose) -> messages.Diagnosis:
        return diagnose(task)

    @perform.register
    def _runs_at_all(self, task: messages.RunsAtAll) -> None:
        trial = Trial(Workload(task.case))
        trial.run(trial.short.x, trial.short.g)

    @perform.register
    def _identify(self, task: messages.Identify) -> messages.Identity:
        return identify(task.case)

    @perform.register
    def _replay(self, task: messages.Replay) -> messages.Replayed:
        return replay(task)

    @perform.register
    def _sample(self, task: SamplingTask) -> Any:
        return self.sampler.perform(task)
