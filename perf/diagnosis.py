"""Measure how often a changed convention is named and a chain is identified, and how long that takes."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from perf.common import show, timed
from spectrobench.results import Sources
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from tests import helpers, other_conventions, random_front_ends, typical_faults  # noqa: E402

SEEDS = range(1000, 1050)

Planted = tuple[object, object]  # a suite's transform, and the entry of an implementation with other conventions


def changed_chain(seed: int) -> Planted:
    chain, _, _ = random_front_ends.changed(seed)
    return chain, {"factory": "random_front_ends:build_changed", "keywords": {"seed": seed}}


def changed_loss_or_inverse(seed: int) -> Planted:
    name, _, entry = other_conventions.changed(seed)
    return name, entry


def cause_and_seconds(python: Interpreter, transform: object, entry: object) -> tuple[str, float]:
    """Diagnose a case of the default size. Return the cause, and the time that it adds to verifying."""
    benchmark = {"transform": transform, "implementations": {"changed": entry}}
    suite = build(Document("diagnosis", {"benchmarks": {"changed": benchmark}}), None, TESTS)
    (case,) = suite.cases
    verifier = Verifier(python, Sources(str(TESTS), (str(TESTS),)), suite)
    verdict = verifier.checked(case).verdict
    start = time.perf_counter()
    verdict = verifier.causes.added_to(case, verdict, lambda: verifier.worker(case))
    seconds = time.perf_counter() - start
    return next((check.cause for check in verdict.checks if check.cause), ""), seconds


def diagnosis_row(title: str, plant: Callable[[int], Planted], misnamed: Callable[[int, str], bool]) -> list[object]:
    """Count the seeds whose cause is named rightly and wrongly. Those that are not right go to standard error."""
    right = wrong = 0
    longest = 0.0
    with contextlib.closing(Interpreter()) as python:
        for seed in SEEDS:
            cause, seconds = cause_and_seconds(python, *plant(seed))
            longest = max(longest, seconds)
            if cause and not misnamed(seed, cause):
                right += 1
                continue
            if cause:
                wrong += 1
            print(seed, plant(seed), cause, file=sys.stderr)
    return [title, f"{right} of {len(SEEDS)}", wrong, f"{longest:.1f} s"]


def typical_faults_row() -> list[object]:
    right = 0
    with contextlib.closing(Interpreter()) as python:
        for fault in typical_faults.FAULTS.values():
            (verdict,) = helpers.verify_on(python, suite=helpers.make_suite(**fault.suite))
            right += any(all(words in check.cause for words in fault.says) for check in verdict.checks)
    return ["faults of the kinds in public bug reports", f"{right} of {len(typical_faults.FAULTS)}", "-", "-"]


def identify_row(title: str, commands: list[list[str]]) -> list[object]:
    """Run `identify` with each list of arguments, and count the fits."""
    fits = 0
    longest = 0.0
    for arguments in commands:
        done, seconds = timed(TESTS, "spectrobench", "identify", *arguments)
        print(*arguments, f"exit {done.returncode}, {seconds:.0f} s", file=sys.stderr, flush=True)
        fits += done.returncode == 0
        longest = max(longest, seconds)
    return [title, f"{fits} of {len(commands)}", "-", f"{longest:.0f} s"]


def random_chain_arguments(seed: int) -> list[str]:
    rate, _ = random_front_ends.chain(seed)
    return ["random_front_ends:build", "--keyword", f"seed={seed}", "--sample-rate", str(rate)]


def main() -> None:
    rows: dict[str, Callable[[], list[object]]] = {
        "typical": typical_faults_row,
        "conventions": partial(diagnosis_row, "changed conventions named", changed_chain, random_front_ends.misnamed),
        "losses": partial(diagnosis_row, "of losses and inverses", changed_loss_or_inverse, other_conventions.misnamed),
        "chains": partial(identify_row, "random chains identified", list(map(random_chain_arguments, SEEDS))),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=rows)
    show(["", "Right", "Wrong", "Longest"], [rows[name]() for name in parser.parse_args().only or rows])


if __name__ == "__main__":
    main()
