"""The user's project: its git state, and copies of it to import from. Its tree and index are only read."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from importlib.resources import files
from pathlib import Path

from spectrobench.errors import BuildFailed, NotMeasured, one_line
from spectrobench.isolation.sources import Sources
from spectrobench.run_report import Report, machine_name
from spectrobench.suite.case import Suite
from spectrobench.verdict import Verdict

# Untracked files of these kinds are inputs and outputs of a run, not code that it measures.
NOT_CODE = {".yaml", ".yml", ".wav", ".flac", ".json", ".xml", ".md", ".txt", ".log", ".out", ".html", ".pyc"}


def git(folder: Path, *arguments: str) -> str:
    # A git hook exports these for the user's repository; here they would aim a checkout at it.
    inherited = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")}
    environment = inherited | {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True)
    except FileNotFoundError:
        raise NotMeasured("git is not installed") from None
    if done.returncode:
        raise NotMeasured(f"git {arguments[0]} failed: {one_line(os.fsdecode(done.stderr))}")
    return os.fsdecode(done.stdout).rstrip("\n")


def locate(folder: Path) -> tuple[Path | None, str | None]:
    """The top of the repository around a folder and its HEAD, as far as they exist."""
    tree = head = None
    with contextlib.suppress(NotMeasured):
        tree = Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
        head = git(tree, "rev-parse", "--verify", "HEAD")
    return tree, head


class Project:
    def __init__(self, suite: Suite, repository: Path | None = None) -> None:
        self.suite, cwd = suite, Path.cwd()
        self.tree, self.head = locate(repository or cwd)
        top = self.tree or cwd
        shipped = Path(str(files("spectrobench.configs"))).resolve()
        beside = [suite.path.parent] if suite.path and suite.path.parent != shipped else []
        roots = [*(top / path for path in suite.paths), *beside, cwd, cwd / "src", top, top / "src"]
        self.sources = Sources(str(cwd), tuple(dict.fromkeys(map(str, roots))))
        self.uncommitted = self._has_uncommitted_code()

    def report(
        self, environment: dict[str, str], verdicts: Iterable[Verdict], machine: str | None, required: Iterable[str]
    ) -> Report:
        """Of a run on the working tree."""
        about = machine_name(machine), self.head, self.uncommitted, tuple(required)
        return Report(self.suite.name, environment, tuple(verdicts), *about)

    def _has_uncommitted_code(self) -> bool:
        if not (self.tree and self.head):
            return True
        changes = git(self.tree, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        for change in filter(None, changes.split("\0")):
            path = Path(change[3:])
            if ".asv" not in path.parts and not (change.startswith("??") and path.suffix.lower() in NOT_CODE):
                return True
        # A factory that git ignores, or that lies beside a suite outside the repository, is in no commit.
        tracked = {self.tree / name for name in git(self.tree, "ls-files", "-z", "--recurse-submodules").split("\0")}
        for module in {case.implementation.factory.partition(":")[0] for case in self.suite.cases}:
            *packages, name = module.split(".")
            spec = PathFinder.find_spec(name, [str(Path(root, *packages)) for root in self.sources.roots])
            if spec and spec.origin and Path(spec.origin).resolve() not in tracked:
                return True
        return False

    def resolve(self, revision: str) -> str:
        if not self.tree:
            raise NotMeasured(f"{Path.cwd()} is not in a git repository, so there is no revision {revision}")
        try:
            return git(self.tree, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        except NotMeasured:
            shallow = git(self.tree, "rev-parse", "--is-shallow-repository") == "true"
            remedy = "Check the name, or fetch it"
            if shallow:
                remedy = "This clone is shallow: run `git fetch --unshallow --tags`, or check out with fetch-depth: 0"
            raise NotMeasured(f"unknown revision {revision}. {remedy}") from None

    @contextlib.contextmanager
    def working_tree(self, python: str = sys.executable) -> Iterator[Sources]:
        """The code as it is on disk. A build step runs on a copy."""
        if not (self.suite.build and self.tree):
            _build(self.suite.build, Path.cwd(), python)
            yield self.sources
            return
        with self._copy(self.head) as copy:
            for name in git(copy, "ls-files", "-z").split("\0"):
                if name and not (copy / name).is_dir():
                    (copy / name).unlink()
            for name in git(self.tree, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
                source = self.tree / name
                if source.is_symlink() or source.is_file():
                    (copy / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(source, copy / name, follow_symlinks=False)
            _build(self.suite.build, copy, python)
            yield self.sources.checked_out(self.tree, copy)

    @contextlib.contextmanager
    def at(self, commit: str, python: str = sys.executable) -> Iterator[Sources]:
        assert self.tree
        with self._copy(commit) as copy:
            _build(self.suite.build, copy, python)
            yield self.sources.checked_out(self.tree, copy)

    @contextlib.contextmanager
    def _copy(self, commit: str | None) -> Iterator[Path]:
        """A repository of its own that borrows the user's objects, so nothing is registered in theirs."""
        assert self.tree
        with tempfile.TemporaryDirectory(prefix="spectrobench-") as scratch:
            copy, store = Path(scratch).resolve(), self.tree / git(self.tree, "rev-parse", "--git-common-dir")
            git(copy, "init", "--quiet", "--template=")
            (copy / ".git/objects/info/alternates").write_text(str(store / "objects"))
            if (store / "shallow").exists():
                shutil.copy(store / "shallow", copy / ".git")
            if commit:
                git(copy, "checkout", "--quiet", "--detach", commit)
            if (copy / ".gitmodules").exists():
                git(copy, "submodule", "--quiet", "update", "--init", "--recursive")
            yield copy


def _build(commands: tuple[str, ...], folder: Path, python: str) -> None:
    environment = os.environ | {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ.get('PATH', '')}"}
    for command in commands:
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                command, shell=True, cwd=folder, env=environment, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
            try:
                code = process.wait()
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            if code:
                log.seek(0)
                said = one_line(log.read()[-600:].decode(errors="replace"))
                raise BuildFailed(f"the build step `{one_line(command)}` exited with {code}: {said}")
