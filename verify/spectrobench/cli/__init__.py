"""The command line: it parses the arguments, runs one command, and gives every error an exit code."""

import pkgutil
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence

from spectrobench.cli.arguments import parser
from spectrobench.errors import Exit, InternalError, SpectrobenchError
from spectrobench.system import console

# The function in this package that runs each command. It is imported only when it is needed, so that `--help` and the
# errors in a suite come at once. It is given the options, and a `Choice` too if the command takes a suite.
COMMANDS = {
    "list": "choice:list_cases",
    "verify": "execution:verify",
    "run": "history:run",
    "publish": "history:publish",
    "merge": "history:merge",
    "compare": "comparisons:compare",
    "gate": "comparisons:gate",
    "explain": "explain:main",
    "identify": "identify:main",
    "init": "init:init",
    "schema": "init:schema",
}


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = parser().parse_args(arguments)
        console.clean_up_on_signals()
        code = _run_command(options)
        if not code:
            sys.stdout.flush()  # a command whose output cannot be written has not succeeded
        return int(code)
    except KeyboardInterrupt:
        console.tell("spectrobench: interrupted; stored results are whole")
        return Exit.INTERRUPTED
    except SpectrobenchError as error:
        console.tell(str(error))
        return error.exit_code
    except BrokenPipeError:  # as in `spectrobench list | head`
        return 128 + signal.SIGPIPE
    except OSError as error:
        console.tell(f"spectrobench: {error.strerror or error}: {error.filename or 'while writing results'}")
        return Exit.NOT_MEASURED
    except Exception as error:  # Python would exit with 1, which says that an implementation is wrong
        console.tell(str(InternalError.of(error)))
        return Exit.NOT_MEASURED
    finally:
        console.drop_unwritable_output()


def _run_command(options: Namespace) -> int:
    if "suite" not in options:
        return _call(options.command, options)
    from spectrobench.cli.choice import choose

    choice = choose(options)
    return _call("list" if options.list else options.command, options, choice)


def _call(command: str, *arguments: object) -> int:
    return pkgutil.resolve_name(f"{__name__}.{COMMANDS[command]}")(*arguments)
