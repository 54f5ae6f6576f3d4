"""Caught faults and false alarms, beside gradcheck, its fast mode and assert_close."""

import contextlib
import importlib
import itertools
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

from perf.common import show
from spectrobench.report import failures
from spectrobench.results import Sources
from spectrobench.suite.case import Case, Implementation, Suite
from spectrobench.suite.checks import Tier, in_tier
from spectrobench.system.host import cores
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier
from spectrobench.worker.subjects.workload import Workload, workload_for

TESTS = str(Path(__file__).parents[1] / "tests")
FAILED_BY_TORCH = (
    "subnormals",
    "second_order_at_silence",
)  # so no algorithm that uses its complex `abs` is correct there


def gradcheck(case: Case, fast: bool) -> None:
    """The usual recipe: gradcheck and gradgradcheck on one clip of a few hundred float64 samples."""
    small = replace(case.in_float64, batch=1, samples=max(300, case.transform.n_fft // 2 + 44))
    workload = Workload(small)
    x = workload.tensor(workload.sample(0)).requires_grad_()
    torch.autograd.gradcheck(workload.function, (x,), fast_mode=fast)
    torch.autograd.gradgradcheck(workload.function, (x,), fast_mode=fast)


def assert_close(case: Case) -> None:
    """Value and gradient at the timed shape, against torchaudio in float64, with default tolerances."""
    reference = replace(case, dtype="float64", implementation=Implementation("torchaudio", "algorithms:stock"))
    x = workload_for(case).sample(0)
    g, results = case.transform.upstream_gradient(case.signals, x.shape), []
    for each in (case, reference):
        workload = workload_for(each)
        leaf = workload.tensor(x.astype(each.dtype))
        y = workload.record(leaf)
        results.append((y, workload.backward(leaf, y, workload.tensor(g).to(y.dtype))))
    for found, expected in zip(*results):
        torch.testing.assert_close(found, expected.to(found.dtype))


def objections(check: Callable[[Case], None]) -> Callable[[list[Suite]], int]:
    def ask(suite: Suite) -> bool:
        if "crash" in suite.cases[0].implementation.source:  # it would end this process; none of them reach it
            return False
        try:
            check(suite.cases[0])
        except Exception:
            return True
        return False

    return lambda suites: sum(map(ask, suites))


def main() -> None:
    sys.path.insert(0, TESTS)
    warnings.simplefilter("ignore")
    algorithms, faults, helpers = map(importlib.import_module, ("algorithms", "faults", "helpers"))
    planted = [helpers.make_suite(fault.factory, **fault.arguments) for fault in faults.CATALOGUE.values()]
    kinds = [[suite for suite in planted if bool(suite.cases[0].extra_checks) == opt_in] for opt_in in (False, True)]
    right = [
        helpers.make_suite(f"algorithms:{name}", **setting, input={"seed": seed})
        for seed, (name, setting) in enumerate(itertools.product(algorithms.ALGORITHMS, algorithms.SETTINGS))
    ]
    stream_faults, streams = map(importlib.import_module, ("stream_faults", "streams"))
    wrong_streams = [suite() for suite in stream_faults.SUITES.values()]
    right_streams = [streams.seeded_suite(name, seed) for name in streams.OF_BOUNDED_MEMORY for seed in range(20)]
    few = right[:: len(algorithms.SETTINGS)]  # for what is slow: each algorithm once
    rows: list[list[object]] = []
    with contextlib.closing(Interpreter()) as python, ThreadPoolExecutor(cores()) as pool:

        def ours(extra_checks: Callable[[Case], tuple[str, ...]]) -> Callable[[list[Suite]], int]:
            def objects(suite: Suite) -> bool:
                case = replace(suite.cases[0], extra_checks=extra_checks(suite.cases[0]))
                (result,) = Verifier(python, Sources(TESTS, (TESTS,)), suite).verify([case], None)
                if result.verdict.wrong and suite in right + right_streams:
                    print(failures.failure(result.verdict), file=sys.stderr)
                return result.verdict.wrong

            return lambda suites: sum(pool.map(objects, suites))

        opt_in = tuple(question.name for question in in_tier(Tier.OPT_IN) if question.name not in FAILED_BY_TORCH)
        tools: dict[str, tuple[Callable[[list[Suite]], int], Sequence[list[Suite] | None], list[Suite]]] = {
            "spectrobench's default checks": (ours(lambda case: ()), kinds, right),
            "with opt-in checks": (ours(lambda case: case.extra_checks or opt_in), [None, kinds[1]], few),
            "default checks, on streams": (ours(lambda case: ()), [wrong_streams, None], right_streams),
            "gradcheck and gradgradcheck": (objections(lambda case: gradcheck(case, False)), kinds, few),
            "the same in fast mode": (objections(lambda case: gradcheck(case, True)), kinds, right),
            "assert_close": (objections(assert_close), kinds, right),
        }
        for name, (count, wrong, correct) in tools.items():
            rows.append([name, *(f"{count(some)} of {len(some)}" if some else "" for some in (*wrong, correct))])
            print(*rows[-1], sep="; ", file=sys.stderr, flush=True)
    show(["Tool", "Faults for default checks", "Faults for opt-in checks", "False alarms"], rows)


if __name__ == "__main__":
    main()
