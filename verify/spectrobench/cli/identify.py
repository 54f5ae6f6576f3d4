"""`spectrobench identify`: print a suite that describes a front end, and verify it before calling it a fit."""

import contextlib
import itertools
import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spectrobench.cli.templates import filled
from spectrobench.errors import Exit, NotMeasured, SpectrobenchError
from spectrobench.project.project import Project
from spectrobench.report import failures
from spectrobench.results import Check, Imported, Sources, Verdict
from spectrobench.results.check import features_shown_missing
from spectrobench.results.messages import Calling, Identify, Identity, MeasuredStage, ProgressEvent, Started
from spectrobench.suite import document
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.checks import CHECKS
from spectrobench.suite.load import build
from spectrobench.system import console
from spectrobench.verification.causes import broken_torchaudio
from spectrobench.verification.client import WorkerError
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.judgement import judge
from spectrobench.verification.one_case import SKIPPED_FOR
from spectrobench.verification.verifier import Verifier

TIMEOUT = 600  # seconds, for finding the chain
MOST_CRASHES = 16  # of the code, each on one way of calling it or one clip of the search
BATCH = 4
LEAST_SAMPLES = 32_000
BENCHMARK = "identified"
TOO_COARSE = "perhaps no fault of the code: a measured file can be too coarse for quiet audio. Try the code's own table"


@dataclass(frozen=True)
class Draft:
    """The suite that is to be printed, with one benchmark and one implementation."""

    name: str  # of the implementation
    keys: dict[str, Any]  # of the implementation
    signal: dict[str, Any]  # the benchmark's `input`
    chain: Sequence[str] = ("stft: {n_fft: 16}",)  # this stands in until the real one is found
    remarks: Sequence[str] = ()
    has_measured_file: bool = False  # a bank or a window
    known_issues: Sequence[dict[str, object]] = ()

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
        identity = _identity(draft, python, sources)
        if not identity.chain:
            print(filled("not_identified", facts=identity.facts, remarks=identity.remarks), end="")
            console.tell("No chain comes near. The comments say what was measured. A reference of yours can verify it.")
            return Exit.WRONG
        draft, verdict = _settled(_with_its_chain(draft, identity), python, sources)

    if verdict.wrong:
        _heading, *leftover = failures.failure(verdict.with_failure(printed=())).split("\n")
        print(draft.text(leftover=leftover), end="")
        console.tell("No chain fits. The suite holds the nearest, and says what is left over. Correct it by hand.")
        return Exit.WRONG
    print(draft.text(), end="")
    if verdict.faulty:
        described = failures.failure(verdict.with_failure(printed=()))
        console.tell(f"{described}\nThe chain fits, but the code has faults: see `known_issues`.")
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


def _with_its_chain(draft: Draft, identity: Identity) -> Draft:
    """Add the chain and the keys that the code needs in order to be called, and save any measured stage."""
    (case,) = draft.suite.cases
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
    remarks = [*identity.remarks, *map(_save, identity.measured)]
    for remark in remarks:
        console.tell(remark)
    draft = replace(draft, has_measured_file=bool(identity.measured))
    return replace(draft, keys=draft.keys | keys, signal=signal, chain=identity.chain, remarks=remarks)


def _save(measured: MeasuredStage) -> str:
    """Write the values to their file, and return the sentences that tell of it."""
    try:
        with open(measured.file.name, "xb") as file:
            np.save(file, measured.file.values)
    except OSError as error:
        raise NotMeasured(
            f"cannot save the measured {measured.word} as {measured.file.name}: {error.strerror}"
        ) from None
    saved = f"No formula gives its {measured.word}, which was measured and saved as {measured.file.name}"
    return f"{saved}. {measured.difference}."


