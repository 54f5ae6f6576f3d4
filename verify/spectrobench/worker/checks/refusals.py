"""What an exception in one probe means. It does not stop the next probe."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from spectrobench.errors import BadReference, Malformed, Refusal, declaration, describe, is_out_of_memory
from spectrobench.results import Check
from spectrobench.suite.case import Case
from spectrobench.worker.checks.blame import is_deliberate, is_our_fault, stops_the_case
from spectrobench.worker.checks.failure_data import raised

NOT_A_REFUSAL = "this is a bug, since no `raise` or `assert` of the implementation made it"


def required_probe(label: str, answers: Iterable[Check], feature: str = "") -> Iterator[Check]:
    """Any exception fails the probe. `feature` is what to declare unsupported if it cannot run by design."""
    try:
        yield from answers
    except BadReference as error:
        yield Check("unsupported", probe=f"on {label}", detail=str(error))
    except Malformed as error:
        yield Check(
            "fail", probe=f"{error}, on {label}", detail=declaration(feature), missing_feature=feature, kind="malformed"
        )
    except Exception as error:
        if stops_the_case(error):
            raise
        yield replace(raised(error, f", on {label}", declaration(feature)), missing_feature=feature)


def refusable_probe(label: str, answers: Iterable[Check], case: Case, feature: str) -> Iterator[Check]:
    """The implementation may refuse the probe deliberately. Any other exception fails it, unless the suite declares
    `feature` unsupported."""
    try:
        yield from answers
    except BadReference as error:
        yield Check("unsupported", probe=f"on {label}", detail=str(error))
    except Malformed as error:
        yield Check("fail", probe=f"{error}, on {label}", kind="malformed")
    except Exception as error:
        if stops_the_case(error):
            raise
        if not case.supports(feature):
            yield Check("unsupported", probe=f"it refuses {label}", detail=describe(error))
        elif is_deliberate(error, case.implementation.factory):
            yield refused(label, error)
        else:
            yield not_a_refusal(error, f", on {label}", feature)


def optional_probe(label: str, answers: Iterable[Check]) -> Iterator[Check]:
    """The probe asks only that no wrong result comes silently, so an exception is a refusal."""
    try:
        yield from answers
    except Malformed as error:
        yield Check("fail", probe=f"{error}, on {label}", kind="malformed")
    except Exception as error:
        if is_our_fault(error):
            raise
        if isinstance(error, Refusal) or is_out_of_memory(error):  # not the implementation's choice
            yield Check("unsupported", probe=f"on {label}", detail=describe(error))
        elif isinstance(error, NameError):  # no input can be the reason for one
            yield raised(error, f", on {label}")
        else:
            yield refused(label, error)


def refused(label: str, error: Exception) -> Check:
    return Check("unsupported", probe=f"it refuses {label}", detail=describe(error), refused=(label,), kind="refusal")


def not_a_refusal(error: Exception, where: str, feature: str) -> Check:
    return raised(error, where, f"{NOT_A_REFUSAL}; {declaration(feature)}")
