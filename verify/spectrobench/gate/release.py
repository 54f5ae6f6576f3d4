"""A gate with a baseline: verify both versions, then time each case in both until its outcome is decided."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from spectrobench.errors import NotMeasured, SpectrobenchError
from spectrobench.gate.baseline import BaselineCode, open_python, open_revision
from spectrobench.gate.outcomes import VerifiedVersions, runs_own_code
from spectrobench.gate.streams import with_delays
from spectrobench.measure.intervals import WARM_UP_BLOCKS, DecisionRule, LogRatio, SequentialTest
from spectrobench.measure.scheduler import BLOCKS_FOR_THE_MEAN, Participant, TimingLength, run_round
from spectrobench.measure.speed import measure_stream, with_derived_figures
from spectrobench.project import provenance
from spectrobench.project.project import Project
from spectrobench.results import Baseline, Comparison, Measures, Timing, Verdict
from spectrobench.results.measurements import ON_DEVICE
from spectrobench.suite.case import Case
from spectrobench.system import console
from spectrobench.system.console import Progress
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier, keep_failures, working_tree_verifier

PASS_SECONDS = 0.12  # for each metric in each round, at least
# The first round looks for slow calls. If it meets none, the other rounds of the first look need only this many blocks.
FEW_BLOCKS = WARM_UP_BLOCKS + 4
# The default budget, in seconds.
BUDGET_PER_CASE = 10
MIN_BUDGET = 60
# Large inputs use that up on the first look. A case that looks slower then still gets up to this many rounds.
ROUNDS_OF_A_SUSPECT = 19


@dataclass(frozen=True)
class GateSettings:
    revision: str | None  # the baseline is either this
    python: str | None  # or the working tree under this interpreter
    threshold: float  # percent
    budget: float | None  # seconds
    strict: bool


@dataclass
class PairedTiming:
    """One case, timed in the baseline and in the candidate. Each round is one pair of processes."""

    baseline: Participant
    candidate: Participant
    test: SequentialTest
    wall_times: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # of the candidate
    stream_measures: Measures | None = None  # of the candidate. They are reported, and decide nothing

    def add_round(self) -> None:
        """Time the metrics that look slower, or else all undecided ones. Stop for good if a version goes wrong."""
        lengths = {metric: self._length_for(metric) for metric in self.test.suspects or self.test.undecided}
        found = run_round([self.candidate, self.baseline], lengths, self.test.rounds)
        if found is None or not (self.baseline.is_timed and self.candidate.is_timed):
            self.test.stop()
            return
        log_ratios = {}
        for metric in lengths:
            if metric not in found:  # it is a device time that one version does not allow
                self.test.drop(metric)
                continue
            blocks = found[metric]
            log_ratios[metric] = LogRatio.of(blocks[self.candidate], blocks[self.baseline])
            self.wall_times[metric] += [reading.wall for block in blocks[self.candidate] for reading in block.readings]
        self.test.add(log_ratios)

    def _length_for(self, metric: str) -> TimingLength:
        is_long = self.test.needs_long_timing(metric)
        needs_the_mean = is_long or self.test.has_had_a_look
        return TimingLength(BLOCKS_FOR_THE_MEAN if needs_the_mean else FEW_BLOCKS, PASS_SECONDS, is_long)

    def comparison(self) -> Comparison:
        """Conclude on speed. Where that is left undecided, the reason names the noisiest metric."""
        outcome = self.test.outcome()
        ratios = self.test.ratios()
        undecided = [metric for metric, ratio in ratios.items() if ratio.outcome == "inconclusive"]
        if outcome == "slower" or not undecided:
            return Comparison(outcome, passes=ratios)
        noisiest = max(undecided, key=lambda metric: ratios[metric].noise)
        finding = f"{ratios[noisiest].pairs} rounds of {noisiest} differ by {ratios[noisiest].noise:.1%}"
        return Comparison(outcome, f"{finding}. Stop other work, or raise --budget.", ratios)

    def verdict(self, comparison: Comparison) -> Verdict:
        """Return the candidate's verdict, with the comparison and the timings."""
        verdict = self.candidate.verified.verdict
        warnings = list(verdict.warnings)
        for version, participant in (("baseline", self.baseline), ("candidate", self.candidate)):
            for metric, reason in participant.unmeasurable.items():
                warnings.append(f"{metric} is not compared: in the {version}, {reason}")
        passes = self.candidate.case.passes
        timings = {metric: Timing.of(times) for metric, times in self.wall_times.items() if metric in passes}
        if self.stream_measures:
            warnings += self.stream_measures.notes
            figures = with_derived_figures([self.stream_measures], timings, self.candidate.case)
            verdict = verdict.with_speed(measures=figures)
        verdict = replace(verdict, comparison=comparison, warnings=tuple(warnings))
        return verdict.with_speed(timings=timings, gpu_state=self.candidate.gpu_state)


