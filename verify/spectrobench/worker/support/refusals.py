"""What an exception in one probe means. None stops the next probe."""

from collections.abc import Iterable, Iterator

from spectrobench.errors import BadReference, Malformed, declaration, describe, stops_the_case
from spectrobench.results import Check
from spectrobench.worker.support.exhibit import raised


def demanded(label: str, answers: Iterable[Check], hint: str = "") -> Iterator[Check]:
    """The probe must run. `hint` is the feature to declare unsupported if it cannot."""
    try:
        yield from answers
    except BadReference as error:
        yield Check("unsupported", probe=f"on {label}", detail=str(error))
    except Malformed as error:
        yield Check("fail", probe=f"{error}, on {label}", detail=declaration(hint))
    except Exception as error:
        if stops_the_case(error):
            raise
        yield raised(error, f", on {label}", declaration(hint))


def offered(label: str, answers: Iterable[Check]) -> Iterator[Check]:
    """The implementation may refuse the probe, if it does so loudly."""
    try:
        yield from answers
    except Malformed as error:
        yield Check("fail", probe=f"{error}, on {label}")
    except Exception as error:
        yield Check("unsupported", probe=f"it refuses {label}", detail=describe(error))
