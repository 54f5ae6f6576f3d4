"""Where a worker finds the user's code, be it the working tree or a checkout, and the files that it has loaded."""

import contextlib
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# Where a file lies: in our copy of the project, in the user's working tree, among installed packages, or anywhere else.
Place = Literal["checkout", "tree", "installed", "elsewhere"]


@dataclass(frozen=True)
class Sources:
    """Says where one version of the user's code lies.

    Its paths are strings, because a `Path` that one version of Python has pickled cannot be read by every other.
    """

    cwd: str
    roots: tuple[str, ...]  # the project's folders to import from
    tree: str | None = None  # the top of the repository, if there is one
    checkout: str | None = None  # a copy of it, which stands in for the tree
    commit: str | None = None  # what the checkout holds, unless that is a copy of the working tree
    other_roots: tuple[str, ...] = ()  # further folders to import from, which are not the project's
    build_error: str | None = None

    def place(self, path: str) -> Place:
        """Tell where a file lies. One in a virtual environment counts as installed, even if that is inside the tree."""
        real = Path(path).resolve()
        if {"site-packages", "dist-packages"} & set(real.parts) or real.is_relative_to(Path(os.__file__).parent):
            return "installed"
        if _is_program_of_a_virtual_environment(Path(path).absolute()):
            return "installed"
        if self.checkout and real.is_relative_to(self.checkout):
            return "checkout"
        folders = [Path(folder).resolve() for folder in (self.tree, *self.roots) if folder]
        # A symbolic link belongs to the project if either the link or its target lies there.
        is_own = any(each.is_relative_to(folder) for each in (real, Path(path).absolute()) for folder in folders)
        return "tree" if is_own else "elsewhere"

    def translate(self, path: str) -> Path:
        """Return the checkout's version of a path in the tree. Any other path is returned as it is."""
        real = Path(path).resolve()
        if self.tree and self.checkout and real.is_relative_to(self.tree) and self.place(path) == "tree":
            return self.checkout / real.relative_to(self.tree)
        return Path(path)

    def translate_named(self, path: str) -> Path:
        """Translate a path that a suite names. A link in the tree is not followed, since the commit's may differ."""
        written = Path(os.path.abspath(path))
        if self.tree and self.checkout and written.is_relative_to(self.tree) and self.place(path) == "tree":
            return self.checkout / written.relative_to(self.tree)
        return self.translate(path)


def _is_program_of_a_virtual_environment(path: Path) -> bool:
    return path.parent.name == "bin" and os.path.exists(path.parent.parent / "pyvenv.cfg")


@dataclass(frozen=True)
class Imported:
    """A file that a worker has loaded, or has given to another runtime or program."""

    module: str  # empty for a shared library, or a file that was loaded by its path
    path: str
    place: Place
    fingerprint: str | None  # None if the file does not exist
    is_named: bool = False  # the suite names it by its path, as it does a model, a program or a program's argument
    is_native: bool = False  # a shared library that the case itself loads, or a source file that it compiles

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_package(self) -> bool:
        return Path(self.path).name.startswith("__init__.")


def fingerprint(path: str, place: Place) -> str | None:
    """Return a string that changes when the file does, or None if the file is gone.

    Installed files are many and large, and an installer always writes them anew, so their size and date are enough.
    """
    with contextlib.suppress(OSError):
        if place == "installed":
            return f"{os.path.getsize(path)} {os.stat(path).st_mtime_ns}"
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return None
