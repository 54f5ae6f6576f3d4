"""A fork server: imports torch once, then forks a worker on request. Run as a script by `client.py`.

It may run in another environment, which need hold only torch and NumPy. It must never compute, touch CUDA
or import users' code: a multi-threaded child forked after that hangs.
"""

import contextlib
import gc
import importlib.util
import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path


def main() -> None:
    package = Path(__file__).parents[1]
    sys.path[:] = [entry for entry in sys.path if entry != str(Path(__file__).parent)]
    spec = importlib.util.spec_from_file_location("spectrobench", package / "__init__.py")
    assert spec and spec.loader
    sys.modules["spectrobench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["spectrobench"])
    from spectrobench.worker.main import work

    # The first autograd.grad of a process would otherwise spend half a second importing sympy.
    importlib.import_module("torch.fx.experimental.symbolic_shapes")
    with contextlib.suppress(ImportError):  # timing needs it; a baseline environment need not have it
        importlib.import_module("asv_runner.run")
    gc.freeze()
    serve(socket.socket(fileno=int(sys.argv[1])), work)
    os._exit(0)  # finalising torch takes most of a second


def serve(control: socket.socket, work: Callable[[int, int], None]) -> None:
    """A request is a pid to end, or 0 with two descriptors for a new worker. The reply is one integer."""
    workers: set[int] = set()
    try:
        while True:
            request, descriptors, _, _ = socket.recv_fds(control, 8, 2)
            if not request:
                return
            if pid := int.from_bytes(request, "little"):
                workers.remove(pid)
                reply = _end(pid)
            elif reply := os.fork():
                workers.add(reply)
                for descriptor in descriptors:
                    os.close(descriptor)
            else:
                try:
                    control.close()
                    work(*descriptors)
                finally:
                    os._exit(0)
            control.sendall(reply.to_bytes(8, "little", signed=True))
    except ConnectionError:
        return
    finally:  # also reached when the client was killed outright
        for pid in workers:
            _end(pid)


def _end(pid: int) -> int:
    """Kill a worker and whatever it started. Returns its exit code."""
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


if __name__ == "__main__":
    main()
