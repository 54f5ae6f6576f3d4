"""Reporting each module and shared library that a worker loads, and each source file that it has compiled."""

import contextlib
import ctypes
import functools
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ExtensionFileLoader, SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from spectrobench.results import Imported, Sources, fingerprint
from spectrobench.results.sources import Place

# Modules of the worker itself, some of which are imported late. They are never the code under test, or a commit's.
OUR_MODULES = f"{__package__}."
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".rs", ".f90")
SYSTEM_FOLDERS = ("/usr", "/lib", "/lib64", sys.prefix, sys.base_prefix)
_MAPS = Path("/proc/self/maps")
_MAPPED_CODE = re.compile(r" r-x. \S+ \S+ \S+ +(/.*?)(?: \(deleted\))?$", re.MULTILINE)
_COMPILERS_CACHE = re.compile(r"/(\.triton|torchinductor_[^/]*)/")
_CACHE_VARIABLES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")


class FileWatcher:
    """Patches Python's ways of loading code, for the rest of the process's life."""

    def __init__(self, sources: Sources, report: Callable[[Imported], None]) -> None:
        self._sources = sources
        self._report = report
        self._process = os.getpid()
        self._preloaded = {name.partition(".")[0] for name in sys.modules} | sys.stdlib_module_names
        self._libraries = _mapped_libraries()
        for loader in (SourceFileLoader, SourcelessFileLoader, ExtensionFileLoader):
            _call_within(loader, "exec_module", self._importing)
        _call_within(ctypes.CDLL, "__init__", self._opening)
        _call_within(subprocess.Popen, "__init__", self._starting)

    def note_new_libraries(self, opened_by_the_case: bool = False) -> None:
        """Report the libraries that came in unseen, as through cffi, or because another library needs them."""
        for path in sorted(_mapped_libraries() - self._libraries):
            self._note_library(path, is_native=opened_by_the_case or self._place_of_library(path) != "installed")

    @contextlib.contextmanager
    def _importing(self, loader: Any, module: ModuleType) -> Iterator[None]:
        name = loader.name if sys.modules.get(loader.name) is module else ""
        place = self._sources.place(loader.path)
        if name.startswith(OUR_MODULES) or (place == "installed" and name.partition(".")[0] in self._preloaded):
            self._libraries.add(os.path.realpath(loader.path))
        elif isinstance(loader, ExtensionFileLoader):
            is_part_of_an_installed_package = place == "installed" and "." in loader.name
            self._note_library(loader.path, not is_part_of_an_installed_package, name)
        elif name or (self._sources.tree and place in ("tree", "checkout")):  # compilers load from caches by path
            self._note(name, loader.path, place)
        yield

    @contextlib.contextmanager
    def _opening(self, _: Any, name: Any = None, *others: Any, **keywords: Any) -> Iterator[None]:
        if not name:  # the process itself
            yield
            return
        self.note_new_libraries()
        if os.path.isfile(name) and os.path.realpath(name) not in self._libraries:  # now, since loading it may crash
            self._note_library(os.fsdecode(name), is_native=True)
        yield
        self.note_new_libraries(opened_by_the_case=True)

    @contextlib.contextmanager
    def _starting(self, _: Any, args: Any = (), *others: Any, **keywords: Any) -> Iterator[None]:
        """A library that each process compiles anew is a new file each time, so its sources stand for it."""
        if isinstance(args, str):
            args = args.split()
        if isinstance(args, list | tuple):
            for word in (word for word in map(str, args) if word.endswith(SOURCE_SUFFIXES)):
                path = os.path.join(keywords.get("cwd") or "", word)
                place = self._sources.place(path)
                if place in ("tree", "checkout") and os.path.isfile(path):
                    self._note("", path, place, is_native=True)
        yield

    def _note_library(self, path: str, is_native: bool, module: str = "") -> None:
        self._libraries.add(os.path.realpath(path))
        if os.path.isfile(path) and not _is_in_a_compilers_cache(path):
            self._note(module, path, self._place_of_library(path), is_native)

    def _place_of_library(self, path: str) -> Place:
        place = self._sources.place(path)
        is_the_systems = any(Path(path).resolve().is_relative_to(folder) for folder in SYSTEM_FOLDERS)
        return "installed" if place == "elsewhere" and is_the_systems else place

    def _note(self, module: str, path: str, place: Place, is_native: bool = False) -> None:
        if os.getpid() == self._process:  # a child of the implementation must not write to the worker's channel
            self._report(Imported(module, os.path.realpath(path), place, fingerprint(path, place), is_native=is_native))


def _mapped_libraries() -> set[str]:
    """Return the files whose code this process has mapped. Only Linux lists them."""
    return set(_MAPPED_CODE.findall(os.fsdecode(_MAPS.read_bytes()))) if _MAPS.exists() else set()


def _is_in_a_compilers_cache(path: str) -> bool:
    """Triton and torch's compiler make these from Python code, which is itself watched, and may rewrite them."""
    caches = filter(None, map(os.environ.get, _CACHE_VARIABLES))
    return bool(_COMPILERS_CACHE.search(path)) or any(Path(path).is_relative_to(cache) for cache in caches)


def _call_within(owner: type, name: str, context: Callable[..., contextlib.AbstractContextManager[None]]) -> None:
    """Patch a method so that it runs within a context, which is given the same arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: Any, **keywords: Any) -> Any:
        with context(*arguments, **keywords):
            return original(*arguments, **keywords)

    setattr(owner, name, method)
