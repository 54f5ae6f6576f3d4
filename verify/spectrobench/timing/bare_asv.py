"""Finding the session from inside asv. It hangs on the configuration, which asv hands to every command."""

import atexit
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv.console import log
from asv.util import ProcessError, UserError

from spectrobench.errors import Exit, InternalError, NotMeasured, SpectrobenchError
from spectrobench.project.project import Project
from spectrobench.project.workspace import suite_name
from spectrobench.suite.load import load, warnings
from spectrobench.system import console
from spectrobench.timing.session import Session


@contextlib.contextmanager
def session_of(conf: Any) -> Iterator[Session]:
    """`spectrobench run` brings its own, and reports errors itself. Bare asv gets one at its first need."""
    session = getattr(conf, "spectrobench_session", None)
    if session and session.chosen is not None:
        yield session
        return
    with our_exit_codes():
        conf.spectrobench_session = session or _start(conf)
        yield conf.spectrobench_session


@contextlib.contextmanager
def our_exit_codes() -> Iterator[None]:
    """End asv with spectrobench's code for an error. It would exit 1, which says that an implementation is wrong."""
    try:
        with interruptions_restored():
            yield
    except KeyboardInterrupt:
        log.error("Interrupted.")
        sys.exit(int(Exit.INTERRUPTED))
    except SpectrobenchError as error:
        log.error(str(error))
        sys.exit(int(error.exit_code))
    except UserError:  # asv's own complaints keep its code
        raise
    except (OSError, ProcessError) as error:
        log.error(str(error))
        sys.exit(int(Exit.NOT_MEASURED))
    except Exception as error:
        log.error(str(InternalError.of(error)))
        sys.exit(int(Exit.NOT_MEASURED))


@contextlib.contextmanager
def interruptions_restored() -> Iterator[None]:
    """asv answers Ctrl-C with an error of its own. Raise the interruption in its place."""
    try:
        yield
    except UserError as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


class UnreadableResults(NotMeasured, UserError):
    """asv skips such a file with a warning where it can. Elsewhere it ends the command as not measured."""


def _start(conf: Any) -> Session:
    console.clean_up_on_signals()
    suite = load(suite_name(vars(conf)))
    for warning in warnings(suite, suite.cases):
        log.warning(warning)
    if not Path(conf.repo).is_dir():
        raise SpectrobenchError('"repo" in the asv configuration must be a local folder, such as "."')
    session = Session(Project(suite, Path(conf.repo)))
    atexit.register(session.close)
    return session
