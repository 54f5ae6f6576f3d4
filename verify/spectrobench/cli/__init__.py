"""The command line. Each command is the `main` of the file of its name."""

import importlib
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence

from spectrobench.cli.arguments import parser
from spectrobench.errors import Exit, InternalError, SpectrobenchError
from spectrobench.system import console


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = parser().parse_args(arguments)
        console.clean_up_on_signals()
        code = _dispatch(options)
        if not code:
            sys.stdout.flush()
        return int(code)
    except KeyboardInterrupt:
        console.tell("spectrobench: interrupted; stored results are whole")
        return Exit.INTERRUPTED
    except SpectrobenchError as error:
        console.tell(str(error))
        return error.exit_code
    except BrokenPipeError:  # `| head`
        return 128 + signal.SIGPIPE
    except OSError as error:
        console.tell(f"spectrobench: {error.strerror or error}: {error.filename or 'while writing results'}")
        return Exit.NOT_MEASURED
    except Exception as error:  # Python would exit with 1, which says that an implementation is wrong
        console.tell(str(InternalError.of(error)))
        return Exit.NOT_MEASURED
    finally:
        console.drop_unwritable_output()


def _dispatch(options: Namespace) -> int:
    """Each step imports only what it needs, so that help and a suite's errors come at once."""
    if "suite" not in options:
        return importlib.import_module(f"{__name__}.{options.command}").main(options)
    from spectrobench.cli.choice import choose

    choice = choose(options)
    return importlib.import_module(f"{__name__}.{'list' if options.list else options.command}").main(options, choice)
