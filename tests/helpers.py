"""Cases, in-process verification and scratch repositories."""

import atexit
import contextlib
import functools
import io
import itertools
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import psutil
import torch

import preloaded
from spectrobench.cli import main
from spectrobench.results import Check, Sources
from spectrobench.results.messages import Identify, Verify, VerifySmall
from spectrobench.suite.checks import Tier, in_tier
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.verification import client
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.judgement import judge
from spectrobench.verification.verifier import Verifier
from spectrobench.worker import tasks
from spectrobench.worker.checks import asking

ROOT = Path(__file__).parents[1]
_ENVIRONMENT = dict(os.environ)  # before any test changes it
SOURCES = Sources(str(ROOT), (str(ROOT / "tests"),))


def make_suite(factory=None, transform="spectrogram", params=None, declares=None, **settings):
    benchmark = {"transform": transform, "params": {"n_fft": 128} if params is None else params, **settings}
    benchmark["input"] = {"batch": 4, "samples": 4000, **settings.get("input", {})}
    if factory:
        benchmark["implementations"] = {"mine": {"factory": factory, **(declares or {})}}
    return build(Document("test", {"benchmarks": {"bench": benchmark}}), None, Path.cwd())


def make_case(*arguments, **keywords):
    (case,) = make_suite(*arguments, **keywords).cases
    return case


# Checks of shapes and of state, which take most of a small case's time. Seeds and settings hardly bear on them.
STRUCTURAL = {"shapes", "views", "live_results", "non_finite", "process", "life"}
# With these left out too, what remains is where rounding could raise a false alarm.
NOT_NUMERICAL = STRUCTURAL | {"determinism", "purity", "zero_gradient", "layout", "ranks", "finite_differences"}


def check_here(case, gradcheck=False, without=STRUCTURAL):
    """Verify in this process, without the checks named in `without` and those that need a second process."""
    messages = []
    try:
        with mock.patch.object(asking, "in_tier", lambda tier: [q for q in in_tier(tier) if q.name not in without]):
            tasks.Executor(messages.append).perform(VerifySmall(case) if gradcheck else Verify(case))
        return judge(case, [message for message in messages if isinstance(message, Check)])
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_deterministic_debug_mode("default")


def identify(case):
    return tasks.Executor(lambda message: None).perform(Identify(case, {"bank": "bank.npy", "window": "window.npy"}))


def check_fully(case):
    return check_here(case, without=())


def check_with(case, *names):
    """The verdict of the core checks and of these alone."""
    return check_here(case, without={check.name for check in in_tier(Tier.DEFAULT)} - set(names))


def check_only(case, name):
    return check_with(case, name).check(name)


def check_seed(case):
    """Verify one of many seeds. The first two get every check, and the rest those where rounding matters."""
    return check_here(case, without=NOT_NUMERICAL if case.seed > 1 else ())


def renamed(verdict, **names):
    return replace(verdict, case=replace(verdict.case, **names))


def failed(verdict):
    return {check.name for check in verdict.checks if check.status == "fail"}


@functools.cache
def shared_interpreter():
    atexit.register((started := Interpreter(variables={"CUDA_VISIBLE_DEVICES": ""})).close)
    return started


