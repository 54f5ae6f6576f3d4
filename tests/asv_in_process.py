"""asv's commands, run in the test's own process. A new process spends seconds on imports before it does anything."""

import contextlib
import io
import logging
import os
import sys
from unittest import mock

import asv.main
import pytest

from helpers import shared_interpreter


def call_asv(folder, *arguments, expect=0):
    """Run asv on the shared fork servers, and return what it printed. Those servers cannot see a `FAULT`."""
    output = io.StringIO()
    interpreter = _Borrowed(shared_interpreter())
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(folder.path))
        stack.enter_context(contextlib.redirect_stdout(output))
        stack.enter_context(contextlib.redirect_stderr(output))
        stack.enter_context(mock.patch.dict(os.environ, folder.env, clear=True))
        stack.enter_context(mock.patch.object(sys, "argv", ["asv", *map(str, arguments)]))
        stack.enter_context(mock.patch.object(logging.getLogger(), "handlers", []))
        stack.callback(logging.getLogger().setLevel, logging.getLogger().level)
        stack.enter_context(mock.patch("spectrobench.system.console.clean_up_on_signals"))
        stack.enter_context(mock.patch("spectrobench.timing.session.Interpreter", lambda *_: interpreter))
        stack.enter_context(mock.patch("spectrobench.timing.plugin.atexit", mock.Mock(register=stack.callback)))
        with pytest.raises(SystemExit) as stop:
            asv.main.main()
    assert (stop.value.code or 0) == expect, output.getvalue()
    return output.getvalue()


class _Borrowed:
    """This is the shared interpreter, except that closing it does nothing."""

    def __init__(self, interpreter):
        self._interpreter = interpreter

    def __getattr__(self, name):
        return getattr(self._interpreter, name)

    def close(self):
        pass
