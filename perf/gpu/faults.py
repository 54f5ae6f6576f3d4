"""The planted faults and the correct algorithms, on CUDA. Writes a table to the file that is named."""

import contextlib
import importlib
import itertools
import sys
from pathlib import Path

from perf.gpu.summary import table
from spectrobench.report import failures
from spectrobench.results import Sources
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier

TESTS = str(Path(__file__).parents[2] / "tests")


def main() -> int:
    sys.path.insert(0, TESTS)
    algorithms, faults = map(importlib.import_module, ("algorithms", "faults"))
    planted = {name: entry for name, entry in faults.CATALOGUE.items() if name not in faults.NEED_BITWISE}
    benchmarks = {
        name: {"implementations": {"fault": entry.factory}, **entry.arguments} for name, entry in planted.items()
    }
    for name, setting in zip(algorithms.ALGORITHMS, itertools.cycle(algorithms.SETTINGS)):
        benchmarks[name] = {"implementations": {"correct": f"algorithms:{name}"}, **setting}
    content = {"benchmarks": benchmarks, "devices": "cuda", "input": {"batch": 4, "samples": 4000}}
    suite = build(Document("faults", content), None, Path.cwd())
    with contextlib.closing(Interpreter()) as python:
        verdicts = [each.verdict for each in Verifier(python, Sources(TESTS, (TESTS,)), suite).verify(suite.cases)]
    missed, accused = [], []
    for verdict in verdicts:
        objecting = {check.name for check in verdict.checks if check.status == "fail"} | {verdict.failure.stopped_in}
        if verdict.case.benchmark in planted and planted[verdict.case.benchmark].check not in objecting:
            missed.append(verdict)
        elif verdict.case.benchmark not in planted and verdict.status != "pass":
            accused.append(verdict)
    print(*map(failures.failure, missed + accused), sep="\n")
    row = [f"{len(planted) - len(missed)} of {len(planted)}", f"{len(accused)} of {len(verdicts) - len(planted)}"]
    Path(sys.argv[1]).write_text(table(["Faults caught by their own check", "False alarms"], [row]))
    return 1 if missed or accused else 0


if __name__ == "__main__":
    sys.exit(main())
