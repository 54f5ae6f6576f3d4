"""Printing a report and writing its files. Output that cannot be written makes exit 0 into 4, and changes no other."""

import contextlib
import os
import signal
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from spectrobench.errors import SpectrobenchError
from spectrobench.report import is_report, junit, markdown, terminal
from spectrobench.results import Report
from spectrobench.store import json_report, records
from spectrobench.system import console
from spectrobench.system.files import is_stream, write_atomically

OutputStep = Callable[[Report], object]
FORMATS = {"json": json_report.render, "junit": junit.render, "markdown": markdown.render}  # by the option's name


def _requested_files(options: Namespace) -> dict[str, Path]:
    return {name: getattr(options, name) for name in FORMATS if getattr(options, name)}


def refuse_to_overwrite(options: Namespace, inputs: Sequence[Path], results: Path) -> None:
    """Raise an error if a report would replace anything other than an earlier report or an empty file."""
    taken = {os.path.realpath(path): "an input of this run" for path in inputs}
    for name, path in _requested_files(options).items():
        real = os.path.realpath(path)
        conflict = taken.get(real)
        if not is_stream(path):
            if not conflict:
                conflict = _protected_content(Path(real), results.resolve())
            taken[real] = f"the --{name} report"
        if conflict:
            raise SpectrobenchError(f"--{name} {path} would overwrite {conflict}. Give another name.")


def _protected_content(path: Path, results: Path) -> str | None:
    """Describe what a file holds, if that must not be replaced."""
    # Stored verdicts are JSON reports too, so only their name or place gives them away.
    if path.suffix in (records.RUN, records.GATE) or path.parent.parent == results:
        return "stored results, or take a name that is kept for them"
    if path.exists() and path.stat().st_size and not is_report(path):
        return "a file that is not a report of spectrobench"
    return None


def present(
    report: Report, options: Namespace, first: Sequence[OutputStep] = (), last: Sequence[OutputStep] = ()
) -> int:
    """Take the steps in `first`, write the files, print the report, take those in `last`, and return the exit code.

    Every step is taken even if an earlier one failed.
    """
    files = _requested_files(options)

    def write(name: str, report: Report) -> None:
        write_atomically(files[name], FORMATS[name](report))

    def show(report: Report) -> None:
        print(terminal.render(report, gate=options.command == "gate"), flush=True)

    final = report
    pipe_was_closed = False
    steps: list[OutputStep] = [*first, *(partial(write, name) for name in files), show, *last]
    for step in steps:
        try:
            step(final)
        except BrokenPipeError:  # as in `spectrobench verify | head`
            pipe_was_closed = True
        except (OSError, SpectrobenchError) as error:
            problem = f"cannot write the output: {error}"
            final = replace(final, problems=(*final.problems, problem))
            console.tell(f"spectrobench: {problem}")
    if final is not report:  # write the files again, so that they state the exit code that is returned
        for name, path in files.items():
            with contextlib.suppress(OSError):
                if not is_stream(path):
                    write(name, final)
    if pipe_was_closed and not final.exit_code:
        return 128 + signal.SIGPIPE
    return final.exit_code
