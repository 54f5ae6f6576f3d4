"""The user's project: the versions of its code that can be built and run, and the commit that a record may name."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Protocol

from spectrobench.errors import NotMeasured, one_line
from spectrobench.project.git import check_out, copy_working_tree, git, git_entries, locate, tracked_files
from spectrobench.project.provenance import Ledger, refuse_copies
from spectrobench.results import Imported, Report, Selection, Sources, Verdict, machine_name
from spectrobench.suite.case import Suite
from spectrobench.suite.load import shipped
from spectrobench.system import console

# Untracked files like these are inputs and outputs of a run, or what `pip install .` leaves behind.
NOT_CODE = re.compile(
    r"\.(ya?ml|wav|flac|json|xml|md|txt|log|out|html|pyc)$|\.egg-info/|(^|/)build/(lib|temp|bdist)[./]", re.IGNORECASE
)
BUILD_LOG_TAIL = 600  # bytes of a failed build's output that are shown


class Python(Protocol):
    """The interpreter that a build step runs with."""

    python: str  # the path of its executable
    variables: dict[str, str]  # added to its environment


def suite_file(key: str, top: Path) -> Path | None:
    """Find the file behind a suite's name in the records, if it is still there."""
    return top / key if os.path.isfile(top / key) else shipped().get(key)


