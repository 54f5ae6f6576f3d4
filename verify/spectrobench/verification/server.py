"""A fork server. It imports torch once, and then forks a worker on each request. `client.py` runs it as a script.

It may run in another environment, which need hold only torch and NumPy. It must never compute, touch CUDA or import
a user's code, because a multi-threaded child that is forked after any of these hangs.
"""

import contextlib
import gc
import importlib.util
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

Work = Callable[[int, int], None]  # runs a worker, given the descriptors of its channel and its log


def main() -> None:
    work = import_worker()
    serve(socket.socket(fileno=int(sys.argv[1])), work)
    os._exit(0)  # a normal exit would spend most of a second on finalising torch


def import_worker() -> Work:
    """Import all that workers need, so that none of them has to."""
    # spectrobench may not be installed in this environment, so it is loaded from the folder above this file.
    folder = Path(__file__).parent
    sys.path[:] = [entry for entry in sys.path if entry != str(folder)]
    spec = importlib.util.spec_from_file_location("spectrobench", folder.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules["spectrobench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["spectrobench"])
    from spectrobench.worker.tasks import work

    # The first autograd.grad of a process would otherwise spend half a second importing sympy.
    importlib.import_module("torch.fx.experimental.symbolic_shapes")
    with contextlib.suppress(ImportError):  # asv's timings need it, but a baseline environment need not have it
        importlib.import_module("asv_runner.run")
    gc.freeze()  # so that a worker's garbage collector does not copy all of these pages
    return work


def serve(control: socket.socket, work: Work) -> None:
    """Answer the client's requests until it goes away. Each request and each reply is one integer.

    A request of 0, sent with two descriptors, starts a worker, and the reply is its process id. Any other request is
    the process id of a worker to end, and the reply is its exit code.
    """
    workers: dict[int, str] = {}  # the scratch folder of each, by process id
    try:
        while True:
            request, descriptors, _, _ = socket.recv_fds(control, 8, 2)
            if not request:
                return
            pid = int.from_bytes(request, "little")
            if pid:
                reply = _end_worker(pid, workers.pop(pid))
            else:
                scratch = tempfile.mkdtemp(prefix="spectrobench-")
                reply = _start_worker(control, work, descriptors, scratch)
                workers[reply] = scratch
            control.sendall(reply.to_bytes(8, "little", signed=True))
    except ConnectionError:
        return
    finally:  # this also runs when the client was killed outright
        for pid, scratch in workers.items():
            _end_worker(pid, scratch)


def _start_worker(control: socket.socket, work: Work, descriptors: list[int], scratch: str) -> int:
    pid = os.fork()
    if pid == 0:
        try:
            control.close()
            os.environ["SPECTROBENCH_SCRATCH"] = scratch  # for files that must go even if the worker is killed
            work(*descriptors)
        finally:
            os._exit(0)
    for descriptor in descriptors:
        os.close(descriptor)
    return pid


def _end_worker(pid: int, scratch: str) -> int:
    """Kill a worker and whatever it started, remove its scratch folder, and return its exit code."""
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    _, status = os.waitpid(pid, 0)
    shutil.rmtree(scratch, ignore_errors=True)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    main()
