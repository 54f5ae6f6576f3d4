"""A gate's outcomes that do not depend on speed: new, lost, moved, not compared, not run and so on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from spectrobench.gate.baseline import BaselineCode
from spectrobench.gate.streams import notes_on_chunks
from spectrobench.project import provenance
from spectrobench.results import Comparison, Verdict
from spectrobench.results.measurements import OutcomeWithoutEvidence
from spectrobench.results.run import IF_MEANT
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.modes import PLAIN
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verified, Verifier

# Each version may be off by its limit, in opposite directions, while the reference stays as it was.
MOVED_LIMITS = 2
TO_GO_WITHOUT = "To go without it, list it under `gate.accept`"


@dataclass(frozen=True)
class VerifiedVersions:
    """The baseline and the candidate, once the selected cases have been verified in both."""

    baseline: BaselineCode
    candidate: Verifier

    def in_candidate(self, case: Case) -> Verified:
        return self.candidate.verified[case.id]

    def in_baseline(self, case: Case) -> Verified | None:
        """Return the baseline's version of the case, or None if it has none."""
        old = self.baseline.verifier.verified.get(case.id)
        predecessor = self.baseline.predecessor(case)
        if not (old and predecessor and _has_new_name_and_factory(case, predecessor)):
            return old
        # One library may leave the suite as another joins it. Only the project's own code is taken to be renamed.
        is_own_in_both = runs_own_code(self.baseline.verifier, old.case) and runs_own_code(self.candidate, case)
        return old if is_own_in_both and not case.accepted else None

    def can_be_timed(self, case: Case) -> bool:
        old = self.in_baseline(case)
        return old is not None and old.verdict.is_timed and self.in_candidate(case).verdict.is_timed

    def dropped(self) -> tuple[str, ...]:
        """List the ids of the baseline's cases that no current case continues."""
        continued = set()
        for case in self.candidate.suite.cases:
            predecessor = self.baseline.predecessor(case)
            is_selected = case.id in self.candidate.verified
            if predecessor and (not is_selected or self.in_baseline(case)):
                continued.add(predecessor.id)
        return tuple(case.id for case in self.baseline.cases if case.id not in continued)

    def without_timing(self, case: Case) -> Comparison | None:
        """Give the outcome of a case that cannot be timed in both versions, or None if its own verdict says it all."""
        new = self.in_candidate(case).verdict
        old = self.in_baseline(case)
        stopped_running = not (new.ran or new.was_prevented or case.declared_unsupported)
        if stopped_running and old and old.verdict.counts:
            reason = f"it passed in the baseline, and is now {new.status}: {new.reason}"
            remedy = f"If that is meant, declare `unsupported: [{_lost_feature(case, new)}]`"
            return _blocking_unless_accepted(case, "lost", reason, remedy)
        if not new.counts:
            return None
        possible = self.baseline.predecessors.get(case.id, ())
        if len(possible) > 1 and runs_own_code(self.candidate, case):
            return _not_compared(case, f"it may be any of {', '.join(each.id for each in possible)} under another name")
        if not old or old.case.declared_unsupported:
            return Comparison("new", "the baseline's suite does not have it")
        old_verifier = self.baseline.verifier
        if path := provenance.missing_from_commit(old_verifier.ledger.of(case), old_verifier.sources):
            return Comparison("new", f"the baseline does not have {path}")
        if old.verdict.kind == "not_in_commit" or self._is_all_new_code(case):
            return Comparison("new", "it uses none of the baseline's code")
        if _gave_a_wrong_result(old.verdict):
            return Comparison("wrong in baseline", old.verdict.reason)
        if old.verdict.counts and new.case.why_not_timed:
            return self.with_other_changes(case, Comparison("not timed"))
        if old.verdict.counts:
            reason = f"the baseline has no timing of it: {old.verdict.case.why_not_timed}"
            return self.with_other_changes(case, Comparison("new", reason))
        if old.verdict.was_prevented:
            return _blocking_unless_accepted(case, "not compared", f"skipped in the baseline: {old.verdict.reason}")
        status = "an error" if old.verdict.faulty else old.verdict.status
        return _not_compared(case, f"{status} in the baseline: {old.verdict.reason}")

    def with_other_changes(self, case: Case, comparison: Comparison) -> Comparison:
        """Add to a comparison of speed what else changed: the case's name, its chunks, its results and its probes."""
        new = self.in_candidate(case)
        old = self.in_baseline(case)
        predecessor = self.baseline.predecessor(case)
        assert old and predecessor
        comparison = replace(comparison, moved=new.evidence.distances(old.evidence))
        comparison = replace(comparison, notes=notes_on_chunks(case, old.case, predecessor))
        if _name(predecessor) != _name(case):
            comparison = replace(comparison, predecessor=_name(predecessor))
        if reason := _moved_with_the_reference(old, new):
            change = _blocking_unless_accepted(case, "moved", reason, IF_MEANT)
        elif old.case.chunk and not case.chunk:
            change = _blocking_unless_accepted(case, "lost", "it is no longer a stream", IF_MEANT)
        elif reason := _lost_probes(old.verdict, new.verdict):
            change = _blocking_unless_accepted(case, "lost", reason, IF_MEANT)
        else:
            return comparison
        if comparison.outcome == "accepted":  # for its longer delay
            return replace(comparison, reason=f"{comparison.reason}; {change.reason}")
        if comparison.has_slower_pass or comparison.delay_blocks:
            return replace(comparison, reason=change.reason)
        return replace(comparison, outcome=change.outcome, reason=change.reason)

    def _is_all_new_code(self, case: Case) -> bool:
        """Tell whether the baseline has none of the project's files that the case loads.

        A factory that the baseline lacks is borrowed from the working tree. It then fails to import the rest of its
        new code, which says nothing about the baseline.
        """
        old_sources = self.baseline.verifier.sources
        if not provenance.borrowed(self.baseline.verifier.ledger.of(case), old_sources):
            return False
        new_sources = self.candidate.sources
        paths = [file.path for file in self.candidate.ledger.of(case) if file.place in ("tree", "checkout")]
        if new_sources.checkout:  # the candidate was built in a copy of the working tree
            paths = [path.replace(new_sources.checkout, str(new_sources.tree), 1) for path in paths]
        return not any(old_sources.translate(path).exists() for path in paths)


