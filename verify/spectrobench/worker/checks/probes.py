"""A probe is one input of a check. Each function here gives a probe's results their id, which comes from its label.

They differ in what an exception means:

- `named_probe`: it ends the check.
- `required_probe`: it fails this probe, and the check goes on.
- `refusable_probe`: it fails this probe unless it is a deliberate refusal.
- `optional_probe`: it is a refusal.

The results are passed as a generator, so that the implementation is called only inside these functions.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from spectrobench.errors import (
    BadReference,
    Malformed,
    ProgramCrashed,
    ProgramFailed,
    Refusal,
    declaration,
    describe,
    is_out_of_memory,
)
from spectrobench.results import Check
from spectrobench.results.check import probe_id_for
from spectrobench.worker.checks.blame import is_deliberate, is_our_fault, stops_the_case
from spectrobench.worker.checks.failure_data import raised
from spectrobench.worker.subjects.subject import Subject

Findings = Iterator[Check]  # what a check or one of its probes yields

NOT_A_REFUSAL = "that is no deliberate refusal, since no `raise` or `assert` of the implementation made it"
_RAISED_IN = "spectrobench_probe"  # the attribute of an exception that holds the label of the probe that it ended


def named(label: str, result: Check) -> Check:
    """Give a result the id for this label, unless it has one already."""
    return result if result.probe_id else replace(result, probe_id=probe_id_for(label))


def named_probe(label: str, findings: Iterable[Check]) -> Findings:
    """Give each result the id for this label. An exception ends the check, and is reported under the same id."""
    try:
        for result in findings:
            yield named(label, result)
    except Exception as error:
        vars(error).setdefault(_RAISED_IN, label)
        raise


def label_of_probe_that_raised(error: Exception) -> str | None:
    return vars(error).get(_RAISED_IN)


def required_probe(label: str, findings: Iterable[Check], feature: str = "") -> Findings:
    """Fail the probe on any exception. `feature` is what to declare unsupported if it cannot run by design."""
    try:
        yield from named_probe(label, findings)
    except BadReference as error:
        yield named(label, Check.not_run(f"on {label}", str(error)))
    except Malformed as error:
        yield replace(_malformed(label, error), detail=declaration(feature), missing_feature=feature)
    except Exception as error:
        if stops_the_case(error):
            raise
        yield named(label, replace(raised(error, f", on {label}", declaration(feature)), missing_feature=feature))


def refusable_probe(label: str, findings: Iterable[Check], subject: Subject, feature: str) -> Findings:
    """Accept a deliberate refusal. Any other exception fails the probe, unless the subject lacks `feature`."""
    try:
        yield from named_probe(label, findings)
    except BadReference as error:
        yield named(label, Check.not_run(f"on {label}", str(error)))
    except Malformed as error:
        yield _malformed(label, error)
    except Exception as error:
        if stops_the_case(error):
            raise
        if isinstance(error, ProgramCrashed):
            yield named(label, raised(error, f", on {label}"))
        elif subject.lacks(feature):
            yield replace(refused(label, error), refused=())  # the suite has said so
        elif isinstance(error, ProgramFailed) or is_deliberate(error, subject.case.implementation.source):
            yield refused(label, error)
        else:
            yield named(label, not_a_refusal(error, f", on {label}", feature))


def optional_probe(label: str, findings: Iterable[Check]) -> Findings:
    """Accept an exception as a refusal. Such a probe asks only that no wrong result comes silently."""
    try:
        yield from named_probe(label, findings)
    except Malformed as error:
        yield _malformed(label, error)
    except Exception as error:
        if is_our_fault(error):
            raise
        if isinstance(error, Refusal) or is_out_of_memory(error):  # not the implementation's choice
            yield named(label, Check.not_run(f"on {label}", describe(error)))
        elif isinstance(error, NameError | ProgramCrashed):  # no input is an excuse for these
            yield named(label, raised(error, f", on {label}"))
        else:
            yield refused(label, error)


def refused(label: str, error: Exception) -> Check:
    result = Check("unsupported", probe=f"it refuses {label}", detail=describe(error), refused=(label,), kind="refusal")
    return named(label, result)


def not_a_refusal(error: Exception, where: str, feature: str) -> Check:
    return replace(raised(error, where, NOT_A_REFUSAL), advice=declaration(feature))


def _malformed(label: str, error: Malformed) -> Check:
    return named(label, Check("fail", probe=f"{error}, on {label}", kind="malformed"))