class Project:
    """The code in and around the current folder, as one command sees it."""

    def __init__(self, suite: Suite, repository: Path | None = None) -> None:
        self.suite = suite
        cwd = Path.cwd()
        self.tree, self.head = locate(repository or cwd)
        top = self.tree or cwd
        self.sources = Sources(str(cwd), _import_roots(suite, cwd, top), str(top) if self.tree else None)
        self.suite_key = _suite_key(suite, top)
        self._tracked = tracked_files(self.tree) if self.tree else {}
        self.uncommitted = self._has_changes()
        self.failures: dict[str, Verdict] = {}  # by case id. They are reported even if the command is stopped

    def report(
        self, environment: dict[str, str], verdicts: Iterable[Verdict], machine: str | None, required: Iterable[str]
    ) -> Report:
        """Return the report of a run on the working tree."""
        verdicts = tuple(verdicts)
        return Report(
            suite=self.suite.name,
            environment=environment,
            cases=verdicts,
            machine=machine_name(machine),
            commit=self.head,
            uncommitted=self.uncommitted,
            required=tuple(required),
            selections=(self.selection(verdicts),),
        )

    def selection(self, verdicts: Iterable[Verdict]) -> Selection:
        return Selection.of(self.suite_key, self.suite, {verdict.id for verdict in verdicts})

    def _has_changes(self) -> bool:
        """Return whether the code on disk differs from the commit that was HEAD when the command started."""
        if not (self.tree and self.head):
            return True
        _, head_now = locate(self.tree)
        if head_now != self.head:
            return True
        options = "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"
        return any(map(_is_change_of_code, git_entries(self.tree, "status", *options)))

    def check_provenance(self, ledger: Ledger, sources: Sources, may_be_installed: bool = False) -> None:
        """Raise `Unproven` unless the files that ran are those that a record would name.

        Call this before anything that was found about these sources is shown or stored.
        """
        ledger.require_unchanged()
        if not may_be_installed:
            refuse_copies(ledger, sources)
        if sources.commit or self.uncommitted:
            return
        file = self._first_uncommitted(ledger.in_place("tree") + self._copied_but_untracked(ledger, sources))
        if file:
            self.uncommitted = True
            verb = "used" if file.is_named or file.is_native else "imported"
            console.warn(f"{file.path} was {verb}, and is not in the commit. This is a run of the working tree.")

    def _copied_but_untracked(self, ledger: Ledger, sources: Sources) -> list[Imported]:
        """Return the named files that a build's copy has from the tree, although their names do not look like code."""
        named = [file for file in ledger.in_place("checkout") if file.is_named]
        if not (self.tree and named):
            return []
        untracked = set(git_entries(self.tree, "ls-files", "--others", "--exclude-standard"))
        by_name = {os.path.relpath(file.path, sources.checkout): file for file in named}
        return [replace(file, path=str(self.tree / name)) for name, file in by_name.items() if name in untracked]

    def _first_uncommitted(self, files: list[Imported]) -> Imported | None:
        """Find a file that `git status` missed: one that is ignored, lies outside the tree, or was edited since."""
        assert self.tree
        paths = "".join(f"{file.path}\n" for file in files)
        hashes = git(self.tree, "hash-object", "--stdin-paths", stdin=paths).split()
        for file, on_disk in zip(files, hashes):
            if self._tracked.get(os.path.relpath(file.path, self.tree)) != on_disk:
                return file
        return None

    def resolve(self, revision: str) -> str:
        """Return the hash of the commit that a revision names, or raise `NotMeasured` with a remedy."""
        if not self.tree:
            raise NotMeasured(f"{Path.cwd()} is not in a git repository, so there is no revision {revision}")
        try:
            return git(self.tree, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        except NotMeasured:
            remedy = "Check the name, or fetch it"
            if git(self.tree, "rev-parse", "--is-shallow-repository") == "true":
                remedy = "This clone is shallow: run `git fetch --unshallow --tags`, or check out with fetch-depth: 0"
            raise NotMeasured(f"unknown revision {revision}. {remedy}") from None

    def built_with(self, sources: Sources, steps: tuple[str, ...], interpreter: Python) -> Sources:
        """Build a checkout again with other steps than the suite's."""
        assert sources.checkout
        return replace(sources, build_error=_build(steps, Path(sources.checkout), interpreter))

    @contextlib.contextmanager
    def code(self, interpreter: Python, commit: str | None = None) -> Iterator[Sources]:
        """Build a commit, or else the code as it is on disk, and yield where workers find it.

        In a repository the build runs on a copy, which is deleted on exit.
        """
        needs_a_copy = commit or self.suite.build
        if not (self.tree and needs_a_copy):
            yield replace(self.sources, build_error=_build(self.suite.build, Path.cwd(), interpreter))
            return
        with tempfile.TemporaryDirectory(prefix="spectrobench-") as scratch:
            copy = Path(scratch).resolve()
            if commit:
                check_out(self.tree, commit, copy)
            else:
                copy_working_tree(self.tree, copy)
                self.uncommitted |= self._has_changes()
            build_error = _build(self.suite.build, copy, interpreter)
            yield replace(self.sources, checkout=str(copy), commit=commit, build_error=build_error)


def _is_shipped(suite_path: Path) -> bool:
    return suite_path.parent == Path(str(files("spectrobench.configs"))).resolve()


def _import_roots(suite: Suite, cwd: Path, top: Path) -> tuple[str, ...]:
    """Return the folders that the user's modules are imported from, in order."""
    roots = [top / path for path in suite.paths]
    if suite.path and not _is_shipped(suite.path):
        roots.append(suite.path.parent)
    roots += [cwd, cwd / "src", top, top / "src"]
    return tuple(dict.fromkeys(map(str, roots)))


def _suite_key(suite: Suite, top: Path) -> str:
    """Return a suite's name in records. It is the same in every clone, and differs between any two files."""
    if not suite.path:
        return suite.name
    if _is_shipped(suite.path):
        return suite.path.stem
    return os.path.relpath(suite.path, top) if suite.path.is_relative_to(top) else str(suite.path)


def _is_change_of_code(status_entry: str) -> bool:
    """Judge one entry of `git status --porcelain`, which is two letters, a space and a path."""
    path = status_entry[3:]
    if ".asv" in Path(path).parts:
        return False
    is_untracked = status_entry.startswith("??")
    return not (is_untracked and NOT_CODE.search(path))


def _build(commands: tuple[str, ...], folder: Path, interpreter: Python) -> str | None:
    """Run a suite's build steps, with the interpreter first on the path. If one fails, return why."""
    environment = {**os.environ, **interpreter.variables}
    environment["PATH"] = f"{Path(interpreter.python).parent}{os.pathsep}{environment.get('PATH', '')}"
    for command in commands:
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                command, shell=True, cwd=folder, env=environment, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
            try:
                code = process.wait()
            finally:  # nothing that the step started may outlive it
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            if code:
                log.seek(0)
                output = one_line(log.read()[-BUILD_LOG_TAIL:].decode(errors="replace"))
                return f"the build step `{one_line(command)}` exited with {code}: {output}"
    return None
