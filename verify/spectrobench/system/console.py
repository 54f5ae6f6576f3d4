"""Messages and progress on standard error, and the handling of signals. A closed terminal never loses a result."""

import contextlib
import functools
import os
import signal
import sys
from typing import Self

from spectrobench.errors import printable


def tell(text: str) -> None:
    """Print to standard error, with control characters spelled out. A failure to write is ignored."""
    with contextlib.suppress(OSError):
        sys.stderr.write("".join(f"{printable(line)}\n" for line in text.split("\n")))  # at once, as threads call this
        sys.stderr.flush()


def warn(text: str) -> None:
    tell(f"warning: {printable(text)}")


class Progress:
    """Shows progress as a bar on a terminal, and as plain lines in a log."""

    def __init__(self, title: str, total: int, silent: bool = False) -> None:
        from tqdm import tqdm  # imported late, so that `--help` does not wait for it

        self.title = title
        self.total = total
        self.silent = silent
        self.done = 0
        layout = "{desc} {percentage:3.0f}%|{bar:20}| {n}/{total} [{elapsed}<{remaining}]{postfix}"
        disable = True if silent else None  # with None, tqdm draws only on a terminal
        self._bar = tqdm(desc=title, total=total, leave=False, disable=disable, bar_format=layout)

    def step(self, text: str) -> None:
        self.done += 1
        if not self._bar.disable:
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update()
        elif not self.silent:
            tell(f"{self.title} [{self.done}/{self.total}] {text}")

    def show(self, text: str, in_a_log_too: bool) -> None:
        """Say what is going on, without counting a step."""
        if not self._bar.disable:
            self._bar.set_postfix_str(printable(text))
        elif in_a_log_too and not self.silent:
            tell(f"{self.title}: {text}")

    def announce(self, text: str) -> None:
        """Print a line that stays."""
        if not self.silent:
            with self._bar.external_write_mode(file=sys.stderr):
                tell(f"{self.title}: {text}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()


def drop_unwritable_output() -> None:
    """Discard buffered output that cannot be written. Python would try again as it exits, and then exit with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def clean_up_on_signals() -> None:
    """Treat SIGTERM and SIGHUP like Ctrl-C, so that a cancelled CI job cleans up too."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
            # Children get the default back: asv's pools end theirs by SIGTERM, and each would print a traceback.
            os.register_at_fork(after_in_child=functools.partial(signal.signal, number, signal.SIG_DFL))
