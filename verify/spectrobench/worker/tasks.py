"""Carrying out the driver's tasks. This is the only door from the driver to torch."""

import contextlib
import importlib.metadata
import os
import platform
from collections.abc import Callable
from dataclasses import replace
from functools import singledispatchmethod
from typing import Any

import numpy as np
import torch

from spectrobench.errors import CannotRun, Malformed, describe
from spectrobench.results import Card, Check, Evidence, messages, worst
from spectrobench.results.messages import Message, Proof, Started, Task
from spectrobench.results.sampling_tasks import SamplingTask
from spectrobench.suite.case import Case
from spectrobench.suite.checks import ALL, CHECKS, CheckDefinition, Tier, in_tier
from spectrobench.suite.modes import PLAIN
from spectrobench.worker import user_imports
from spectrobench.worker.causes.diagnose import diagnose
from spectrobench.worker.causes.identify import identify
from spectrobench.worker.causes.replay import replay
from spectrobench.worker.checks import determinism, siblings
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.blame import is_deliberate, stops_the_case
from spectrobench.worker.checks.evidence import evidence
from spectrobench.worker.checks.failure_data import picture_of
from spectrobench.worker.checks.refusals import not_a_refusal
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.sampling.sampler import Sampler
from spectrobench.worker.subjects import devices, factory
from spectrobench.worker.subjects.workload import changed_by_importing, workload_for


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
        trial = self._build(task.case)
        if any(check.status == "fail" for check in self._ask_all(trial, in_tier(Tier.PREMISE))):
            return None
        if task.case.mode != PLAIN and (failure := _failure_in_its_mode(trial)):
            self.send(failure)
            return None
        core = self._ask_all(trial, in_tier(Tier.CORE))
        if any(check.status == "fail" and CHECKS[check.name].stops_the_rest for check in core):
            return None
        first_run, strict_mode = evidence(trial.first_run), determinism.strict_mode(trial)
        reference = _answers_of_the_reference(trial)
        opted = [question for question in in_tier(Tier.OPT_IN) if {question.name, ALL} & {*task.case.extra_checks}]
        self._ask_all(trial, in_tier(Tier.DEFAULT) + opted)
        return Proof(first_run, frozenset(trial.checksums), strict_mode, reference)

    @perform.register
    def _verify_small(self, task: messages.VerifySmall) -> None:
        self._ask_all(self._build(task.case), in_tier(Tier.SMALL))

    @perform.register
    def _repeat(self, task: messages.Repeat) -> Check | None:
        trial = Trial(workload_for(task.case))
        if task.after_inference:
            x = trial.workload.tensor(trial.x if trial.lacks("other_shapes") else trial.x[:1])
            with contextlib.suppress(Exception), torch.inference_mode():  # `life` reports a refusal
                trial.workload.function(x)
        return ask(CHECKS["determinism"], trial, task.first_run)

    @perform.register
    def _meet_siblings(self, task: messages.CheckSiblings) -> messages.SiblingResult:
        trial, suspects = Trial(workload_for(task.case)), list[messages.Sibling]()
        return messages.SiblingResult(ask(CHECKS["siblings"], trial, suspects), tuple(suspects))

    @perform.register
    def _follow_sibling(self, task: messages.FollowSibling) -> Check:
        return worst("siblings", siblings.after_sibling(task.case, task.sibling))

    @perform.register
    def _diagnose(self, task: messages.Diagnose) -> messages.Diagnosis:
        return diagnose(task)

    @perform.register
    def _runs_at_all(self, task: messages.RunsAtAll) -> None:
        trial = Trial(workload_for(task.case)).probed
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

    def _build(self, case: Case) -> Trial:
        self.send(Started("import"))
        changed_by_importing(case.implementation.factory)
        self.send(Started("build"))
        return Trial(workload_for(case))

    def _ask_all(self, trial: Trial, questions: list[CheckDefinition]) -> list[Check]:
        checks = []
        for question in questions:
            self.send(Started(question.name))
            if check := ask(question, trial):
                checks.append(check)
                self.send(check)
            if check and (picture := picture_of(check)):
                self.send(picture)
        return checks


def _answers_of_the_reference(trial: Trial) -> Evidence:
    if not trial.transform.reference:
        return Evidence()
    right = trial.drawn(0)
    return evidence({quantity: right.stacked(quantity) for quantity in right.rows[0]})


def _failure_in_its_mode(trial: Trial) -> Check | None:
    """Code that runs plainly may refuse its mode, which raises `CannotRun`. Any other exception there is a failure."""
    try:
        _ = trial.first_inference, trial.first_run
    except Malformed:
        return None  # the value check reports it
    except Exception as error:
        if stops_the_case(error):
            raise
        with trial.variant(replace(trial.case, mode=PLAIN)) as plain:
            plain.run(plain.x, plain.g)
        if is_deliberate(error, trial.case.implementation.factory):
            raise CannotRun(describe(error)) from None
        mode = trial.case.mode.name
        return replace(not_a_refusal(error, f", in {mode} mode", mode), name="value")
    return None
