"""`spectrobench schema`."""

from argparse import Namespace

from spectrobench.errors import Exit
from spectrobench.suite.json_schema import json_schema


def main(options: Namespace) -> Exit:
    print(json_schema(), end="")
    return Exit.PASSED
