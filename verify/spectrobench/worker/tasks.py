"""A worker's main loop. It hands each of the driver's tasks to the code that carries it out, until it is killed."""

import contextlib
import faulthandler
import importlib.metadata
import os
import platform
import sys
import threading
from collections.abc import Callable
from functools import singledispatchmethod
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch

from spectrobench.errors import (
    CardBusy,
    FactoryNotFound,
    InternalError,
    ProgramStopped,
    Refusal,
    describe,
    is_card_busy,
    is_out_of_memory,
)
from spectrobench.results import Card, Check, messages
from spectrobench.results.messages import Done, Message, NotDone, Proof, Raised, SamplingTask, Task
from spectrobench.transforms import parallel
from spectrobench.worker import heap, user_imports
from spectrobench.worker.causes.diagnose import diagnose
from spectrobench.worker.causes.identify import identify
from spectrobench.worker.causes.replay import replay
from spectrobench.worker.checks import asking, determinism, memory, siblings
from spectrobench.worker.checks.blame import frames_of, is_our_fault
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.file_watcher import FileWatcher
from spectrobench.worker.sampling.sampler import Sampler
from spectrobench.worker.subjects import devices, factory
from spectrobench.worker.subjects.workload import Workload

asking.import_all_checks()  # now, in the fork server, so that no worker has to


class Executor:
    def __init__(self, send: Callable[[Message], None]) -> None:
        self.send = send
        self.sampler = Sampler()
        self.watcher: FileWatcher | None = None

    def carry_out(self, task: Task[Any]) -> Any:
        try:
            return self.perform(task)
        finally:
            # Looking takes a millisecond, which is as long as a timed block. The check after the blocks looks too.
            if self.watcher and not isinstance(task, messages.Enter | messages.TimeBlock):
                self.watcher.note_new_libraries()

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
        self.watcher = user_imports.watch(task.sources, self.send)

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
    def _check_memory(self, task: messages.CheckMemory) -> Check:
        return memory.memory(task, self.send)

    @perform.register
    def _verify(self, task: messages.Verify) -> Proof | None:
        parallel.use_cores(task.cores)
        heap.share_one_heap()
        heap.use_huge_pages_for_tensors()
        return asking.verify(task.case, self.send, task.shared_folder)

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
        return identify(task, self.send)

    @perform.register
    def _replay(self, task: messages.Replay) -> messages.Replayed:
        return replay(task)

    @perform.register
    def _sample(self, task: SamplingTask) -> Any:
        return self.sampler.perform(task)


def work(channel: int, log: int) -> None:
    """Read tasks from the file descriptor `channel`, and send all printed output to `log`."""
    os.setpgid(0, 0)
    os.set_inheritable(channel, False)
    for stream in (1, 2):
        os.dup2(log, stream)
    faulthandler.enable(all_threads=False)
    connection = Connection(channel)
    sending = threading.RLock()

    def send(message: Message) -> None:
        for printed in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                printed.flush()
        with sending:  # any thread may import a module, which sends a message
            connection.send(message)

    executor = Executor(send)
    while True:
        task = connection.recv()
        try:
            send(Done(executor.carry_out(task)))
        except BaseException as error:  # sys.exit() in an implementation is that case's error too
            send(_message_for(error))


def _message_for(error: BaseException) -> NotDone | Raised:
    if is_card_busy(error):
        return NotDone(CardBusy())
    if isinstance(error, ProgramStopped):
        return Raised(error.kind, str(error), None)
    if is_our_fault(error):
        return NotDone(InternalError.of(error))
    refusal = error if isinstance(error, Refusal) else None
    if isinstance(error, FactoryNotFound):
        return Raised("factory_not_found", describe(error), refusal)
    if is_out_of_memory(error):
        return Raised("out_of_memory", describe(error), refusal, frames_of(error))
    return Raised("exception", describe(error), refusal, frames_of(error))
