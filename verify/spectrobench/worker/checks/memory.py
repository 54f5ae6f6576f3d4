"""Does it stay inside its tensors, and read nothing that was never written?

Each probe runs three times, with every guard at once, which is quick but only says that something is wrong.
`memory_search.py` then finds what. A closed page crashes the process, so the driver starts another for that search.
"""

from collections.abc import Iterator
from dataclasses import replace

from spectrobench.errors import describe
from spectrobench.results import Check, worst
from spectrobench.results.messages import CheckMemory, MemoryStep
from spectrobench.transforms.transform import Shape
from spectrobench.worker.checks.asking import Send
from spectrobench.worker.checks.guarded_calls import GuardedCalls, GuardedRun
from spectrobench.worker.checks.memory_search import CHECK, FILLS, FaultSearch, differ
from spectrobench.worker.checks.probes import Findings, named
from spectrobench.worker.checks.trial import TIMED_INPUT, Trial
from spectrobench.worker.guards.allocator import Plan
from spectrobench.worker.guards.blocks import Placement

# The last placement is the one that code may refuse, since it gives up torch's alignment.
PLANS = [Plan(placement, fill, closed=None) for placement, fill in zip(Placement, FILLS)]
# No tile divides these counts, and the many frames fill whole tiles before the partial one.
ODD_ROWS = 3
FEW_FRAMES = 5
MANY_FRAMES = 131
MANY_LARGE_FRAMES = 19
FEW_CHUNKS = 2
MOST_FRAMED_SAMPLES = 2**17  # of a probe with many frames, and of the timed shape if that is tried too

ONLY_OPERANDS = "only its operands were guarded, since with guarded intermediates it raises {}"
RAN_EAGERLY = "it ran eagerly, since compiled code allocates its tensors out of sight"


def memory(task: CheckMemory, send: Send) -> Check:
    results = []
    for result in _MemoryProbes(task, send).all_probes():
        results.append(result)
        if result.passed is False:  # the heap may be corrupt, and further probes would show the same fault
            break
    return worst(CHECK, results)


class _MemoryProbes:
    def __init__(self, task: CheckMemory, send: Send) -> None:
        self.task = task
        self.send = send
        self.calls = GuardedCalls(task.case)
        self.notes = [RAN_EAGERLY] if task.case.mode.compiles else []
        self.first_runs: dict[Shape, GuardedRun] = {}
        self.searched: set[Shape] = set()

    def all_probes(self) -> Findings:
        crashed = self.task.crashed
        plans = PLANS[crashed.plan :] if crashed else PLANS
        self.send(MemoryStep(PLANS.index(plans[0]), None))
        if crashed and crashed.audio_shape is None:
            yield from self._search(plans[0], None).after_a_crash()
        built = self._first_run(plans[0], None, rebuild=True)
        trial = self.calls.trial
        if not trial:
            yield _not_run(built.error)
            return
        if crashed and crashed.audio_shape:
            yield from self._search(plans[0], crashed.audio_shape).after_a_crash()

        shapes = list(dict.fromkeys(_audio_shapes(trial)))
        if crashed:  # the probes before it were in order, and it would only crash again
            done = shapes.index(crashed.audio_shape) + 1 if crashed.audio_shape in shapes else len(shapes)
            yield from self._probes(plans[0], shapes[done:], rebuild=True)
        else:
            yield from self._probes(plans[0], shapes, rebuild=False)
            if not self._shapes_that_ran(shapes):  # it takes nothing but the timed shape, and has not declared that
                shapes = [trial.signals.shape]
                yield from self._probes(plans[0], shapes, rebuild=False)
        for plan in plans[1:]:
            yield from self._probes(plan, self._shapes_that_ran(shapes), rebuild=True)

        if self._shapes_that_ran(shapes):
            yield named("guarded tensors", Check("pass", probe="on guarded tensors", notes=tuple(self.notes)))
        else:
            yield _not_run(self.first_runs[shapes[0]].error)

    def _probes(self, plan: Plan, shapes: list[Shape], rebuild: bool) -> Findings:
        for shape in shapes:
            self.send(MemoryStep(PLANS.index(plan), shape))
            is_first = shape not in self.first_runs
            run = self._first_run(plan, shape, rebuild) if is_first else self.calls.run(plan, shape, rebuild)
            first = self.first_runs.setdefault(shape, run)
            rebuild = run.error is not None
            if (run.log.writes or differ(self.task.case, first, run)) and shape not in self.searched:
                self.searched.add(shape)
                yield from self._search(plan, shape).in_margins()
                rebuild = True

    def _first_run(self, plan: Plan, shape: Shape | None, rebuild: bool) -> GuardedRun:
        """If the code raises only because its intermediates are guarded, guard just its operands from now on."""
        calls = self.calls
        run = calls.run(plan, shape, rebuild)
        if not run.error or run.log.writes or not calls.guards_intermediates:
            return run
        calls.guards_intermediates = False
        with_operands_only = calls.run(plan, shape)
        if with_operands_only.error:
            calls.guards_intermediates = True
        else:
            self.notes.append(ONLY_OPERANDS.format(describe(run.error)))
        return with_operands_only

    def _search(self, plan: Plan, shape: Shape | None) -> FaultSearch:
        return FaultSearch(self.calls, plan.placement, shape, self._label(shape), self.send)

    def _label(self, shape: Shape | None) -> str:
        if shape is None:
            return "the call that builds it"
        return TIMED_INPUT if shape == self.task.case.signals.shape else f"a batch of {shape[0]} x {shape[1]:,} samples"

    def _shapes_that_ran(self, shapes: list[Shape]) -> list[Shape]:
        """`shapes` says what is wrong with a shape on which the implementation raises."""
        return [shape for shape in shapes if shape not in self.first_runs or not self.first_runs[shape].error]


def _audio_shapes(trial: Trial) -> Iterator[Shape]:
    transform, case = trial.transform, trial.case

    def length_of(frames: int) -> int:
        """The last frame ends with the last sample, so that one sample too many lies outside."""
        return min(transform.lengths_with(frames), default=transform.shortest(frames))

    if trial.has("other_shapes"):
        usable = trial.subject.usable_length
        # The rows of a batch share a storage, so with a call for each, only the last could stray out of it.
        yield 1 if trial.subject.convention.one_clip else ODD_ROWS, usable(length_of(FEW_FRAMES) | 1)
        are_frames_small = transform.footprint(length_of(MANY_FRAMES)).inner <= MOST_FRAMED_SAMPLES
        samples = length_of(MANY_FRAMES if are_frames_small else MANY_LARGE_FRAMES)
        if case.chunk:  # each call of a stream sees one chunk, so a long clip would only repeat the same calls
            samples = min(samples, length_of(1 + FEW_CHUNKS * case.chunk // transform.hop))
        yield 1, usable(samples)
    is_small = case.batch * transform.footprint(case.samples).inner <= MOST_FRAMED_SAMPLES and not case.chunk
    if is_small or case.ragged or trial.lacks("other_shapes"):
        yield case.signals.shape


def _not_run(error: Exception | None) -> Check:
    result = Check.not_run("guarded tensors", f"on guarded tensors it raises {describe(error or Exception())}")
    return named("guarded tensors", replace(result, refused=("guarded tensors",)))