def compare_with_baseline(
    project: Project, cases: Sequence[Case], interpreter: Interpreter, settings: GateSettings
) -> tuple[list[Verdict], Baseline]:
    """Return the candidate's verdicts with their comparisons, and what the report says about the baseline.

    The candidate is verified even if the baseline is unusable, because a wrong result is the graver finding.
    """
    label = settings.revision or settings.python or ""
    summary = Baseline(label, settings.threshold, settings.strict, is_interpreter=bool(settings.python))
    with contextlib.ExitStack() as stack:
        candidate = stack.enter_context(working_tree_verifier(project, interpreter))
        try:
            if settings.python:
                baseline = open_python(stack, project, settings.python)
            else:
                _require_other_code(project, summary.label)
                baseline = open_revision(stack, project, summary.label, interpreter)
            summary = replace(summary, commit=baseline.commit, notes=baseline.notes)
            summary = replace(summary, environment=baseline.verifier.interpreter.environment(project.suite))
            baseline.verify(cases)
            baseline.check_provenance(project)
        except SpectrobenchError as error:
            console.tell(f"spectrobench: the baseline is unusable: {error}")
            return [each.verdict for each in candidate.verify(cases)], replace(summary, unusable=str(error))
        candidate.verify(cases)
        keep_failures(project, candidate)
        versions = VerifiedVersions(baseline, candidate)
        verdicts = _compare(cases, versions, settings)
        baseline.check_provenance(project)  # timing may have loaded more files
        summary = replace(summary, dropped=versions.dropped())
        if settings.revision:  # under another interpreter, third-party code is the very thing that is compared
            summary = replace(summary, own_cases=_own_cases(cases, verdicts, candidate))
        return verdicts, _with_origins(summary, baseline)


def _require_other_code(project: Project, revision: str) -> None:
    if project.resolve(revision) == project.head and not project.uncommitted:
        raise NotMeasured(
            f"{revision} is the commit that is checked out, and the tree is clean, so both sides would run the same "
            "code. Name an earlier one. On a tag, `git describe --tags --abbrev=0 HEAD^` gives the tag before it"
        )


def _compare(cases: Sequence[Case], versions: VerifiedVersions, settings: GateSettings) -> list[Verdict]:
    """Time the cases that count in both versions, and give every case its outcome."""
    pairs = _paired_timings(cases, versions, settings.threshold)
    _spend_rounds(list(pairs.values()), settings.budget)
    for pair in pairs.values():
        if pair.candidate.case.chunk and pair.candidate.is_timed:
            pair.stream_measures = measure_stream(pair.candidate)
    verdicts = []
    for case in cases:
        if versions.can_be_timed(case):  # this is asked again, since a version may have gone wrong while it was timed
            pair = pairs[case.id]
            comparison = with_delays(pair.comparison(), pair.baseline, pair.candidate)
            verdicts.append(pair.verdict(versions.with_other_changes(case, comparison)))
        else:
            verdicts.append(replace(versions.in_candidate(case).verdict, comparison=versions.without_timing(case)))
    return verdicts


