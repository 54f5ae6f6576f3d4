"""Building a case and calling it, forward and backward, on guarded memory."""

import contextlib
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import is_card_busy, is_out_of_memory
from spectrobench.results.memory_fault import Role
from spectrobench.suite.case import Case
from spectrobench.suite.modes import PLAIN
from spectrobench.transforms.transform import Shape
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.guards.allocator import GuardedAllocator, Origin, Plan, RunLog
from spectrobench.worker.guards.lines import OwnCode
from spectrobench.worker.guards.numpy_arrays import guarded_constructors, project_modules
from spectrobench.worker.subjects.workload import Workload, front_end_for, load


@dataclass
class GuardedRun:
    """What came of the calls on one input."""

    log: RunLog
    results: list[np.ndarray] = field(default_factory=list)
    roles: dict[Origin, Role] = field(default_factory=dict)  # of the tensors that were returned
    error: Exception | None = None


class GuardedCalls:
    def __init__(self, case: Case) -> None:
        # Compiled code allocates without torch's operators, so a case of that mode runs eagerly here.
        self.case = replace(case, mode=PLAIN if case.mode.compiles else case.mode, parameter_gradients=True)
        self.own_code = OwnCode(case.implementation.source)
        load(self.case)
        self._modules = project_modules()
        self._transform = front_end_for(self.case)
        self.allocator = GuardedAllocator(torch.device(case.device), self.own_code)
        self.guards_intermediates = True  # some code does not run under a dispatch mode, and gets guarded operands only
        self.in_backward = False
        self.trial: Trial | None = None  # of the latest instance

    def run(self, plan: Plan, audio_shape: Shape | None, rebuild: bool = True) -> GuardedRun:
        """Build a new instance, unless told not to, and call it on audio of this shape if one is given."""
        self.in_backward = False
        # A GPU's backward would otherwise run on another thread, where no line is traced.
        with self.allocator.run(plan) as log, torch.autograd.set_multithreading_enabled(False):
            run = GuardedRun(log)
            try:
                if rebuild:
                    self._build()
                if audio_shape:
                    self._call(audio_shape, run)
            except Exception as error:
                if is_out_of_memory(error) or is_card_busy(error):
                    raise
                run.error = error.with_traceback(None)  # its frames would keep the run's tensors alive
        return run

    def _build(self) -> None:
        self.trial = None
        _seed_all_generators()
        with self._guarding():
            workload = Workload(self.case, self._transform)
        self.trial = Trial(workload)

    def _call(self, audio_shape: Shape, run: GuardedRun) -> None:
        assert self.trial
        trial, workload = self.trial, self.trial.workload
        x = trial.noise_input("memory", audio_shape)
        g = trial.upstream_gradient(x.shape)
        _seed_all_generators()
        with contextlib.ExitStack() as stack:
            if targets := trial.subject.targets:
                target = targets.array(x.shape)
                stack.enter_context(targets.given(target, self._operand(target, "target")))
            leaf = self._operand(x, "input")
            with self._guarding():
                y = workload.forward(leaf)
            self._keep(run, y, "output")
            if trial.lacks("backward"):
                return
            with self._guarding():
                y = workload.record(leaf)
            self._keep(run, y, "output")
            if not y.requires_grad:
                return
            upstream = self._operand(g, "upstream gradient")
            self.in_backward = True
            with self._guarding():
                gradient = workload.backward(leaf, y, upstream)
            self._keep(run, gradient, "gradient")
            run.results += trial.learned().values()

    def _operand(self, array: np.ndarray, role: Role) -> Tensor:
        assert self.trial
        return self.allocator.guard(self.trial.workload.tensor(array), Origin(role, array.shape))

    def _keep(self, run: GuardedRun, result: Any, role: Role) -> None:
        """Copy a result, whatever its shape. Other checks say what is wrong with one that is no tensor."""
        if isinstance(result, Tensor):
            wide = torch.promote_types(result.dtype, torch.float32)
            run.results.append(result.detach().to("cpu", wide, copy=True).numpy(force=True))
            origin = self.allocator.origin_of(result)
            if origin and origin.role == "intermediate":
                run.roles[origin] = role

    @contextlib.contextmanager
    def _guarding(self) -> Iterator[None]:
        if self.guards_intermediates:
            with self.allocator, guarded_constructors(self.allocator, self._modules):
                yield
        else:
            yield


def _seed_all_generators() -> None:
    """Runs are compared with each other, so random weights and dither must repeat."""
    torch.default_generator.manual_seed(0)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
