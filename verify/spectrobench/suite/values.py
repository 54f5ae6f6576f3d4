"""Values that stand for others (`$name` for a parameter, a duration for samples), and the error for a bad value."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

Location = tuple[str | int, ...]  # the keys and list indices that lead to a value in a suite
VARIABLE = r"\$[A-Za-z_]\w*"
DURATION = r"(-?(?:\d{1,9}\.?\d{0,9}|\.\d{1,9})) ?(ms|s)"


class BadValue(Exception):
    def __init__(self, location: Location, problem: str) -> None:
        super().__init__(problem)
        self.location = location


def raise_first(problems: Iterable[tuple[str, str]], location: Location) -> None:
    """Raise the first of these problems, if there is one. Each names a key of the mapping at `location`."""
    for key, problem in problems:
        raise BadValue((*location, key), problem)


@dataclass(frozen=True)
class Duration:
    seconds: Fraction

    @classmethod
    def read(cls, value: object) -> "Duration | None":
        """Read text such as `25ms`. Return None for anything else."""
        match = re.fullmatch(DURATION, value.lower()) if isinstance(value, str) else None
        if not match:
            return None
        number, unit = match.groups()
        return cls(Fraction(number) / (1000 if unit == "ms" else 1))

    def __repr__(self) -> str:
        return f"{float(1000 * self.seconds):.15g}ms"


def resolved(value: Any, rate: int, variables: dict[str, Any] | None = None, location: Location = ()) -> Any:
    """Replace durations and, if `variables` are given, each `$name`, at any depth of lists and mappings.

    A duration is rounded down to whole samples, as in Kaldi and NeMo.
    """
    if isinstance(value, dict):
        return {key: resolved(each, rate, variables, (*location, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [resolved(each, rate, variables, (*location, index)) for index, each in enumerate(value)]
    if isinstance(value, Duration):
        samples = int(value.seconds * rate)
        if not samples:
            raise BadValue(location, f"{value} is less than one sample at {rate} Hz. Raise it.")
        return samples
    if variables is None or not (isinstance(value, str) and re.fullmatch(VARIABLE, value)):
        return value
    known = {"sample_rate": rate} | variables
    if value[1:] not in known:
        names = ", ".join(name for name in known if not name.startswith("_"))
        raise BadValue(location, f"{value} is not in params. Add it there, or use one of: {names}.")
    return known[value[1:]]