@functools.cache
def preloaders():
    """Start the two long-lived processes of `preloaded.py`, and return the paths of their sockets."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    paths = [os.path.join(folder, name) for name in ("first", "second")]
    environment = client.ALLOCATOR | client.SINGLE_CORE | _ENVIRONMENT
    for path in paths:
        with socket.create_server(path, family=socket.AF_UNIX) as listener:
            command = [sys.executable, "-P", preloaded.__file__, "listen", str(listener.fileno())]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, pass_fds=[listener.fileno()])
        atexit.register(process.stdin.close)
    return os.pathsep.join(paths)


@functools.cache
def programs():
    """Return a folder with `spectrobench` and `asv` commands whose fork servers come from `preloaders`."""
    folder = Path(preloaders().split(os.pathsep)[0]).parent
    for name in ("spectrobench", "asv"):
        command = shlex.join(["env", f"{preloaded.SOCKETS}={preloaders()}", sys.executable, "-P", preloaded.__file__])
        (folder / name).write_text(f'#!/bin/sh\nexec {command} run {name} "$@"\n')
        (folder / name).chmod(0o755)
    return folder


def verify_on(python, *arguments, suite=None, **keywords):
    suite = suite or make_suite(*arguments, **keywords)
    verdicts = [each.verdict for each in Verifier(python, SOURCES, suite).verify(suite.cases, None)]
    # Otherwise a test that expects no cause, or no failure, would pass on a crash of ours.
    assert [verdict.reason for verdict in verdicts if verdict.was_prevented] == []
    assert [verdict.failure.diagnosis_error for verdict in verdicts if verdict.failure.diagnosis_error] == []
    return verdicts


class Runtime:
    """Fork servers that see a CUDA device, real or simulated."""

    sources = SOURCES

    def __init__(self, variables):
        self.variables, self.interpreter = variables, Interpreter(variables=variables)
        self.close = self.interpreter.close

    @property
    def is_simulated(self):
        return self.interpreter.card("cuda").name == "simulated"

    def verify(self, *arguments, devices="cuda", **keywords):
        return verify_on(self.interpreter, *arguments, devices=devices, **keywords)


class Folder:
    """A user's directory, with its own home and temporary folders."""

    def __init__(self, parent):
        self.path, self.temporary = parent / "project", parent / "tmp"
        self.path.mkdir()
        self.temporary.mkdir()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SPECTROBENCH", "GIT_"))}
        identity = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        self.env = inherited | identity | {"HOME": str(parent), "TMPDIR": str(self.temporary)}
        self.env |= {"SPECTROBENCH_MACHINE": "host", "CUDA_VISIBLE_DEVICES": "", "SPECTROBENCH_BUDGET": "0"}

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))

    def start(self, module, *arguments, **env):
        """Start the command exactly as a user would."""
        return self._start(["-m", module, *arguments], env)

    def start_preloaded(self, module, *arguments, **env):
        """Start the command in a process of its own, with fork servers that have torch imported already."""
        return self._start([preloaded.__file__, "run", module, *arguments], {preloaded.SOCKETS: preloaders()} | env)

    def _start(self, arguments, env):
        # A background job ignores SIGINT, and would hand that down.
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return subprocess.Popen(
                [sys.executable, "-P", *map(str, arguments)], cwd=self.path, env=self.env | env,
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True,
                text=True,
            )  # fmt: skip
        finally:
            signal.signal(signal.SIGINT, inherited)

    def shell(self, line):
        """`$SB` is the command."""
        env = self.env | {"SB": str(programs() / "spectrobench")}
        return subprocess.run(["bash", "-c", line], cwd=self.path, env=env, capture_output=True, text=True)

    def run(self, module, *arguments, expect=0, **env):
        process = self.start_preloaded(module, *arguments, **env)
        output = process.communicate(timeout=400)[0]
        assert process.returncode == expect, output
        assert "Traceback" not in output, output
        return output

    def stop_once(self, mark, process, number=signal.SIGINT):
        """Signal the process when it has made the file `mark`. Returns its output and the children that it had."""
        while not mark.exists():
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.1)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        try:
            return process.communicate(timeout=60)[0], children
        finally:
            process.kill()

    def spectrobench(self, *arguments, **options):
        return self.run("spectrobench", *arguments, **options)

    def call(self, *arguments, expect=0, on=None, our_fault=False):
        """The command in this process, on the shared fork servers. Starting two of its own takes far longer."""
        shared, output = on or shared_interpreter(), io.StringIO()
        with (
            contextlib.chdir(self.path),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
            mock.patch.dict(os.environ, self.env, clear=True),
            mock.patch("spectrobench.cli.execution.Interpreter", lambda: shared),
            mock.patch("spectrobench.cli.explain.Interpreter", lambda variables: shared),
            mock.patch("spectrobench.cli.identify.Interpreter", lambda: shared),
            mock.patch.object(shared, "close"),
        ):
            assert main(list(map(str, arguments))) == expect, output.getvalue()
        assert ("spectrobench itself failed" in output.getvalue()) == our_fault, output.getvalue()
        return output.getvalue()

    def identified(self, *arguments, **options):
        """Return the suite that `identify` prints, without its progress."""
        with mock.patch("spectrobench.system.console.tell"):
            return self.call("identify", *arguments, **options)

    def asv(self, *arguments, **options):
        return self.run("asv", *arguments, **options)

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.path, env=self.env, text=True).strip()

    def commit(self):
        if not (self.path / ".git").exists():
            self.git("init", "--quiet")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "change")
        return self.git("rev-parse", "HEAD")

    def json(self, name):
        def refuse(token):
            raise AssertionError(f"{token} is not JSON")

        return json.loads((self.path / name).read_text(), parse_constant=refuse)

    def verdicts(self, commit):
        """The stored status of each n_fft on the CPU."""
        (path,) = self.path.glob(f".asv/results/host/{commit[:8]}-*.verdicts")
        return {c["params"]["n_fft"]: c["status"] for c in self.json(path)["cases"] if c["device"] == "cpu"}

    def page(self):
        """The report's own text, without its scripts."""
        return (self.path / ".asv/html/report.html").read_text().partition("</main>")[0]

    def configure(self, **keys):
        self.write("asv.conf.json", json.dumps(self.json("asv.conf.json") | keys))

    def stored(self, commit):
        """asv's results for a commit, as {benchmark: {n_fft: value}} on the CPU."""
        (path,) = self.path.glob(f".asv/results/host/{commit[:8]}-*.json")
        found = {}
        for name, (values, params, *_) in json.loads(path.read_text())["results"].items():
            cells = zip(itertools.product(*params), values or itertools.repeat(None))
            found[name] = {int(key[0]): value for key, value in cells if key[1] == "'cpu'"}
        return found


