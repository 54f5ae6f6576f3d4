"""What a gate compares of a stream besides its speed: its delay, and the chunks that each version got."""

from dataclasses import replace

from spectrobench.measure.scheduler import Participant
from spectrobench.results import Comparison, Delays
from spectrobench.suite.case import Case


def with_delays(comparison: Comparison, baseline: Participant, candidate: Participant) -> Comparison:
    """Add both delays to a comparison of speed. A rise decides the outcome, unless a pass is slower too."""
    case = candidate.case
    if not (case.chunk or baseline.case.chunk):
        return comparison
    delays = Delays(baseline.delay, candidate.delay, accepted=bool(case.accepted))
    comparison = replace(comparison, delay=delays)
    if not delays.rose:
        return comparison
    if delays.blocks:
        return comparison if comparison.has_slower_pass else replace(comparison, outcome="longer delay", reason=None)
    outcome = comparison.outcome if comparison.has_slower_pass else "accepted"
    return replace(comparison, outcome=outcome, reason=f"{case.accepted} ({delays.rise_in_words()})")


def notes_on_chunks(case: Case, in_baseline: Case, predecessor: Case) -> tuple[str, ...]:
    """Say what changed about the chunks. `in_baseline` is what ran, and `predecessor` what the baseline's suite had."""
    if not case.chunk or case.chunk == predecessor.chunk:
        return ()
    if not predecessor.chunk:
        return (
            "it is no stream in the baseline, so it was timed against one call on the whole clip, and there is no "
            "delay to compare with. To have it count as new, give it another name",
        )
    change = f"its chunk went from {predecessor.chunk} to {case.chunk} samples"
    if in_baseline.chunk == case.chunk:
        return (f"{change}. Both versions ran with {case.chunk}, so the comparison shows only what the code changed",)
    return (f"{change}. The baseline takes no other size, so each version ran with its own",)
