"""`spectrobench explain`: one case, with its failing check asked again in the foreground."""

import contextlib
import os
import re
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from spectrobench.cli import explain_folder, profile
from spectrobench.cli.choice import Choice
from spectrobench.cli.explain_folder import ARRAYS, PICTURE, SCRIPT
from spectrobench.cli.templates import filled
from spectrobench.errors import Exit, NotMeasured, SpectrobenchError, printable
from spectrobench.project.project import Project
from spectrobench.report import failures, png, terminal
from spectrobench.results import Sources, Verdict
from spectrobench.results.messages import Replay, Replayed
from spectrobench.suite.case import Case
from spectrobench.system.files import write_atomically
from spectrobench.transforms.transform import BY_TARGET
from spectrobench.verification.client import Server, WorkerError
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.working_tree import working_tree_verifier

WRONG = "WRONG"  # what the script says
NO_BREAKPOINTS = {"PYTHONBREAKPOINT": "0"}


def main(options: Namespace, choice: Choice) -> int:
    case, project = _the_one(choice), Project(choice.suite)
    is_profiled = options.profile or options.against or options.baseline or options.baseline_python
    folder = options.out or Path(".asv/explain", re.sub(r"[^\w=.+-]+", "_", case.id)[:200])
    explain_folder.refuse_to_overwrite(folder)
    with contextlib.ExitStack() as stack:
        python = stack.enter_context(contextlib.closing(Interpreter(variables=NO_BREAKPOINTS)))
        foreground = stack.enter_context(contextlib.closing(Server(variables={"PYTHONUNBUFFERED": "1"}, attached=True)))
        verifier = stack.enter_context(working_tree_verifier(project, python))
        rival = profile.rival(options, choice, project, verifier, stack) if is_profiled else None
        verdict = verifier.verify([case], title=None)[0].verdict.with_failure(printed=())
        if verdict.status in ("skipped", "unsupported"):
            raise NotMeasured(f"{printable(case.id)} is {verdict.status}: {verdict.reason}")
        print(
            terminal.checks(verdict), *([failures.failure(verdict)] if verdict.faulty else []), sep="\n\n", flush=True
        )
        if not verifier.sources.build_error:
            with explain_folder.rewritten(folder):
                for line in _replay(case, verdict, foreground, verifier.sources, folder, options.pdb):
                    print(printable(line), flush=True)
        if is_profiled:
            print("", profile.table(profile.Profiled(verifier, case, case.implementation.name), rival), sep="\n")
    return Exit.WRONG if verdict.wrong else Exit.PASSED


def _the_one(choice: Choice) -> Case:
    if len(choice.cases) != 1:
        some = ", ".join(case.id for case in (choice.cases or choice.suite.cases)[:4])
        raise SpectrobenchError(f"{len(choice.cases)} cases are selected. Name one with --case, such as: {some}")
    return choice.cases[0]


def _replay(case: Case, verdict: Verdict, server: Server, sources: Sources, folder: Path, debug: bool) -> Iterator[str]:
    failed = sorted((check for check in verdict.checks if check.passed is False), key=lambda check: check.status)
    check = next((check.name for check in failed), "gradient" if case.supports("backward") else "value")
    yield from ("", f"Asking `{check}` again, in the foreground.")
    try:
        with server.worker_for(replace(case, timeout=float("inf")), sources) as worker:
            replayed = worker.call(Replay(case, check, str(folder.absolute() / ARRAYS), debug))
    except WorkerError as error:
        yield f"It stopped: {error}"
        return
    yield from ("", f"arrays:  {folder / ARRAYS}")
    if picture := replayed.picture or verdict.failure.picture:
        (folder / PICTURE).write_bytes(png.render(picture))
        yield f"picture: {folder / PICTURE}"
    write_atomically(folder / SCRIPT, _script(case, check, replayed, sources))
    yield f"script:  {folder / SCRIPT}"
    if verdict.faulty and not _reproduces(folder / SCRIPT, case, verdict):
        yield "The script makes one plain call, which does not show this failure: it needs the check's other calls."


def _script(case: Case, check: str, replayed: Replayed, sources: Sources) -> str:
    roots = [root for root in sources.roots if os.path.isdir(root)]
    names = {"arrays": ARRAYS, "wrong": WRONG, "by_target": BY_TARGET}
    return filled("reproduce", **names, case=case, check=check, replayed=replayed, roots=roots)


def _reproduces(script: Path, case: Case, verdict: Verdict) -> bool:
    """By a wrong result, or by the same kind of exception."""
    try:
        command, variables = [sys.executable, "-B", str(script)], os.environ | NO_BREAKPOINTS
        done = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=case.timeout
        )
    except subprocess.TimeoutExpired:
        return bool(verdict.failure.stopped_in)
    said = re.findall(rf"^({WRONG}|\w+(?=: ))", done.stderr.decode(errors="replace"), re.MULTILINE)
    told = " ".join([WRONG, str(verdict.reason), *(check.probe for check in verdict.checks)])
    return done.returncode > 0 and any(word in told for word in said)
