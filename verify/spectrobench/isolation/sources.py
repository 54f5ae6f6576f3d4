"""Where a worker finds the user's code: the working tree, or a checkout that stands in for it."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType


@dataclass(frozen=True)
class Sources:
    """Paths are text, because pickled `Path` objects do not cross all Python versions."""

    cwd: str
    roots: tuple[str, ...]
    tree: str | None = None
    checkout: str | None = None

    def checked_out(self, tree: Path, checkout: Path) -> "Sources":
        return replace(self, tree=str(tree.resolve()), checkout=str(checkout))

    def translate(self, path: str) -> Path:
        """The checkout's version of a path in the tree. A virtual environment there is not the project."""
        real = Path(path).resolve()
        if self.tree and self.checkout and real.is_relative_to(self.tree):
            inside = real.relative_to(self.tree)
            prefix = Path(sys.base_prefix).resolve()
            installed = "site-packages" in inside.parts or (
                real.is_relative_to(prefix) and prefix.is_relative_to(self.tree)
            )
            if not installed and not real.is_relative_to(self.checkout):
                return self.checkout / inside
        return Path(path)

    def enter(self) -> None:
        cwd = self.translate(self.cwd)
        os.chdir(cwd if cwd.is_dir() else self.checkout or self.cwd)
        sys.path[:0] = [str(self.translate(root)) for root in self.roots]
        sys.dont_write_bytecode = True  # the tree is never touched
        if self.checkout:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """An editable install points into the working tree. Its modules must come from the checkout too."""
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if not (spec and spec.has_location and spec.origin):
            return spec
        wanted = self.translate(spec.origin)
        if wanted == Path(spec.origin):
            return spec
        if not wanted.exists():
            raise ModuleNotFoundError(f"{name} is in the working tree, but not in this commit", name=name)
        return spec_from_file_location(name, wanted)
