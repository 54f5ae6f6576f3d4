"""The driver's side of a fork server: starting one, and talking to its workers under a time and memory limit."""

import contextlib
import math
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

import psutil

from spectrobench.errors import NotMeasured, Refusal, printable
from spectrobench.results import Imported, Sources, VerdictKind
from spectrobench.results.messages import Answer, Done, Enter, Message, NotDone, ProgressEvent, Raised, Task
from spectrobench.suite.case import Case
from spectrobench.system import host

# glibc moves these thresholds as a process runs. Under load, the page faults that follow made one transform read
# from 0.74 to 1.48 times its own time, so they are fixed.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20)}
# The oracle's BLAS and torch's compiler stay on the one core that is counted for each worker.
SINGLE_CORE = {"OPENBLAS_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
START_TIMEOUT = 300  # seconds for a server to import torch
POLL_SECONDS = 0.05  # between two looks at a busy worker's time and memory
MOST_STARTS = 100  # of a program in one step of a worker. Each start has its own time limit
KEPT_BYTES = 16384  # from each end of what a worker prints


class WorkerError(Exception):
    """A task raised, crashed, hung or outgrew its memory."""

    def __init__(
        self, kind: VerdictKind, reason: str, refusal: Refusal | None = None, frames: tuple[str, ...] = ()
    ) -> None:
        super().__init__(reason)
        self.kind = kind
        self.refusal = refusal
        self.frames = frames


class Server:
    """A fork server, which starts in the background. All its workers end when it is closed, or the driver dies."""

    def __init__(
        self, python: str = sys.executable, variables: Mapping[str, str] | None = None, attached: bool = False
    ) -> None:
        """If the server is `attached`, its workers use the driver's standard input and output, as a debugger must."""
        self.python = python
        self.variables = dict(variables or {})
        self.attached = attached
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._single_use_servers: set[Server] = set()
        self._has_answered = False
        self._closed = False
        self._control, servers_end = socket.socketpair()
        self._control.settimeout(START_TIMEOUT)
        environment = ALLOCATOR | SINGLE_CORE | dict(os.environ) | self.variables
        with servers_end:
            self._process = launch(python, environment, servers_end.fileno(), self._log.fileno(), attached)

    def worker_for(self, case: Case, sources: Sources) -> contextlib.AbstractContextManager["Worker"]:
        calls = MOST_STARTS if case.implementation.kind.starts_programs else 1
        return self.worker(sources, calls * case.timeout, case)

    @contextlib.contextmanager
    def worker(self, sources: Sources, timeout: float, case: Case | None = None) -> Iterator["Worker"]:
        """Start a fresh process that imports the user's code from `sources`. It ends with the block."""
        if case:
            memory_limit = case.memory_limit
            enter = Enter(sources, case.factories, hide_cuda=case.device_type != "cuda")
        else:
            memory_limit = math.inf
            enter = Enter(sources)
        with self._server_for_one_worker() as server:
            worker = Worker(server, timeout, memory_limit, bool(case and case.implementation.kind.starts_programs))
            with contextlib.closing(worker):
                worker.call(enter)
                yield worker

    @contextlib.contextmanager
    def _server_for_one_worker(self) -> Iterator["Server"]:
        """Yield this server, or a new one where each worker needs a new interpreter."""
        if _workers_share_a_server() or self._closed:
            yield self
            return
        server = Server(self.python, self.variables, self.attached)
        self._single_use_servers.add(server)
        try:
            yield server
        finally:
            self._single_use_servers.discard(server)
            server.close()

    def start_worker(self, channel: int, log: int) -> int:
        """Fork a worker with these two descriptors, and return its process id."""
        return self._request(0, [channel, log])

    def end_worker(self, pid: int) -> int:
        """Kill a worker if it still runs, and return its exit code."""
        return self._request(pid, [])

    def _request(self, number: int, descriptors: list[int]) -> int:
        with self._lock:
            try:
                socket.send_fds(self._control, [number.to_bytes(8, "little")], descriptors)
                reply = self._control.recv(8)
            except OSError:
                reply = b""
            except BaseException:  # after an interruption between request and reply, later replies would not match
                self.close()
                raise
            if not reply:
                last_line = "" if self._closed else _end_of(self._log).rpartition("\n")[2]
                raise NotMeasured(f"{self.python} cannot run torch and NumPy: {last_line or 'it stopped'}")
            self._has_answered = True
            return int.from_bytes(reply, "little", signed=True)

    def close(self) -> None:
        self._closed = True
        for server in list(self._single_use_servers):
            server.close()
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if not self._has_answered:  # it is still importing torch
            self._process.kill()
        self._process.wait()
        self._control.close()
        self._log.close()


def launch(python: str, environment: dict[str, str], control: int, log: int, attached: bool) -> subprocess.Popen[bytes]:
    """Start `server.py`, which listens on the descriptor `control` and prints to `log`."""
    try:
        return subprocess.Popen(
            [python, str(Path(__file__).with_name("server.py")), str(control)],
            stdin=None if attached else subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            pass_fds=[control],
            start_new_session=True,  # Ctrl-C goes to the driver alone, which cleans up in order
        )
    except OSError as error:
        raise NotMeasured(f"cannot start {python}: {error.strerror}. Give a Python executable.") from None


def _workers_share_a_server() -> bool:
    default = "spawn" if sys.platform == "darwin" else "fork"  # Apple's GPU frameworks do not survive a later fork
    return os.environ.get("SPECTROBENCH_LAUNCH", default) != "spawn"


class Worker:
    """One fresh process, which carries out tasks."""

    def __init__(self, server: Server, timeout: float, memory_limit: float, starts_programs: bool) -> None:
        self._server = server
        self._starts_programs = starts_programs
        self._timeout = timeout
        self._memory_limit = memory_limit
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._exit_code: int | None = None
        self.on_import: Callable[[Imported], None] = lambda file: None
        self.on_progress: Callable[[ProgressEvent], None] = lambda event: None
        drivers_end, workers_end = socket.socketpair()
        self._connection = Connection(drivers_end.detach())
        with workers_end:
            log = 1 if server.attached else self._log.fileno()  # 1 is the driver's standard output
            self.process = psutil.Process(server.start_worker(workers_end.fileno(), log))

    def output(self) -> str:
        """Return what the worker has printed, or the start and the end of it if that is long."""
        descriptor = self._log.fileno()
        lines = os.pread(descriptor, 2 * KEPT_BYTES, 0).decode(errors="replace").strip().splitlines()
        if os.fstat(descriptor).st_size > 2 * KEPT_BYTES:
            last_lines = _end_of(self._log).splitlines()[1:]  # the first of them may be cut off
            lines = [*lines[: len(lines) // 2], "...", *last_lines]
        return "\n".join(map(printable, lines))

    def call(self, task: Task[Answer]) -> Answer:
        wait = self.start(task)
        return wait()

    def start(self, task: Task[Answer]) -> Callable[[], Answer]:
        """Send a task, and return the function that waits for its answer."""
        with contextlib.suppress(ConnectionError):  # if the worker has died, waiting tells why
            self._connection.send(task)
        return self._wait

    def _wait(self) -> Any:
        deadline = time.monotonic() + self._timeout
        while True:
            match self._receive(deadline):
                case Done(answer):
                    return answer
                case Raised(kind, description, refusal, frames):
                    raise WorkerError(kind, description, refusal, frames)
                case NotDone(error):
                    raise error
                case Imported() as file:
                    self.on_import(file)
                case event:
                    self.on_progress(event)
                    deadline = time.monotonic() + self._timeout

    def _receive(self, deadline: float) -> Message:
        try:
            while not self._connection.poll(POLL_SECONDS):
                self._enforce_limits(deadline)
                if self.process.status() == psutil.STATUS_ZOMBIE and not self._connection.poll():
                    raise EOFError  # the worker has died, but a child of its own still holds the channel open
            return self._connection.recv()
        except (EOFError, OSError, psutil.NoSuchProcess):
            raise self._cause_of_death() from None

    def _enforce_limits(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise WorkerError("timeout", f"timed out after {self._timeout:g} s. If it needs longer, raise `timeout`")
        held = self.process.memory_info().rss
        if self._starts_programs:
            with contextlib.suppress(psutil.Error):  # a program may end at any moment
                held += sum(child.memory_info().rss for child in self.process.children(recursive=True))
        # When the machine is nearly full, stop a large worker before the kernel picks a victim of its own.
        machine = host.memory()
        fills_the_machine = machine.available < 0.03 * machine.total and held > 0.25 * machine.total
        if held > self._memory_limit or fills_the_machine:
            raise WorkerError("out_of_memory", f"out of memory: stopped at {held / 1e9:.1f} GB")

    def _cause_of_death(self) -> WorkerError:
        self._exit_code = self._server.end_worker(self.process.pid)
        if self._exit_code >= 0:
            return WorkerError("crash", f"the process exited with status {self._exit_code}")
        number = -self._exit_code
        if number == signal.SIGKILL:
            return WorkerError("out_of_memory", "killed by SIGKILL, most likely for lack of memory")
        name = {each.value: each.name for each in signal.Signals}.get(number, f"signal {number}")
        frame = re.search(r'File "(.+)", line (\d+)', _end_of(self._log))  # faulthandler prints the innermost first
        place = f" at {Path(frame[1]).name}:{frame[2]}" if frame else ""
        return WorkerError("crash", f"crashed with {name}, {signal.strsignal(number)}{place}")

    def close(self) -> None:
        if self._exit_code is None:
            with contextlib.suppress(NotMeasured):  # a closed server has ended its workers itself
                self._exit_code = self._server.end_worker(self.process.pid)
        self._connection.close()
        self._log.close()


StartWorker = Callable[[], contextlib.AbstractContextManager[Worker]]  # each call starts a fresh process for one case


def _end_of(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    return os.pread(log.fileno(), KEPT_BYTES, max(0, size - KEPT_BYTES)).decode(errors="replace").strip()
