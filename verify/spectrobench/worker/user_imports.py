"""Making a worker import the user's code from the right place, and finding the files that a suite names."""

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from spectrobench.results import Imported, Sources, fingerprint
from spectrobench.worker.file_watcher import OUR_MODULES, FileWatcher

# `watch` sets these. A process in which it has not run uses the working tree, and reports nothing.
_sources = Sources(".", ())
_report: Callable[[Imported], None] | None = None


def in_project(path: str | Path, needed: bool = True) -> Path:
    """Return the version of a path in the working tree that this worker runs: the checkout's, if there is one.

    A `needed` file that a commit lacks is reported, which skips the case. The working tree's never stands in for it.
    """
    wanted = _sources.translate_named(str(path))
    if os.path.isfile(path) and not os.path.exists(wanted):
        if _sources.commit and needed:
            note_file(wanted)
        elif not _sources.commit:  # the copy in which the working tree was built has nothing that git ignores
            wanted.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):  # another worker was faster
                wanted.symlink_to(os.path.abspath(path))
    return wanted


def note_file(path: str | Path) -> None:
    """Report a file that counts as code although Python does not import it, such as a model or a program.

    Give the path that `in_project` returned. Report a file that is needed even if it does not exist.
    """
    if _report:
        place = _sources.place(str(path))
        if place == "elsewhere":  # unlike a module there, it is not temporary, so it must not change
            place = "installed"
        _report(Imported("", os.path.realpath(path), place, fingerprint(str(path), place), is_named=True))


def enter(sources: Sources, factories: Sequence[str]) -> None:
    """Set the working directory and the import path to those of the working tree, or of a commit's checkout."""
    cwd = sources.translate(sources.cwd)
    os.chdir(cwd if cwd.is_dir() else sources.checkout or sources.cwd)
    sys.path[:0] = [str(sources.translate(root)) for root in sources.roots + sources.other_roots]
    sys.dont_write_bytecode = True  # the tree is never touched
    if sources.checkout:
        sys.meta_path.insert(0, _CheckoutFinder(sources, [factory.partition(":")[0] for factory in factories]))


class _CheckoutFinder:
    """Loads a module from the checkout even if an editable install points into the working tree.

    A module that the checkout lacks cannot be imported. The exception is a factory's module, which is borrowed from
    the working tree, together with any package around it that the checkout lacks as well.
    """

    def __init__(self, sources: Sources, factory_modules: list[str]) -> None:
        self.sources = sources
        self.factory_modules = factory_modules
        self.borrowed: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.startswith(OUR_MODULES):
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        origin = spec.origin if spec and spec.has_location else None
        if origin and self.sources.place(origin) == "checkout":
            return spec
        wanted = self.sources.translate(origin) if origin else None
        in_tree = origin is not None and wanted != Path(origin)
        if wanted and in_tree and wanted.exists():
            return spec_from_file_location(name, wanted)
        holds_a_factory = any(f"{module}.".startswith(f"{name}.") for module in self.factory_modules)
        if holds_a_factory or name.rpartition(".")[0] in self.borrowed:
            from_tree = spec if in_tree else self._in_tree(name, path)
            if from_tree and (not spec or (from_tree.origin and self.sources.place(from_tree.origin) == "tree")):
                self.borrowed.add(name)
                return from_tree
        if in_tree:
            raise ModuleNotFoundError(f"{name} is in the working tree, but not in this commit", name=name)
        return spec

    def _in_tree(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        checkout, tree = str(self.sources.checkout), str(self.sources.tree)
        return PathFinder.find_spec(name, [each.replace(checkout, tree, 1) for each in path or self.sources.roots])


def watch(sources: Sources, report: Callable[[Imported], None]) -> FileWatcher:
    """From now on, report each file that counts as code."""
    global _sources, _report
    _sources, _report = sources, report
    return FileWatcher(sources, report)