def runs_own_code(verifier: Verifier, case: Case) -> bool:
    """Tell whether the implementation loaded any code of the project, as opposed to third-party code alone."""
    files = provenance.of_implementation(case, verifier.ledger.of(case))
    return any(file.place in ("tree", "checkout") for file in files)


def with_not_run_marked(verdicts: Sequence[Verdict], suite: Suite, python: Interpreter) -> list[Verdict]:
    """Give the outcome "not run" to the cases of each implementation that ran nowhere. This needs no baseline."""
    by_id = {verdict.id: verdict for verdict in verdicts}
    by_implementation = defaultdict(list)
    for case in suite.cases:
        by_implementation[_name(case)].append(case)
    for cases in by_implementation.values():
        if any(by_id[case.id].ran or by_id[case.id].was_prevented for case in cases if case.id in by_id):
            continue
        if any(_would_run(case, python) for case in cases if case.id not in by_id):
            continue  # the shard or selection that holds that case gives the evidence
        meant_to_run = [case for case in cases if not case.declared_unsupported]
        for case in meant_to_run or cases:
            verdict = by_id.get(case.id)
            if verdict and not verdict.comparison:
                reason = f"no case of {case.implementation.name} ran here: {verdict.reason}"
                by_id[case.id] = replace(verdict, comparison=_blocking_unless_accepted(case, "not run", reason))
    return list(by_id.values())


def _would_run(case: Case, python: Interpreter) -> bool:
    return case.mode == PLAIN and not (case.declared_unsupported or python.why_absent(case.device))


def _blocking_unless_accepted(
    case: Case, outcome: OutcomeWithoutEvidence, reason: str, remedy: str = TO_GO_WITHOUT
) -> Comparison:
    """Give an outcome that blocks the release, or "accepted" if `gate.accept` covers the case."""
    if case.accepted:
        return Comparison("accepted", f"{case.accepted} ({reason})")
    return Comparison(outcome, f"{reason}. {remedy}")


def _not_compared(case: Case, reason: str) -> Comparison:
    """A case that is never timed needs no baseline, because its own verdict is all the evidence that is asked of it."""
    if not case.passes:
        return Comparison("not timed", f"its results were not compared with the baseline's: {reason}")
    return _blocking_unless_accepted(case, "not compared", reason)


def _name(case: Case) -> str:
    return f"{case.benchmark}/{case.implementation.name}"


def _has_new_name_and_factory(case: Case, predecessor: Case) -> bool:
    old = predecessor.implementation
    return old.name != case.implementation.name and old.source != case.implementation.source


def _lost_feature(case: Case, verdict: Verdict) -> str:
    """Name what a suite would declare unsupported, for a case that no longer runs."""
    if verdict.kind == "device_absent":
        return case.device_type
    return case.dtype if case.mode == PLAIN else case.mode.name


def _gave_a_wrong_result(verdict: Verdict) -> bool:
    """Tell whether a check found a wrong result. An exception may be the environment's doing, so it shows nothing."""
    failures = [failure for check in verdict.checks for failure in check.failures]
    return not verdict.failure.stopped_in and any(failure.kind != "exception" for failure in failures)


def _moved_with_the_reference(old: Verified, new: Verified) -> str | None:
    """Describe how a result moved together with its reference, or return None if none did.

    A reference is part of the project, so one commit can change both it and the implementation, and pass. Both must
    have moved: where rounding decides a result, two right implementations may differ by any amount.
    """
    result_distances = new.evidence.distances(old.evidence)
    for quantity, reference_distance in new.reference.distances(old.reference).items():
        result_distance = result_distances.get(quantity, 0)
        checks = (old.verdict.check(quantity), new.verdict.check(quantity))
        allowed = MOVED_LIMITS * max((check.limit for check in checks if check and check.limit), default=0)
        if min(reference_distance, result_distance) > allowed:
            moved = f"its {quantity} moved by {result_distance:.1e}, where rounding explains {allowed:.1e}"
            return f"{moved}, and the reference moved with it"
    return None


def _lost_probes(old: Verdict, new: Verdict) -> str | None:
    """Describe the probes that ran in the baseline and are now refused, or return None if there are none."""
    lost = []
    for check in new.checks:
        before = old.check(check.name)
        if before and before.passed is not None:
            lost += [f"{label} in {check.name}" for label in check.refused if label not in before.refused]
    return f"it now refuses what passed in the baseline: {'; '.join(lost)}" if lost else None
