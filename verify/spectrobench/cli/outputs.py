"""Handing out what a command found. Output that cannot be written turns 0 into 4, and hides no graver code."""

import contextlib
import os
import signal
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from spectrobench.errors import SpectrobenchError
from spectrobench.report import junit, markdown, terminal
from spectrobench.report.recognition import is_report
from spectrobench.results import Report
from spectrobench.store import json_report, records
from spectrobench.system import console
from spectrobench.system.files import is_stream, write_atomically

Delivery = Callable[[Report], object]
FORMATS = {"json": json_report.render, "junit": junit.render, "markdown": markdown.render}


def _files(options: Namespace) -> dict[str, Path]:
    return {name: path for name in FORMATS if (path := getattr(options, name))}


def refuse_to_overwrite(options: Namespace, inputs: Sequence[Path], results: Path) -> None:
    """A report may replace only an earlier report or an empty file."""
    taken = {os.path.realpath(path): "an input of this run" for path in inputs}
    for name, path in _files(options).items():
        real = os.path.realpath(path)
        use = taken.get(real)
        if not is_stream(path):
            use = use or _what_it_holds(Path(real), results.resolve())
            taken[real] = f"the --{name} report"
        if use:
            raise SpectrobenchError(f"--{name} {path} would overwrite {use}. Give another name.")


def _what_it_holds(path: Path, results: Path) -> str | None:
    """Stored verdicts are JSON reports too, so they are known by their name or place."""
    if path.suffix in (records.RUN, records.GATE) or path.parent.parent == results:
        return "stored results, or take a name that is kept for them"
    if path.exists() and path.stat().st_size and not is_report(path):
        return "a file that is not a report of spectrobench"
    return None


def present(report: Report, options: Namespace, first: Sequence[Delivery] = (), last: Sequence[Delivery] = ()) -> int:
    """Takes every step whatever becomes of the others. The reports then say the exit code that is returned."""

    def write(name: str, report: Report) -> None:
        write_atomically(getattr(options, name), FORMATS[name](report))

    def show(report: Report) -> None:
        print(terminal.render(report, gate=options.command == "gate"), flush=True)

    final, reader_left = report, False
    steps: list[Delivery] = [*first, *(partial(write, name) for name in _files(options)), show, *last]
    for step in steps:
        try:
            step(final)
        except BrokenPipeError:  # `| head`
            reader_left = True
        except (OSError, SpectrobenchError) as error:
            final = replace(final, problems=(*final.problems, f"cannot write the output: {error}"))
            console.tell(f"spectrobench: {final.problems[-1]}")
    for name, path in _files(options).items() if final is not report else ():
        with contextlib.suppress(OSError):
            if not is_stream(path):
                write(name, final)
    return final.exit_code or (128 + signal.SIGPIPE if reader_left else 0)
