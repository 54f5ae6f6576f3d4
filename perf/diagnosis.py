"""How often a changed convention is named and a chain recovered, and what that takes."""

import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

from perf.common import show, timed
from spectrobench.results import Sources
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from tests import front_ends, other_conventions, random_front_ends  # noqa: E402

SEEDS = range(1000, 1050)
RATES = {"vocoder_mel": 22050}


def changed_chain(seed: int) -> tuple[object, object]:
    return random_front_ends.changed(seed)[0], {
        "factory": "random_front_ends:build_changed",
        "keywords": {"seed": seed},
    }


def changed_loss_or_inverse(seed: int) -> tuple[object, object]:
    name, _, entry = other_conventions.changed(seed)
    return name, entry


def diagnosed(python: Interpreter, transform: object, entry: object) -> tuple[str, float]:
    """The cause, and the seconds that it adds to verifying a case of the default size."""
    benchmark = {"transform": transform, "implementations": {"changed": entry}}
    suite = build(Document("diagnosis", {"benchmarks": {"changed": benchmark}}), None, TESTS)
    verifier = Verifier(python, Sources(str(TESTS), (str(TESTS),)), suite)
    verdict, start = verifier.checked(suite.cases[0]).verdict, time.perf_counter()
    verdict = verifier.causes.added_to(suite.cases[0], verdict, lambda: verifier.worker(suite.cases[0]))
    return next((check.cause for check in verdict.checks if check.cause), ""), time.perf_counter() - start


def identified(title: str, commands: list[list[str]]) -> list[object]:
    runs = [timed(TESTS, "spectrobench", "identify", *command) for command in commands]
    for command, (done, seconds) in zip(commands, runs):
        print(*command, f"exit {done.returncode}, {seconds:.0f} s", file=sys.stderr, flush=True)
    fits = sum(done.returncode == 0 for done, _ in runs)
    return [title, f"{fits} of {len(runs)}", "-", f"{max(seconds for _, seconds in runs):.0f} s"]


def named(
    title: str, changed: Callable[[int], tuple[object, object]], misnamed: Callable[[int, str], object]
) -> list[object]:
    with contextlib.closing(Interpreter()) as python:
        found = {seed: diagnosed(python, *changed(seed)) for seed in SEEDS}
    causes = {seed: cause for seed, (cause, _) in found.items() if cause}
    wrong = [seed for seed, cause in causes.items() if misnamed(seed, cause)]
    for seed in (seed for seed in SEEDS if seed in wrong or seed not in causes):
        print(seed, changed(seed), causes.get(seed), file=sys.stderr)
    longest = max(seconds for _, seconds in found.values())
    return [title, f"{len(causes) - len(wrong)} of {len(SEEDS)}", len(wrong), f"{longest:.1f} s"]


def main() -> None:
    rows = [
        named("changed conventions named", changed_chain, random_front_ends.misnamed),
        named("the same, of losses and inverses", changed_loss_or_inverse, other_conventions.misnamed),
    ]
    libraries = [
        [
            *(["--function", entry["function"]] if "function" in entry else [entry["factory"]]),
            "--sample-rate",
            str(RATES.get(name, 16000)),
        ]
        for name, (entry, _) in front_ends.OTHERS.items()
    ]
    rows.append(identified("named front ends identified", libraries))
    chains = [
        ["random_front_ends:build", "--keyword", f"seed={seed}", "--sample-rate", str(random_front_ends.chain(seed)[0])]
        for seed in SEEDS
    ]
    show(["", "Right", "Wrong", "Longest"], [*rows, identified("random chains identified", chains)])


if __name__ == "__main__":
    main()
