"""Starting fork servers, and talking to their workers under a time and memory limit."""

import contextlib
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

# With glibc's moving thresholds, page faults make one transform read 0.74 to 1.48 times itself under load.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20)}
# The oracle's BLAS and torch's compiler stay on the one core that a worker is counted for.
SINGLE_CORE = {"OPENBLAS_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
START_TIMEOUT = 300
POLL = 0.05
KEPT_BYTES = 16384  # of each end of what a worker prints


class WorkerError(Exception):
    """A task raised, crashed, hung or outgrew its memory."""

    def __init__(
        self, kind: VerdictKind, reason: str, refusal: Refusal | None = None, frames: tuple[str, ...] = ()
    ) -> None:
        super().__init__(reason)
        self.kind, self.refusal, self.frames = kind, refusal, frames


def forking() -> bool:
    """Apple's GPU frameworks do not survive a fork after import."""
    return os.environ.get("SPECTROBENCH_LAUNCH", "spawn" if sys.platform == "darwin" else "fork") != "spawn"


class Server:
    """Starts in the background. Closing it, or dying, ends all its workers."""

    def __init__(
        self, python: str = sys.executable, variables: Mapping[str, str] | None = None, attached: bool = False
    ) -> None:
        """The workers of one that is `attached` read our standard input, and write to our standard output."""
        self.python, self.variables, self.attached = python, dict(variables or {}), attached
        self._lock, self._log = threading.Lock(), tempfile.TemporaryFile()  # noqa: SIM115
        self._control, theirs = socket.socketpair()
        self._control.settimeout(START_TIMEOUT)
        self._spawned: set[Server] = set()
        self._started = self._closed = False
        try:
            self._process = subprocess.Popen(
                [python, str(Path(__file__).with_name("server.py")), str(theirs.fileno())],
                stdin=None if attached else subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=ALLOCATOR | SINGLE_CORE | dict(os.environ) | self.variables,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C goes to the client, which cleans up in order
            )
        except OSError as error:
            raise NotMeasured(f"cannot start {python}: {error.strerror}. Give a Python executable.") from None
        finally:
            theirs.close()

    def worker_for(self, case: Case, sources: Sources) -> contextlib.AbstractContextManager["Worker"]:
        return self.worker(sources, case.timeout, case)

    @contextlib.contextmanager
    def worker(self, sources: Sources, timeout: float, case: Case | None = None) -> Iterator["Worker"]:
        memory = case.memory_limit if case else float("inf")
        with contextlib.ExitStack() as stack:
            server = self
            if not forking() and not self._closed:  # a new interpreter for each worker
                server = stack.enter_context(contextlib.closing(Server(self.python, self.variables, self.attached)))
                self._spawned.add(server)
                stack.callback(self._spawned.discard, server)
            worker = stack.enter_context(contextlib.closing(Worker(server, timeout, memory)))
            worker.call(Enter(sources, case.factories, case.device_type != "cuda") if case else Enter(sources))
            yield worker

    def request(self, pid: int, descriptors: list[int]) -> int:
        with self._lock:
            try:
                socket.send_fds(self._control, [pid.to_bytes(8, "little")], descriptors)
                reply = self._control.recv(8)
            except OSError:
                reply = b""
            except BaseException:  # interrupted between request and reply: later replies would not match
                self.close()
                raise
            if not reply:
                said = "" if self._closed else "".join(_tail(self._log).splitlines()[-1:])
                raise NotMeasured(f"{self.python} cannot run torch and NumPy: {said or 'it stopped'}")
            self._started = True
            return int.from_bytes(reply, "little", signed=True)

    def close(self) -> None:
        self._closed = True
        for server in list(self._spawned):
            server.close()
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        if not self._started:  # still importing torch
            self._process.kill()
        self._process.wait()
        self._control.close()
        self._log.close()


class Worker:
    """One fresh process, which carries out tasks."""

    def __init__(self, server: Server, timeout: float, memory: float) -> None:
        self._server, self._timeout, self._memory = server, timeout, memory
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        with theirs:
            output = 1 if server.attached else self._log.fileno()
            self.process = psutil.Process(server.request(0, [theirs.fileno(), output]))
        self._exit_code: int | None = None
        self.on_import: Callable[[Imported], None] = lambda file: None
        self.on_progress: Callable[[ProgressEvent], None] = lambda event: None

    def output(self) -> str:
        """The start and the end of what it has printed."""
        is_long = os.fstat(self._log.fileno()).st_size > 2 * KEPT_BYTES
        lines = os.pread(self._log.fileno(), 2 * KEPT_BYTES, 0).decode(errors="replace").strip().splitlines()
        lines = [*lines[: len(lines) // 2], "...", *_tail(self._log).splitlines()[1:]] if is_long else lines
        return "\n".join(map(printable, lines))

    def call(self, task: Task[Answer]) -> Answer:
        return self.start(task)()

    def start(self, task: Task[Answer]) -> Callable[[], Answer]:
        """Returns the call that waits for the answer."""
        with contextlib.suppress(ConnectionError):  # waiting says why it died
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
            while not self._connection.poll(POLL):
                if time.monotonic() > deadline:
                    raise WorkerError(
                        "timeout", f"timed out after {self._timeout:g} s. If it needs longer, raise `timeout`"
                    )
                if self.process.memory_info().rss > self._memory or _machine_is_full(self.process):
                    held = self.process.memory_info().rss / 1e9
                    raise WorkerError("out_of_memory", f"out of memory: stopped at {held:.1f} GB")
                if self.process.status() == psutil.STATUS_ZOMBIE and not self._connection.poll():
                    raise EOFError  # a child of its own still holds the channel open
            return self._connection.recv()
        except (EOFError, OSError, psutil.NoSuchProcess):
            raise self._cause_of_death() from None

    def _cause_of_death(self) -> WorkerError:
        code = self._exit_code = self._server.request(self.process.pid, [])
        if code >= 0:
            return WorkerError("crash", f"the process exited with status {code}")
        if code == -signal.SIGKILL:
            return WorkerError("out_of_memory", "killed by SIGKILL, most likely for lack of memory")
        frames = re.findall(r'File "(.+)", line (\d+)', _tail(self._log))
        place = f" at {Path(frames[0][0]).name}:{frames[0][1]}" if frames else ""
        name = {each.value: each.name for each in signal.Signals}.get(-code, f"signal {-code}")
        return WorkerError("crash", f"crashed with {name}, {signal.strsignal(-code)}{place}")

    def close(self) -> None:
        if self._exit_code is None:
            with contextlib.suppress(NotMeasured):  # a closed server has ended its workers itself
                self._exit_code = self._server.request(self.process.pid, [])
        self._connection.close()
        self._log.close()


def _machine_is_full(process: psutil.Process) -> bool:
    """Stop a large worker before the kernel picks a victim of its own."""
    memory = host.memory()
    return memory.available < 0.03 * memory.total and process.memory_info().rss > 0.25 * memory.total


def _tail(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    return os.pread(log.fileno(), KEPT_BYTES, max(0, size - KEPT_BYTES)).decode(errors="replace").strip()
