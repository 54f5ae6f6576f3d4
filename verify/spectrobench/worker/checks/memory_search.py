"""Finding the tensor, the side and the line of a fault of memory, by changing one thing at a time.

Only a fault that is found in this way is reported. So results that differ for another reason accuse nobody.
"""

import bisect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spectrobench.results import Check
from spectrobench.results.memory_fault import Access, MemoryFault
from spectrobench.results.messages import IfItCrashes
from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Shape
from spectrobench.worker.checks.asking import Send
from spectrobench.worker.checks.guarded_calls import GuardedCalls, GuardedRun
from spectrobench.worker.checks.limits import Limits
from spectrobench.worker.checks.probes import Findings, named
from spectrobench.worker.guards.allocator import HEAP, Plan, Region
from spectrobench.worker.guards.blocks import Placement
from spectrobench.worker.guards.lines import Line

CHECK = "memory"
# Zeros give the result that others are compared with, and show an addition, which leaves NaN as it is. 0xFF is NaN
# in every float type. 0x7B is a huge finite number, which a maximum cannot skip as it may skip NaN.
FILLS = 0x00, 0xFF, 0x7B
NEEDS_ALIGNMENT = "it crashes on tensors without torch's alignment, so a read of under 64 bytes too many may go unseen"
UNEXPLAINED_CRASH = "it crashed once on guarded tensors, but no single tensor's guard repeated that"

Step = tuple[Line | None, bool]  # a line that is about to run, and whether that is in backward


def differ(case: Case, a: GuardedRun, b: GuardedRun) -> bool:
    """Whether only one of two runs raised, or their results differ by more than rounding."""
    if (a.error is None) != (b.error is None) or [x.shape for x in a.results] != [y.shape for y in b.results]:
        return True
    limit = Limits(case).derived[1]
    for x, y in zip(a.results, b.results):
        peak = np.abs(x[np.isfinite(x)]).max(initial=0)
        with np.errstate(all="ignore"):
            if not np.allclose(x, y, rtol=0, atol=limit * peak, equal_nan=True):
                return True
    return False


class FaultSearch:
    """The search on one input. Each run builds a new instance, so that none inherits the state of another."""

    def __init__(self, calls: GuardedCalls, placement: Placement, shape: Shape | None, label: str, send: Send) -> None:
        self.calls = calls
        self.placement = placement
        self.shape = shape
        self.label = label
        self.send = send
        self.aligned = Placement.ALIGNED_END if placement is Placement.END else placement
        self.on_zeros = self._run(Plan(self.aligned, 0))
        if self.on_zeros.error and not self.on_zeros.log.writes and calls.guards_intermediates:
            calls.guards_intermediates = False
            self.on_zeros = self._run(Plan(self.aligned, 0))
            calls.guards_intermediates = self.on_zeros.error is not None

    def in_margins(self) -> Findings:
        """Look for a write, and then for a read that changes the result. No page is closed, so nothing crashes."""
        runs = {fill: self._run(Plan(self.aligned, fill)) for fill in FILLS}
        for fill, run in runs.items():
            for region, reach in run.log.writes.items():
                yield self._failure("write", region, self._step_that_writes(region, fill), reach=reach)
                return
        if self._differs(runs[0]):  # its results do not repeat, which `determinism` reports
            return
        for fill in (fill for fill, run in runs.items() if self._differs(run)):
            if read := self._region_that_matters(fill):
                yield self._failure("read", read, self._step_that_reads(read, fill), changes_the_result=True)
                return

    def after_a_crash(self) -> Findings:
        """Also close the pages of one margin after another. If that crashes, the driver has the finding already."""
        yield from self.in_margins()
        if self.placement is not self.aligned:
            self._run(Plan(self.placement, 0))
        for side in self.placement.sides:
            for region in (each for each in self.on_zeros.log.regions if each.side == side):
                self._run_with_closed(region, "write")  # one that adds zero leaves no trace in a margin
                self._run_with_closed(region, "read")
        self.send(IfItCrashes(None))
        yield self._passed(UNEXPLAINED_CRASH)

    def _run_with_closed(self, region: Region, access: Access) -> None:
        def announce(step: Step) -> None:
            self.send(IfItCrashes(self._failure(access, region, step)))

        announce((None, False))
        self._traced(Plan(self.placement, 0, closed=frozenset([region]), only_to_writes=access == "write"), announce)

    def _step_that_writes(self, region: Region, fill: int) -> Step:
        steps: list[Step] = [(None, False)]
        is_written = False

        def look(step: Step) -> None:
            nonlocal is_written
            is_written = is_written or self.calls.allocator.is_written(region)
            if not is_written:
                steps.append(step)

        self._traced(Plan(self.aligned, fill), look)
        return steps[-1]

    def _region_that_matters(self, fill: int) -> Region | None:
        """Bisect for a region whose fill alone changes the result. That must repeat, as must the result on zeros."""
        regions = sorted(self.on_zeros.log.regions, key=lambda region: region == HEAP)

        def matter(chosen: list[Region]) -> bool:
            return self._differs(self._run(Plan(self.aligned, fill, frozenset(chosen))))

        index = bisect.bisect_left(range(len(regions)), True, key=lambda last: matter(regions[: last + 1]))
        found = regions[index : index + 1]
        is_confirmed = found and all(matter(found) and not matter([]) for _ in range(2))
        return found[0] if is_confirmed else None

    def _step_that_reads(self, region: Region, fill: int) -> Step:
        """Bisect for the first step after which it is too late to replace the region's fill by zeros."""
        plan = Plan(self.aligned, fill, frozenset([region]))
        steps: list[Step] = []
        self._traced(plan, steps.append)

        def is_too_late(index: int) -> bool:
            counter = iter(range(len(steps)))

            def clean_in_time(_: Step) -> None:
                if next(counter, None) == index:
                    self.calls.allocator.clean(region)

            return self._differs(self._traced(plan, clean_in_time))

        index = bisect.bisect_left(range(len(steps)), True, key=is_too_late)
        return steps[index - 1] if index else (None, False)

    def _run(self, plan: Plan) -> GuardedRun:
        self.send(IfItCrashes(None) if plan.placement is self.aligned else IfItCrashes(self._passed(NEEDS_ALIGNMENT)))
        return self.calls.run(plan, self.shape)

    def _traced(self, plan: Plan, on_step: Callable[[Step], None]) -> GuardedRun:
        with self.calls.own_code.traced(lambda line: on_step((line, self.calls.in_backward))):
            return self.calls.run(plan, self.shape)

    def _differs(self, run: GuardedRun) -> bool:
        return differ(self.calls.case, self.on_zeros, run)

    def _passed(self, note: str) -> Check:
        return named("guarded tensors", Check("pass", name=CHECK, probe="on guarded tensors", notes=(note,)))

    def _failure(
        self, access: Access, region: Region, step: Step, reach: int | None = None, changes_the_result: bool = False
    ) -> Check:
        origin = region.origin
        line, in_backward = step
        fault = MemoryFault(
            access=access,
            side=region.side,
            tensor=self.on_zeros.roles.get(origin, origin.role),
            shape=origin.shape,
            made_by=origin.operator,
            made_at=origin.line,
            line=line.place if line else "",
            in_backward=in_backward,
            audio_shape=self.shape or (),
            reach=reach,
            changes_the_result=changes_the_result,
        )
        result = Check("fail", name=CHECK, kind="memory", probe=f"{fault.in_words()}, on {self.label}")
        frames = (line.as_frame(),) if line else ()
        result = replace(result, detail=fault.detail(), advice=fault.advice(), frames=frames, memory_fault=fault)
        return named(self.label, result)
