"""`spectrobench identify`: print a suite that describes a front end, and verify it before calling it a fit."""

import contextlib
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spectrobench.cli.templates import filled
from spectrobench.errors import Exit, NotMeasured, SpectrobenchError
from spectrobench.project.project import Project
from spectrobench.report import failures
from spectrobench.results import Check, Imported, Sources, Verdict
from spectrobench.results.messages import Identify, Identity
from spectrobench.suite import document
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.checks import CHECKS
from spectrobench.suite.load import build
from spectrobench.system import console
from spectrobench.verification.causes import broken_torchaudio
from spectrobench.verification.client import WorkerError
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.one_case import SKIPPED_FOR
from spectrobench.verification.verifier import Verifier

TIMEOUT = 600  # seconds, for finding the chain
BATCH = 4
LEAST_SAMPLES = 32_000
BENCHMARK = "identified"


@dataclass(frozen=True)
class Draft:
    """The suite that is to be printed, with one benchmark and one implementation."""

    name: str  # of the implementation
    keys: dict[str, Any]  # of the implementation
    signal: dict[str, Any]  # the benchmark's `input`
    chain: Sequence[str] = ("stft: {n_fft: 16}",)  # this stands in until the real one is found

    def text(self, **findings: object) -> str:
        return filled("identified", benchmark=BENCHMARK, **vars(self), **findings)

    @property
    def suite(self) -> Suite:
        """The suite is read from the text, so that what is verified is what is printed."""
        data = document.parse("identify", self.text().encode()).data
        return build(document.Document("identify", data), None, Path.cwd())


def main(options: Namespace) -> int:
    draft = _from_options(options)
    project = Project(draft.suite)
    with contextlib.closing(Interpreter()) as python, project.code(python) as sources:
        draft = _with_its_chain(draft, python, sources)
        draft, verdict = _verified(draft, python, sources)
    if verdict.was_prevented:
        raise NotMeasured(verdict.reason)
    faults = [check for check in verdict.checks if check.status == "fail"]
    if verdict.failure.stopped_in or any(map(_shows_a_wrong_chain, faults)):
        _heading, *leftover = failures.failure(verdict).split("\n")
        print(draft.text(leftover=leftover), end="")
        console.tell("No chain fits. The suite holds the nearest, and says what is left over.")
        return Exit.WRONG
    print(draft.text(known_issues=[_known_issue(draft.name, check) for check in faults]), end="")
    if faults:
        console.tell(f"{failures.failure(verdict)}\nThe chain fits, but the code has faults: see `known_issues`.")
    return Exit.PASSED


def _from_options(options: Namespace) -> Draft:
    name, keys = _source(options)
    if options.keyword:
        keys["keywords"] = dict(options.keyword)
    if options.call_keyword:
        keys["call_keywords"] = dict(options.call_keyword)
    if options.select:
        keys["select"] = options.select
    signal = {"batch": BATCH, "samples": max(LEAST_SAMPLES, options.sample_rate), "sample_rate": options.sample_rate}
    return Draft(name[:80] or "mine", keys, signal)


def _source(options: Namespace) -> tuple[str, dict[str, Any]]:
    """Return a name for the implementation, and the key that says what to run."""
    is_a_model = not options.program and options.factory.lower().endswith(".onnx")
    if options.function and (options.program or is_a_model):
        raise SpectrobenchError("--function is for Python code. Remove it.")
    if options.program:
        return "program", {"command": options.program}
    if is_a_model:
        return re.sub(r"\W+", "_", Path(options.factory).stem), {"onnx": options.factory}
    return re.split("[:.]", options.factory)[0], {"function" if options.function else "factory": options.factory}


def _with_its_chain(draft: Draft, python: Interpreter, sources: Sources) -> Draft:
    """Add the chain that the code computes, and the keys that it needs in order to be called."""
    (case,) = draft.suite.cases
    identity = _identity(case, python, sources)
    found = identity.case.implementation
    given = vars(case.implementation.convention)
    keys = {key: value for key, value in vars(found.convention).items() if value != given[key]}
    if found.peak_over:
        keys["peak_over"] = found.peak_over
    if found.unsupported:
        keys["unsupported"] = found.unsupported
    signal = draft.signal | {"batch": identity.case.batch, "samples": identity.case.samples}  # a model may fix them
    if identity.case.ragged:
        signal["lengths"] = "ragged"
    return replace(draft, keys=draft.keys | keys, signal=signal, chain=identity.chain)


def _identity(case: Case, python: Interpreter, sources: Sources) -> Identity:
    loaded: list[Imported] = []
    try:
        with python.first.worker(sources, TIMEOUT, case) as worker:
            worker.on_import = loaded.append
            return worker.call(Identify(case))
    except WorkerError as error:
        if reason := broken_torchaudio(loaded, python, sources):
            raise NotMeasured(reason) from None
        if type(error.refusal) in SKIPPED_FOR:
            raise NotMeasured(error.refusal) from None
        for frame in error.frames:
            console.tell(f"  {frame}")
        why = error.refusal or error
        raise SpectrobenchError(f"cannot identify {case.implementation.source}: {why}") from None


def _verified(draft: Draft, python: Interpreter, sources: Sources) -> tuple[Draft, Verdict]:
    """Verify the draft, and do so again for as long as that shows more features to declare unsupported."""
    while True:
        suite = draft.suite
        (verified,) = Verifier(python, sources, suite).verify(suite.cases, title=None)
        declared = set(draft.keys.get("unsupported", ()))
        missing = _missing_features(verified.verdict)
        if missing <= declared:
            return draft, verified.verdict
        draft = replace(draft, keys=draft.keys | {"unsupported": sorted(declared | missing)})


def _missing_features(verdict: Verdict) -> set[str]:
    """Collect the features that the code refused, and those whose absence a wrong result shows."""
    features = set()
    for check in verdict.checks:
        if check.status == "fail":
            features.add(CHECKS[check.name].silently_lacked)
        features |= {each.missing_feature for each in (check, *check.probes) if each.status == "fail"}
    return features - {""}


def _known_issue(implementation: str, check: Check) -> dict[str, object]:
    """Write an entry that waives the check's failing probes, and no other implementation or fault."""
    probes = sorted(each.probe for each in check.failures)
    return {
        "case": f"{BENCHMARK}/{implementation}",
        "check": check.name,
        "probe": probes if len(probes) > 1 else probes[0],
        "reason": check.cause or check.probe,
    }


def _shows_a_wrong_chain(check: Check) -> bool:
    """Tell a wrong chain from a fault that the code would have under any, such as a NaN gradient or a stale cache."""
    definition = CHECKS[check.name]
    values_differ = any(each.quantity == "value" for each in check.failures)
    return definition.is_about_the_timed_call or (definition.fails_under_another_chain and values_differ)
