"""The user's project: the versions of its code that can be run, and the commit that a record may name."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Protocol

from spectrobench.errors import NotMeasured
from spectrobench.project import checkouts
from spectrobench.project.git import git, listed, locate, object_store, tracked
from spectrobench.project.provenance import Ledger, refuse_copies
from spectrobench.results import Report, Selection, Sources, Verdict, machine_name
from spectrobench.suite.case import Suite
from spectrobench.suite.load import shipped
from spectrobench.system import console

# Untracked files like these are inputs and outputs of a run, or what `pip install .` leaves behind.
NOT_CODE = re.compile(
    r"\.(ya?ml|wav|flac|json|xml|md|txt|log|out|html|pyc)$|\.egg-info/|(^|/)build/(lib|temp|bdist)[./]", re.IGNORECASE
)


class Python(Protocol):
    """The interpreter that a build step runs with."""

    python: str
    variables: dict[str, str]


def suite_file(key: str, top: Path) -> Path | None:
    """Find the file behind a suite's name in the records, if it is still there."""
    return top / key if os.path.isfile(top / key) else shipped().get(key)


class Project:
    def __init__(self, suite: Suite, repository: Path | None = None) -> None:
        self.suite, cwd = suite, Path.cwd()
        self.tree, self.head = locate(repository or cwd)
        top = self.tree or cwd
        configs = Path(str(files("spectrobench.configs"))).resolve()
        beside = [suite.path.parent] if suite.path and suite.path.parent != configs else []
        roots = [*(top / path for path in suite.paths), *beside, cwd, cwd / "src", top, top / "src"]
        self.sources = Sources(str(cwd), tuple(dict.fromkeys(map(str, roots))), str(top) if self.tree else None)
        # The suite's name in records: the same in every clone, and different for two files.
        self.suite_key = suite.path.stem if suite.path else suite.name
        if suite.path and beside:
            self.suite_key = os.path.relpath(suite.path, top) if suite.path.is_relative_to(top) else str(suite.path)
        self._blobs = tracked(self.tree) if self.tree else {}
        self.uncommitted = self._has_changes()
        self.failures: dict[str, Verdict] = {}  # those found so far, whatever happens next

    def report(
        self, environment: dict[str, str], verdicts: Iterable[Verdict], machine: str | None, required: Iterable[str]
    ) -> Report:
        """Of a run on the working tree."""
        cases = tuple(verdicts)
        about = machine_name(machine), self.head, self.uncommitted, tuple(required)
        return Report(self.suite.name, environment, cases, *about, selections=(self.selection(cases),))

    def selection(self, verdicts: Iterable[Verdict]) -> Selection:
        return Selection.of(self.suite_key, self.suite, {verdict.id for verdict in verdicts})

    def _has_changes(self) -> bool:
        if not (self.tree and self.head) or locate(self.tree)[1] != self.head:
            return True
        options = "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"
        return any(
            ".asv" not in Path(change[3:]).parts and not (change.startswith("??") and NOT_CODE.search(change[3:]))
            for change in listed(self.tree, "status", *options)
        )

    def check_provenance(self, ledger: Ledger, sources: Sources, may_be_installed: bool = False) -> None:
        """To be called before anything found about these sources is shown or stored. Raises `Unproven`."""
        ledger.require_unchanged()
        if not may_be_installed:
            refuse_copies(ledger, sources)
        if sources.commit:
            return
        if not self.uncommitted and (stranger := self._first_uncommitted(ledger.in_tree())):
            self.uncommitted = True
            console.warn(f"{stranger} was imported, and is not in the commit. This is a run of the working tree.")

    def _first_uncommitted(self, paths: list[Path]) -> Path | None:
        """`git status` does not see ignored files, those outside the tree, or an edit made since it was asked."""
        assert self.tree
        blobs = git(self.tree, "hash-object", "--stdin-paths", given="".join(f"{path}\n" for path in paths)).split()
        return next(
            (p for p, blob in zip(paths, blobs) if self._blobs.get(os.path.relpath(p, self.tree)) != blob), None
        )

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
    def code(self, interpreter: Python, commit: str | None = None) -> Iterator[Sources]:
        """A commit, or else the code as it is on disk. In a repository, a build step runs on a copy."""

        def built(folder: Path) -> str | None:
            return checkouts.build(self.suite.build, folder, interpreter.python, interpreter.variables)

        if not (self.tree and (commit or self.suite.build)):
            yield replace(self.sources, build_error=built(Path.cwd()))
            return
        with tempfile.TemporaryDirectory(prefix="spectrobench-") as scratch:
            copy = Path(scratch).resolve()
            if commit:
                checkouts.check_out(self.tree, object_store(self.tree), commit, copy)
            else:
                checkouts.copy_working_tree(self.tree, copy)
                self.uncommitted |= self._has_changes()
            yield replace(self.sources, checkout=str(copy), commit=commit, build_error=built(copy))
