"""The text of a `command`: its words, its placeholders and its parameters."""

from spectrobench.suite.case import Case


def check(case: Case) -> None:
    """Raise `BadValue`, with a location relative to the benchmark, if the case's command cannot be run."""
