"""Choosing the suite and the cases that a command is about, and `spectrobench list`, which prints them."""

from argparse import Namespace
from dataclasses import replace
from typing import NamedTuple

from spectrobench.errors import Exit, NotMeasured
from spectrobench.project.workspace import Workspace, suite_name
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.load import load, warnings
from spectrobench.suite.select import select
from spectrobench.system import console


class Choice(NamedTuple):
    """A whole suite, and those of its cases that `--case` and `--shard` select."""

    suite: Suite
    cases: list[Case]


def choose(options: Namespace) -> Choice:
    suite = load(options.suite or suite_name(Workspace.here().config))
    cases = select(suite.cases, options.case, options.shard)
    for pattern in options.case:
        if not select(suite.cases, [pattern]):
            console.warn(f"--case {pattern} matches nothing; see `spectrobench list`.")
    for warning in warnings(suite, cases):
        console.warn(warning)
    return Choice(replace(suite, patterns=tuple(options.case), shard=options.shard), cases)


def list_cases(options: Namespace, choice: Choice) -> Exit:
    if not choice.cases:
        raise NotMeasured("no case was selected")
    print(*(case.id for case in choice.cases), sep="\n")
    return Exit.PASSED
