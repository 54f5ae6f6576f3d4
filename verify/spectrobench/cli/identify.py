"""`spectrobench identify`: a suite that describes a front end, verified before it is called a fit."""

import contextlib
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spectrobench.cli.templates import filled
from spectrobench.errors import Exit, FactoryNotFound, NotMeasured, SpectrobenchError, Unsupported
from spectrobench.project.project import Project
from spectrobench.report import failures
from spectrobench.results import Check, Imported, Sources, Verdict
from spectrobench.results.messages import Identify
from spectrobench.suite import document
from spectrobench.suite.case import Convention, Suite
from spectrobench.suite.checks import ABOUT_THE_TIMED_CALL, CHECKS
from spectrobench.suite.load import build
from spectrobench.system import console
from spectrobench.verification.causes import broken_torchaudio
from spectrobench.verification.client import WorkerError
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier

TIMEOUT = 180  # seconds for all probes
BATCH, LEAST_SAMPLES = 4, 32_000
BENCHMARK = "identified"


@dataclass(frozen=True)
class Description:
    name: str
    keys: dict[str, Any]  # of the implementation
    signal: dict[str, Any]
    chain: Sequence[str] = ("affine",)

    def text(self, **findings: object) -> str:
        return filled("identified", benchmark=BENCHMARK, **vars(self), **findings)

    @property
    def suite(self) -> Suite:
        """Read from its own text, so that what is verified is what is printed."""
        data = document.parse("identify", self.text().encode()).data
        return build(document.Document("identify", data), None, Path.cwd())


def main(options: Namespace) -> int:
    keys = {"function" if options.function else "factory": options.factory}
    keys |= {
        key: value for key, value in {"keywords": dict(options.keyword), "select": options.select}.items() if value
    }
    signal = {"batch": BATCH, "samples": max(LEAST_SAMPLES, options.sample_rate), "sample_rate": options.sample_rate}
    given = Description(re.split("[:.]", options.factory)[0][:80] or "mine", keys, signal)
    project = Project(given.suite)
    with contextlib.closing(Interpreter()) as python, project.code(python) as sources:
        found, verdict = _verified(_probed(given, python, sources), python, sources)
    if verdict.was_prevented:
        raise NotMeasured(verdict.reason)
    faults = [check for check in verdict.checks if check.status == "fail"]
    if verdict.failure.stopped_in or any(map(_is_a_misfit, faults)):
        print(found.text(leftover=failures.failure(verdict).split("\n")[1:]), end="")
        console.tell("No chain fits. The suite holds the nearest, and says what is left over.")
        return Exit.WRONG
    print(found.text(known_issues=[_known_issue(found.name, check) for check in faults]), end="")
    if faults:
        console.tell(f"{failures.failure(verdict)}\nThe chain fits, but the code has faults: see `known_issues`.")
    return Exit.PASSED


def _probed(given: Description, python: Interpreter, sources: Sources) -> Description:
    (case,) = given.suite.cases
    loaded: list[Imported] = []
    try:
        with python.first.worker(sources, TIMEOUT, case) as worker:
            worker.on_import = loaded.append
            identity = worker.call(Identify(case))
    except WorkerError as error:
        if reason := broken_torchaudio(loaded, python, sources):
            raise NotMeasured(reason) from None
        why = str(error.refusal if isinstance(error.refusal, FactoryNotFound | Unsupported) else error)
        if "factory" in given.keys and re.match("TypeError.* missing ", why):
            why += ". Give its arguments with --keyword, or add --function if it takes the audio itself"
        for frame in error.frames:
            console.tell(f"  {frame}")
        raise SpectrobenchError(f"cannot identify {case.implementation.factory}: {why}") from None
    implementation, usual = identity.case.implementation, replace(Convention(), is_function="function" in given.keys)
    keys = {key: value for key, value in vars(implementation.convention).items() if value != getattr(usual, key)}
    keys |= {"peak_over": implementation.peak_over} if implementation.peak_over else {}
    keys |= {"unsupported": implementation.unsupported} if implementation.unsupported and "arrays" not in keys else {}
    signal = given.signal | ({"lengths": "ragged"} if identity.case.ragged else {})
    return replace(given, keys=given.keys | keys, signal=signal, chain=identity.chain)


def _verified(found: Description, python: Interpreter, sources: Sources) -> tuple[Description, Verdict]:
    """With all that it refuses declared."""
    suite, declared = found.suite, {*found.keys.get("unsupported", ())}
    verdict = Verifier(python, sources, suite).verify(suite.cases, title=None)[0].verdict
    if not (refused := _refused(verdict) - declared):
        return found, verdict
    return _verified(replace(found, keys=found.keys | {"unsupported": sorted(declared | refused)}), python, sources)


def _refused(verdict: Verdict) -> set[str]:
    """What the failures advise to declare. Code for batches alone may also misread another rank in silence."""
    failed = [each for check in verdict.checks for each in (check, *check.probes) if each.status == "fail"]
    features = {check.missing_feature for check in failed if check.missing_feature}
    return features | ({"ranks"} & {check.name for check in failed})


def _known_issue(implementation: str, check: Check) -> dict[str, object]:
    """As narrow as it can be, so that it waives no other implementation and no other fault."""
    probes = sorted(each.probe for each in check.failures)
    return {
        "case": f"{BENCHMARK}/{implementation}",
        "check": check.name,
        "probe": probes if len(probes) > 1 else probes[0],
        "reason": check.cause or check.probe,
    }


def _is_a_misfit(check: Check) -> bool:
    """As opposed to a fault that it would have under any chain, such as a NaN gradient or a stale cache."""
    values_differ = any(each.probe.startswith(("value", "non-finite value")) for each in check.failures)
    return check.name in ABOUT_THE_TIMED_CALL or (CHECKS[check.name].is_about_the_chain and values_differ)