# A user's module. `fault` in the source, or $FAULT, says what goes wrong at n_fft 64.
FEATURES = """
import os, pathlib, time
import torchaudio

def build(n_fft):
    right = torchaudio.transforms.Spectrogram(n_fft)
    fault = os.environ.get("FAULT", "{fault}") if n_fft == 64 else ""

    def call(x):
        y = right(x)
        x.calls = getattr(x, "calls", 0) + 1
        is_late = x.calls > 30  # only timing passes one tensor that often
        if fault == "gradient":
            return y + (y - y.detach()) / 100
        if fault == "slow":
            time.sleep(0.01)
        if "STALL" in os.environ and not fault and is_late:
            pathlib.Path(os.environ["STALL"]).touch()
            time.sleep(600)
        if fault == "tires" and is_late:
            return y * 1.01
        if fault == "once" and is_late and not pathlib.Path(os.environ["MARK"]).exists():
            pathlib.Path(os.environ["MARK"]).touch()
            raise NotImplementedError("only this once")
        return y

    return call
"""
# Tests of the commands gain nothing from other shapes, which take most of a small case's time.
ONE_SHAPE = {"unsupported": "other_shapes"}
SUITE = """
benchmarks:
  spec:
    transform: spectrogram
    implementations: {mine: {factory: "mylib.features:build", unsupported: other_shapes}}
    params: {n_fft: [64, 128]}
    input: {batch: 1, samples: 1000}
    devices: [cpu, cuda]
"""


def adopt(folder):
    """A repository with a package under src/, taken through `init`. Returns its first commit."""
    folder.git("init", "--quiet")
    folder.call("init")
    folder.write("spectrobench.yaml", SUITE)
    folder.write("src/mylib/__init__.py", "")
    return change(folder, "")


def change(folder, fault):
    folder.write("src/mylib/features.py", FEATURES.format(fault=fault))
    return folder.commit()