def _unused_name(stem: str) -> str:
    names = (f"{stem}_{number}.npy" if number > 1 else f"{stem}.npy" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _identity(draft: Draft, python: Interpreter, sources: Sources) -> Identity:
    """Ask a worker. If the code crashes on one clip, another worker goes on without that clip."""
    (case,) = draft.suite.cases
    stem = re.sub(r"\W", "_", draft.name)
    task = Identify(case, {word: _unused_name(f"{stem}_{word}") for word in ("bank", "window")})
    loaded: list[Imported] = []
    digests: list[str | None] = [None]
    told: set[str] = set()

    def on_progress(event: ProgressEvent) -> None:
        if isinstance(event, Calling):
            digests.append(event.digest)
        elif isinstance(event, Started) and event.step not in told:
            told.add(event.step)
            _tell_step(event.step)

    while True:
        try:
            with python.first.worker(sources, TIMEOUT, case) as worker:
                worker.on_import = loaded.append
                worker.on_progress = on_progress
                return worker.call(task)
        except WorkerError as error:
            crashing = task.crashing_clips | set(filter(None, digests[-1:]))
            if error.kind != "crash" or not len(task.crashing_clips) < len(crashing) <= MOST_CRASHES:
                raise _why_not_identified(case, error, broken_torchaudio(loaded, python, sources)) from None
            task = replace(task, crashing_clips=crashing)


def _why_not_identified(case: Case, error: WorkerError, broken_installation: str | None) -> SpectrobenchError:
    if broken_installation or type(error.refusal) in SKIPPED_FOR:
        return NotMeasured(broken_installation or error.refusal)
    for frame in error.frames:
        console.tell(f"  {frame}")
    return SpectrobenchError(f"cannot identify {case.implementation.source}: {error.refusal or error}")


def _tell_step(step: str) -> None:
    console.tell(f"identify: {step}")


def _settled(draft: Draft, python: Interpreter, sources: Sources) -> tuple[Draft, Verdict]:
    """Declare what the code lacks and waive its defects, until the suite passes or shows that the chain is wrong.

    The verdict is that of the very suite that is returned.
    """
    while True:
        verdict = _verdict(draft, python, sources)
        declared = set(draft.keys.get("unsupported", ()))
        missing = {feature for check in verdict.checks for feature in features_shown_missing(check)}
        if not missing <= declared:
            draft = replace(draft, keys=draft.keys | {"unsupported": sorted(declared | missing)}, known_issues=())
            continue
        if not verdict.wrong or _shows_a_wrong_chain(verdict):
            return draft, verdict
        if _has_only_a_wrong_gradient(verdict):  # then no other check has tried the chain yet
            forward_only = replace(draft, keys=draft.keys | {"unsupported": sorted(declared | {"backward"})})
            if _shows_a_wrong_chain(_verdict(forward_only, python, sources)):
                return draft, verdict

        issues = [issue for issue in _known_issues(draft, verdict) if issue not in draft.known_issues]
        if not issues:
            return draft, verdict
        draft = replace(draft, known_issues=(*draft.known_issues, *issues))
        if len(verdict.checks) > 1 and not verdict.failure.stopped_in:  # the entries change no check that would run
            (case,) = draft.suite.cases
            return draft, judge(case, verdict.checks)


def _verdict(draft: Draft, python: Interpreter, sources: Sources) -> Verdict:
    _tell_step("verifying the suite")
    suite = draft.suite
    (verified,) = Verifier(python, sources, suite).verify(suite.cases, title=None)
    if verified.verdict.was_prevented:
        raise NotMeasured(verified.verdict.reason)
    return verified.verdict


def _known_issues(draft: Draft, verdict: Verdict) -> Iterator[dict[str, object]]:
    """Write entries that waive the failing probes, and no other implementation or fault."""
    entry = {"case": f"{BENCHMARK}/{draft.name}"}
    for check in verdict.checks:
        if check.status == "fail":
            probes = sorted(each.probe for each in check.failures)
            probe = probes if len(probes) > 1 else probes[0]
            is_too_coarse = draft.has_measured_file and _is_about_quiet_audio(check)
            reason = TOO_COARSE if is_too_coarse else check.cause or check.summary
            yield entry | {"check": check.name, "probe": probe, "reason": reason}
    if verdict.status == "error" and (step := verdict.failure.stopped_in):
        crash = str(verdict.reason).removesuffix(f" (in {step})")
        yield entry | {"check": step, "probe": crash, "reason": crash}


def _has_only_a_wrong_gradient(verdict: Verdict) -> bool:
    return any(check.status == "fail" and CHECKS[check.name].stops_the_rest for check in verdict.checks)


def _is_about_quiet_audio(check: Check) -> bool:
    definition = CHECKS[check.name]
    has_only_inexact_results = all(each.kind == "comparison" for each in check.failures)
    return has_only_inexact_results and (definition.compares_each_cell or definition.shows_floors)


def _shows_a_wrong_chain(verdict: Verdict) -> bool:
    """Tell a wrong chain from a defect that the code would have under any, such as a NaN or a crash on one input."""
    step = verdict.failure.stopped_in
    if step and (step not in CHECKS or CHECKS[step].is_about_the_timed_call):
        return True
    failed = [check for check in verdict.checks if check.status == "fail"]
    # Wrong framing gives wrong shapes in many checks. One check alone has met a defect at sizes of its own.
    shapes_differ = sum(any(each.kind == "malformed" for each in check.failures) for check in failed) > 1
    values_differ = {}
    for check in failed:
        definition = CHECKS[check.name]
        if definition.is_about_the_timed_call and definition.timed_quantity != "gradient":
            return True
        mismatches = [
            each for each in check.failures if (shapes_differ if each.kind == "malformed" else each.quantity == "value")
        ]
        values_differ[definition] = {each.probe_id for each in mismatches if not each.is_not_finite}
    counted = {each: probes for each, probes in values_differ.items() if each.fails_under_another_chain and probes}
    is_a_wrong_floor = sum(each.is_diagnosed for each in counted) > 1  # at some level, and in quiet cells as well
    return is_a_wrong_floor or any(len(probes) > each.probes_of_one_defect for each, probes in counted.items())