def _paired_timings(cases: Sequence[Case], versions: VerifiedVersions, threshold: float) -> dict[str, PairedTiming]:
    timed = [case for case in cases if versions.can_be_timed(case)]
    baseline_verifier = versions.baseline.verifier
    in_baseline = {case.id: baseline_verifier.verified[case.id].case for case in timed}
    metrics = {case.id: _shared_metrics(case, in_baseline[case.id]) for case in timed}
    rule = DecisionRule(threshold, comparisons=sum(map(len, metrics.values())))
    return {
        case.id: PairedTiming(
            Participant(baseline_verifier, in_baseline[case.id]),
            Participant(versions.candidate, case),
            SequentialTest(rule, metrics[case.id]),
        )
        for case in timed
    }


def _shared_metrics(case: Case, in_baseline: Case) -> list[str]:
    pass_names = [pass_name for pass_name in case.passes if pass_name in in_baseline.passes]
    if case.device_type == "cuda":  # a slower kernel can hide behind the cost of launching it
        return pass_names + [pass_name + ON_DEVICE for pass_name in pass_names]
    return pass_names


def _spend_rounds(pairs: list[PairedTiming], budget: float | None) -> None:
    """Cycle through the undecided cases, so that a load spike costs each of them few rounds.

    Cases that look slower go first. Every case gets the rounds of its first look, whatever the budget.
    """
    deadline = time.monotonic() + (budget or max(MIN_BUDGET, BUDGET_PER_CASE * len(pairs)))

    def may_go_on(test: SequentialTest) -> bool:
        if not test.has_had_a_look or time.monotonic() < deadline:
            return True
        return not budget and bool(test.suspects) and test.rounds < ROUNDS_OF_A_SUSPECT

    with Progress("compare", len(pairs)) as progress:
        while undecided := [pair for pair in pairs if pair.test.undecided]:
            suspects = [pair for pair in undecided if pair.test.suspects]
            for pair in suspects or undecided:
                if may_go_on(pair.test):
                    pair.add_round()
                else:
                    pair.test.stop()
                if not pair.test.undecided:
                    progress.step(f"{pair.candidate.case.id} after {pair.test.rounds} rounds")


def _own_cases(cases: Sequence[Case], verdicts: Sequence[Verdict], candidate: Verifier) -> tuple[str, ...]:
    """List the ids of the timed cases that run the project's code, except any that the suite lets go uncompared."""
    compared = {verdict.id for verdict in verdicts if verdict.comparison and verdict.comparison.passes}
    ran = [case for case in cases if case.passes and candidate.verified[case.id].verdict.ran]
    own = [case for case in ran if runs_own_code(candidate, case)]
    return tuple(case.id for case in own if case.id in compared or not case.accepted)


def _with_origins(summary: Baseline, baseline: BaselineCode) -> Baseline:
    """Add where the baseline's packages were imported from, and a note on any code that was not its commit's."""
    verifier = baseline.verifier
    origins: dict[str, str] = {}
    runtimes: dict[str, str] = {}
    notes = []
    for verified in verifier.verified.values():
        runtimes |= verified.verdict.run.runtimes
        origins |= verified.verdict.run.origins
        if not (verifier.sources.commit and verified.verdict.counts):
            continue
        files = provenance.of_implementation(verified.case, verifier.ledger.of(verified.case))
        implementation = verified.case.implementation
        source = implementation.source
        if provenance.borrowed(files, verifier.sources):
            notes.append(f"the baseline lacks the module of {source}, so that came from the working tree")
        elif any(file.place == "checkout" for file in files):
            continue
        elif implementation.kind.is_python:
            notes.append(f"{source} uses no code of this repository, so both sides ran the same code")
        else:  # what a program opens by itself is not known
            notes.append(f"`{source}` names no file of this repository, so both sides may have run the same code")
    return replace(summary, origins=origins, runtimes=runtimes, notes=summary.notes + tuple(dict.fromkeys(notes)))
