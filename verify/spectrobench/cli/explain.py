"""`spectrobench explain`: verify one case, run its failing check again in the foreground, and save what that compared.

In its output folder it replaces its own files, and never one that the user made or edited.
"""

import contextlib
import hashlib
import os
import re
import subprocess
import sys
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from PIL import Image

from spectrobench.cli import profile
from spectrobench.cli.choice import Choice
from spectrobench.cli.templates import filled
from spectrobench.errors import Exit, NotMeasured, SpectrobenchError, printable
from spectrobench.project.project import Project
from spectrobench.report import failures, png, terminal
from spectrobench.results import Sources, Verdict
from spectrobench.results.messages import Replay, Replayed
from spectrobench.store.records import create_results_folder
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS, CheckDefinition, Tier
from spectrobench.system.files import write_atomically
from spectrobench.transforms.transform import BY_TARGET
from spectrobench.verification.client import Server, WorkerError
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import working_tree_verifier

ARRAYS = "arrays.npz"
SCRIPT = "reproduce.py"
PICTURE = "picture.png"
SAVED_FILES = (ARRAYS, SCRIPT, PICTURE)
CHECKSUMS = ".spectrobench-explain.sha256"

# A folder of a release that kept no checksums is known by these.
EARLIER_SCRIPT_START = b'"""Repeats one comparison, from the arrays beside it.'
EARLIER_ARRAYS = {"input", "cotangent", "direction", "lengths", "target", "expected", "weight", "result"}
EARLIER_PICTURE_SIZE = (912, 276)

NO_BREAKPOINTS = {"PYTHONBREAKPOINT": "0"}
# Python exits with 1 on any exception. This runs a script so that only the named type of exception does.
RUN_EXPECTING = """
import runpy, sys
script, expected = sys.argv[1:]
try:
    runpy.run_path(script, run_name="__main__")
except Exception as error:
    sys.exit(type(error).__name__ == expected)
"""


def main(options: Namespace, choice: Choice) -> int:
    case = _the_one_case(choice)
    project = Project(choice.suite)
    is_profiled = options.profile or options.against or options.baseline or options.baseline_python
    folder = options.out or Path(".asv/explain", re.sub(r"[^\w=.+-]+", "_", case.id)[:200])
    _refuse_to_overwrite(folder)
    with contextlib.ExitStack() as stack:
        python = stack.enter_context(contextlib.closing(Interpreter(variables=NO_BREAKPOINTS)))
        foreground = stack.enter_context(contextlib.closing(Server(variables={"PYTHONUNBUFFERED": "1"}, attached=True)))
        verifier = stack.enter_context(working_tree_verifier(project, python))
        rival = profile.rival(options, choice, project, verifier, stack) if is_profiled else None
        (verified,) = verifier.verify([case], title=None)
        verdict = verified.verdict.with_failure(printed=())  # the replay prints it all anyway
        if not verdict.ran:
            raise NotMeasured(f"{printable(case.id)} is {verdict.status}: {verdict.reason}")
        print(terminal.checks(verdict), flush=True)
        if verdict.faulty:
            print(f"\n{failures.failure(verdict)}", flush=True)
        if not verifier.sources.build_error:
            with _rewritten(folder):
                for line in _replay(case, verdict, foreground, verifier.sources, folder, options.pdb):
                    print(printable(line), flush=True)
        if is_profiled:
            print("", profile.table(profile.Profiled(verifier, case, case.implementation.name), rival), sep="\n")
    return Exit.WRONG if verdict.wrong else Exit.PASSED


def _the_one_case(choice: Choice) -> Case:
    if len(choice.cases) != 1:
        some = ", ".join(case.id for case in (choice.cases or choice.suite.cases)[:4])
        raise SpectrobenchError(f"{len(choice.cases)} cases are selected. Name one with --case, such as: {some}")
    return choice.cases[0]


def _check_to_replay(case: Case, verdict: Verdict) -> CheckDefinition:
    """Choose the first failed check, or else the first known issue, or else the timed gradient or value."""
    for status in ("fail", "known"):
        for check in verdict.checks:
            if check.status == status:
                return CHECKS[check.name]
    quantity = "gradient" if case.supports("backward") else "value"
    return next(definition for definition in CHECKS.values() if definition.timed_quantity == quantity)


