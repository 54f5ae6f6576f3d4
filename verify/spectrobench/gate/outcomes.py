"""What the two sides' verdicts say about a case, apart from its speed."""

from dataclasses import dataclass, replace

from spectrobench.gate.baseline import Older
from spectrobench.gate.coverage import needing_acceptance
from spectrobench.project import provenance
from spectrobench.results import Comparison, Verdict
from spectrobench.suite.case import Case
from spectrobench.suite.modes import PLAIN
from spectrobench.verification.verifier import Verified, Verifier

# Each side may be off by its limit, in opposite directions, while the reference stays as it was.
MOVED_LIMITS = 2
IF_MEANT = "If that is meant, list the case under `gate.accept`"


@dataclass(frozen=True)
class Sides:
    """Both sides of a gate, once they are verified."""

    older: Older
    candidate: Verifier

    def ours(self, case: Case) -> Verified:
        return self.candidate.verified[case.id]

    def theirs(self, case: Case) -> Verified | None:
        """None if the baseline does not have the case."""
        found, predecessor = self.older.verifier.verified.get(case.id), self.older.predecessor(case)
        if not (found and predecessor and _is_replaced(predecessor, case)):
            return found
        # One library that leaves the suite as another joins it is no renaming.
        is_own_on_both_sides = runs_own_code(self.older.verifier, found.case) and runs_own_code(self.candidate, case)
        return found if is_own_on_both_sides and not case.accepted else None

    def can_be_timed(self, case: Case) -> bool:
        theirs = self.theirs(case)
        return bool(theirs and theirs.verdict.counts and self.ours(case).verdict.counts)

    def dropped(self) -> tuple[str, ...]:
        """The baseline's cases that none of ours continues."""
        continued = set()
        for case in self.candidate.suite.cases:
            is_selected = case.id in self.candidate.verified
            if (predecessor := self.older.predecessor(case)) and (not is_selected or self.theirs(case)):
                continued.add(predecessor.id)
        return tuple(case.id for case in self.older.cases if case.id not in continued)

    def without_ratio(self, case: Case) -> Comparison | None:
        """Why the case is not timed against the baseline. None if our own verdict says it all."""
        ours, theirs = self.ours(case).verdict, self.theirs(case)
        if not (ours.ran or ours.was_prevented or case.declared_unsupported) and theirs and theirs.verdict.counts:
            reason = f"it passed in the baseline, and is now {ours.status}: {ours.reason}"
            remedy = f"If that is meant, declare `unsupported: [{_feature(case, ours)}]`"
            return needing_acceptance(case, "lost", reason, remedy)
        if not ours.counts:
            return None
        candidates = self.older.predecessors.get(case.id, ())
        if len(candidates) > 1 and runs_own_code(self.candidate, case):
            reason = f"it may be any of {', '.join(each.id for each in candidates)} under another name"
            return needing_acceptance(case, "not compared", reason)
        if not theirs or theirs.case.declared_unsupported:
            return Comparison("new", "the baseline's suite does not have it")
        if theirs.verdict.kind == "not_in_commit" or self._is_all_new(case):
            return Comparison("new", "it uses none of the baseline's code")
        if _is_shown_wrong(theirs.verdict):
            return Comparison("wrong in baseline", theirs.verdict.reason)
        status = "an error" if theirs.verdict.faulty else theirs.verdict.status
        return needing_acceptance(case, "not compared", f"{status} in the baseline: {theirs.verdict.reason}")

    def with_changes(self, case: Case, timed: Comparison) -> Comparison:
        """Add what changed besides its speed: its name, its results, and the probes that it runs."""
        ours, theirs, predecessor = self.ours(case), self.theirs(case), self.older.predecessor(case)
        assert theirs and predecessor
        timed = replace(timed, moved=ours.evidence.distances(theirs.evidence))
        if _names(predecessor) != _names(case):
            timed = replace(timed, predecessor=_names(predecessor))
        if reason := _moved_with_the_reference(theirs, ours):
            change = needing_acceptance(case, "moved", reason, IF_MEANT)
        elif reason := _lost_probes(theirs.verdict, ours.verdict):
            change = needing_acceptance(case, "lost", reason, IF_MEANT)
        else:
            return timed
        return replace(timed, outcome="slower" if timed.outcome == "slower" else change.outcome, reason=change.reason)

    def _is_all_new(self, case: Case) -> bool:
        """Whether a borrowed factory could not be imported because all the rest of its code is as new as it is."""
        sources, ours = self.older.verifier.sources, self.candidate.sources
        if not provenance.borrowed(self.older.verifier.ledger.of(case), sources):
            return False
        own = [file.path for file in self.candidate.ledger.of(case) if file.place in ("tree", "checkout")]
        in_tree = [path.replace(ours.checkout, str(ours.tree), 1) if ours.checkout else path for path in own]
        return not any(sources.translate(path).exists() for path in in_tree)


def runs_own_code(verifier: Verifier, case: Case) -> bool:
    """Whether the implementation loaded any code of the project, as opposed to third-party code alone."""
    files = provenance.of_implementation(case, verifier.ledger.of(case))
    return any(file.place in ("tree", "checkout") for file in files)


def _names(case: Case) -> str:
    return f"{case.benchmark}/{case.implementation.name}"


def _is_replaced(old: Case, new: Case) -> bool:
    """Whether neither its name nor its factory shows that the implementation is the same."""
    before, after = old.implementation, new.implementation
    return before.name != after.name and before.factory != after.factory


def _feature(case: Case, ours: Verdict) -> str:
    if ours.status == "skipped":
        return case.device_type
    return case.dtype if case.mode == PLAIN else case.mode.name


def _is_shown_wrong(verdict: Verdict) -> bool:
    """Whether a result was wrong. An exception may be the environment's doing, and shows nothing."""
    failures = [each for check in verdict.checks for each in check.failures]
    return not verdict.failure.stopped_in and any(each.kind != "exception" for each in failures)


def _moved_with_the_reference(old: Verified, new: Verified) -> str | None:
    """A reference is part of the project, so one commit can change both it and the implementation, and pass.

    Both must have moved: where rounding decides a result, two right implementations may differ by any amount.
    """
    results = new.evidence.distances(old.evidence)
    for quantity, distance in new.reference.distances(old.reference).items():
        checks = filter(None, (side.verdict.check(quantity) for side in (old, new)))
        allowed = MOVED_LIMITS * max((check.limit or 0 for check in checks), default=0)
        if min(distance, results.get(quantity, 0)) > allowed:
            moved = f"its {quantity} moved by {results[quantity]:.1e}, where rounding explains {allowed:.1e}"
            return f"{moved}, and the reference moved with it"
    return None


def _lost_probes(old: Verdict, new: Verdict) -> str | None:
    lost = []
    for check in new.checks:
        if (before := old.check(check.name)) and before.passed is not None:
            lost += [f"{label} in {check.name}" for label in check.refused if label not in before.refused]
    return f"it now refuses what passed in the baseline: {'; '.join(lost)}" if lost else None
