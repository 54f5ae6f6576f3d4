"""Fork servers that start at once, for tests that run a real command.

Each command starts two fork servers, and each of those spends seconds on importing torch. Here two long-lived
processes import it once, and fork a new server for each command. The command itself is a real process, and its
servers are its own: they get its environment and folder, and end with it.

    python preloaded.py listen DESCRIPTOR         one of the two long-lived processes
    python preloaded.py run MODULE ARGUMENTS...   `python -m MODULE`, with its servers forked from those
"""

import contextlib
import itertools
import json
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
from pathlib import Path

SOCKETS = "PRELOADED_SERVERS"
# These act when Python or torch starts. A command that changes one gets servers that start in the usual way.
READ_AT_START = ("PYTHON", "LD_", "OMP_", "MKL_", "MALLOC_", "TORCH", "SIMULATED_", "SPECTROBENCH_LAUNCH")
# A forked server can follow PYTHONPATH, unless that would replace one of these, which are imported already.
IMPORTED = ("spectrobench", "torch", "numpy", "sitecustomize.py")


def import_path(environment):
    return [os.path.abspath(folder) for folder in environment.get("PYTHONPATH", "").split(os.pathsep) if folder]


def variables_read_at_start(environment):
    variables = {name: value for name, value in environment.items() if name.startswith(READ_AT_START)}
    if not any(Path(folder, name).exists() for folder in import_path(environment) for name in IMPORTED):
        variables.pop("PYTHONPATH", None)
    return variables


def listen(listener):
    """Fork a server for each connection, until standard input closes."""
    server = runpy.run_path(str(Path(__file__).parents[1] / "verify/spectrobench/verification/server.py"))
    work = server["import_worker"]()
    own_variables = variables_read_at_start(os.environ)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        with connection:
            if os.fork() == 0:
                try:
                    listener.close()
                    become_a_server(connection, own_variables, server["serve"], work)
                finally:
                    os._exit(0)


def become_a_server(connection, own_variables, serve, work):
    _, (control, log), _, _ = socket.recv_fds(connection, 1, 2)
    folder, environment = json.loads(connection.makefile().readline())
    os.chdir(folder)
    if variables_read_at_start(environment) != own_variables:
        return
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = import_path(environment)
    tempfile.tempdir = None
    connection.sendall(b"%d\n" % os.getpid())
    os.register_at_fork(after_in_child=connection.close)
    serve(socket.socket(fileno=control), work)


class ForkedServer:
    """Stands in for the `Popen` of a server. The connection closes when the server ends."""

    def __init__(self, connection, pid):
        self.connection, self.pid = connection, pid

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)

    def wait(self):
        self.connection.recv(1)


def use(socket_paths):
    """From now on, fork this process's servers from the two that listen at `socket_paths()`."""
    from spectrobench.verification import client

    usual_launch = client.launch
    first_or_second = itertools.cycle([0, 1])  # an interpreter's two servers must differ in their hash seed

    def launch(python, environment, control, log, attached):
        if python == sys.executable and not attached:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(socket_paths().split(os.pathsep)[next(first_or_second)])
            socket.send_fds(connection, [b"."], [control, log])
            connection.sendall(json.dumps([os.getcwd(), environment]).encode() + b"\n")
            if pid := connection.makefile().readline():
                return ForkedServer(connection, int(pid))
        return usual_launch(python, environment, control, log, attached)

    client.launch = launch


if __name__ == "__main__":
    _, action, target, *arguments = sys.argv
    sys.argv[1:] = arguments
    if action == "listen":
        listen(socket.socket(fileno=int(target)))
        os._exit(0)
    use(lambda: os.environ[SOCKETS])
    runpy.run_module(target, run_name="__main__", alter_sys=True)