def _replay(case: Case, verdict: Verdict, server: Server, sources: Sources, folder: Path, debug: bool) -> Iterator[str]:
    """Run a check again and save its files, yielding the lines to print as it goes."""
    check = _check_to_replay(case, verdict)
    failure = verdict.check(check.name)
    if check.tier is Tier.MEMORY:
        yield from ("", "The script makes that call without guards, for a debugger or a sanitizer.")
    else:
        yield from ("", f"Running the check `{check.name}` in the foreground, where prints and breakpoints work.")
    try:
        with server.worker_for(replace(case, timeout=float("inf")), sources) as worker:
            replayed = worker.call(Replay(case, check.name, str(folder.absolute() / ARRAYS), debug, failure))
    except WorkerError as error:
        yield f"It stopped: {error}"
        return
    yield from ("", f"arrays:  {folder / ARRAYS}")
    if picture := replayed.picture or verdict.failure.picture:
        (folder / PICTURE).write_bytes(png.render(picture))
        yield f"picture: {folder / PICTURE}"
    write_atomically(folder / SCRIPT, _script(case, check, replayed, sources))
    yield f"script:  {folder / SCRIPT}"
    if verdict.faulty and check.tier is not Tier.MEMORY and not _reproduces(folder / SCRIPT, case, verdict, replayed):
        does = "feeds one clip" if case.chunk else "makes one plain call"
        yield f"The script {does}, which does not show this failure: it needs the check's other calls."


def _script(case: Case, check: CheckDefinition, replayed: Replayed, sources: Sources) -> str:
    implementation = case.implementation
    return filled(
        "reproduce_stream" if case.chunk else f"reproduce_{implementation.kind.name}",
        arrays=ARRAYS,
        by_target=BY_TARGET,
        case=case,
        check=check,
        convention=implementation.convention,
        log=None if implementation.takes_log else case.definition.log,
        replayed=replayed,
        roots=[root for root in sources.roots if os.path.isdir(root)],
    )


def _reproduces(script: Path, case: Case, verdict: Verdict, replayed: Replayed) -> bool:
    """Tell whether the script finds a wrong result, or meets the same type of exception as the check did."""
    command = [sys.executable, "-B", "-P", "-c", RUN_EXPECTING, str(script), replayed.raised]
    try:
        done = subprocess.run(
            command,
            env=os.environ | NO_BREAKPOINTS,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=case.timeout,
        )
    except subprocess.TimeoutExpired:
        return bool(verdict.failure.stopped_in)
    return done.returncode == 1


def _refuse_to_overwrite(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise SpectrobenchError(f"--out {folder}: {nearest} is not a folder. Give another name.")
    present = [folder / name for name in SAVED_FILES if os.path.lexists(folder / name)]
    if foreign := [str(path) for path in present if not _is_ours(path)]:
        raise SpectrobenchError(
            f"explain would overwrite {', '.join(foreign)}, which it did not write or which was edited since. "
            "Move it, or give another folder with --out."
        )


@contextlib.contextmanager
def _rewritten(folder: Path) -> Iterator[None]:
    """Remove the files of an earlier failure. On exit, even after an error, note the checksums of the new ones."""
    _refuse_to_overwrite(folder)  # the user may have edited one while the case was verified
    create_results_folder(folder)
    for name in SAVED_FILES:
        (folder / name).unlink(missing_ok=True)
    try:
        yield
    finally:
        written = [folder / name for name in SAVED_FILES if (folder / name).is_file()]
        write_atomically(folder / CHECKSUMS, "".join(f"{_checksum_line(path)}\n" for path in written))


def _checksum_line(path: Path) -> str:
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}"


def _is_ours(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        if path.with_name(CHECKSUMS).exists():
            return _checksum_line(path) in path.with_name(CHECKSUMS).read_text(errors="replace").splitlines()
        return _is_of_an_earlier_release(path)
    except (OSError, zipfile.BadZipFile):
        return False


def _is_of_an_earlier_release(path: Path) -> bool:
    if not path.with_name(SCRIPT).read_bytes().startswith(EARLIER_SCRIPT_START):
        return False
    if path.name == ARRAYS:
        with zipfile.ZipFile(path) as arrays:
            return {Path(name).stem for name in arrays.namelist()} <= EARLIER_ARRAYS
    if path.name == PICTURE:
        with Image.open(path) as picture:
            return picture.size == EARLIER_PICTURE_SIZE
    return True
