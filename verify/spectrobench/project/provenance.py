"""Which files each case ran, and whether they are the ones that a record would name."""

import functools
import importlib.metadata
import json
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath
from urllib.parse import unquote, urlparse

from spectrobench.errors import Unproven
from spectrobench.project.git import tracked_files
from spectrobench.results import Imported, Sources, fingerprint
from spectrobench.results.sources import Place
from spectrobench.suite.case import Case
from spectrobench.suite.kinds import KINDS

RUNTIMES = {kind.runtime for kind in KINDS.values() if kind.runtime}


class Ledger:
    """Records the files that the workers have loaded, for one version of the user's code.

    Several threads add to it, so its dictionaries are copied to lists before they are looped over.
    """

    def __init__(self) -> None:
        self._started = time.time()
        self._files: dict[str, Imported] = {}  # by path, as first loaded by any worker
        self._verified: dict[str, dict[str, Imported]] = {}  # by case and path, in the order of loading

    def note(self, case: Case, file: Imported, timed: bool) -> None:
        """Record a file that a worker has loaded. Raise `Unproven` if it cannot be the code that was verified."""
        first = self._files.setdefault(file.path, file)
        if first.fingerprint != file.fingerprint:
            raise _not_the_verified_code(file, "changed")
        verified = self._verified.setdefault(case.id, {})
        if not timed:
            verified.setdefault(file.path, file)
        elif file.path not in verified and _is_watched(file) and os.path.getctime(file.path) > self._started:
            raise _not_the_verified_code(file, "appeared")

    def require_unchanged(self) -> None:
        for file in list(self._files.values()):
            if _is_watched(file) and fingerprint(file.path, file.place) != file.fingerprint:
                raise _not_the_verified_code(file, "changed")

    def in_place(self, place: Place) -> list[Imported]:
        return [file for file in list(self._files.values()) if file.place == place and file.fingerprint]

    def of(self, case: Case) -> list[Imported]:
        """Return the files that were loaded while a case was verified, in order."""
        return list(self._verified.get(case.id, {}).values())

    def verified(self) -> set[Imported]:
        """Return the files that were loaded while any case was verified."""
        return {file for files in list(self._verified.values()) for file in list(files.values())}


def _is_watched(file: Imported) -> bool:
    """Return whether to look for changes of a file. Nobody edits a checkout, and a file elsewhere may be temporary."""
    return file.place in ("tree", "installed")


def _not_the_verified_code(file: Imported, event: str) -> Unproven:
    return Unproven(
        f"{file.path} {event} during the run, so not every process ran the verified code. "
        "No timing or pass is stored. Run again, and leave the code alone until it ends."
    )


# Where one case's code came from


def origins(case: Case, files: Sequence[Imported], sources: Sources) -> dict[str, str]:
    """Return the path of the factory's package, of each of the project's own, and of each file that counts as code.

    Those files are the ones that the suite names, and native code. A package goes by its name, and a file by its path,
    which always holds a slash.
    """
    implementation = case.implementation
    factory_package = _module_of(implementation.source).partition(".")[0] if implementation.kind.is_python else None
    found: dict[str, str] = {}
    native = _native_files_to_list(files, factory_package)
    for file in files:
        if file.fingerprint and (file.is_named or file in native):
            path = _relative(Path(file.path), sources)
            found[os.path.join(os.curdir, path)] = path
        if file.is_native and "." not in file.module:  # its path has named it
            continue
        if not file.module or not (file.package == factory_package or file.place in ("tree", "checkout")):
            continue
        is_top_package = file.module == file.package and file.is_package
        path = _relative(Path(file.path).parent if is_top_package else Path(file.path), sources)
        if _is_borrowed(file, sources):
            found[file.module] = f"{path} in the working tree"
        else:
            found.setdefault(file.package, path)
    return found


def _native_files_to_list(files: Sequence[Imported], factory_package: str | None) -> set[Imported]:
    """Leave out what an installed factory's own package holds, and all but one of the copies in temporary folders."""
    homes = [Path(file.path).parent for file in files if file.module == factory_package and file.is_package]
    by_name: dict[str, Imported] = {}
    homes += [Path(file.path).parent for file in files if file.module == "torchaudio"]  # reports give its version
    for file in files:
        is_in_the_package = file.place == "installed" and any(map(Path(file.path).is_relative_to, homes))
        if file.is_native and not is_in_the_package:
            by_name.setdefault(Path(file.path).name if file.place == "elsewhere" else file.path, file)
    return set(by_name.values())


def runtimes(files: Sequence[Imported]) -> dict[str, str]:
    """Return the version of each runtime that was loaded, from the very environment that it was loaded from."""
    found = {}
    for file in files:
        if file.module in RUNTIMES and (version := _installed_version(file.module, _import_root(file))):
            found[file.module] = version
    return found


@functools.cache
def _installed_version(package: str, root: str) -> str | None:
    """The distribution may have another name than the package that it holds, as onnxruntime-gpu has."""
    for folder in sorted(Path(root).glob(f"{package}*.dist-info")):
        distribution = importlib.metadata.Distribution.at(folder)
        if any(file.parts[0] == package for file in distribution.files or ()):
            return distribution.version
    return None


def _module_of(target: str) -> str:
    return target.partition(":")[0]


def _relative(path: Path, sources: Sources) -> str:
    for top in (sources.checkout, sources.tree):
        if top and path.is_relative_to(top):
            return str(path.relative_to(top))
    return str(path)


def of_implementation(case: Case, files: Sequence[Imported]) -> list[Imported]:
    """Leave out the module of a reference and the packages around it, unless they hold the implementation too."""

    def holds(file: Imported, target: str | None) -> bool:
        """Return whether the file is the target's module, or a package around that."""
        if not (file.module and target):
            return False
        return f"{_module_of(target)}.".startswith(f"{file.module}.")

    factory = case.implementation.source
    return [file for file in files if holds(file, factory) or not holds(file, case.transform.reference)]


def borrowed(files: Sequence[Imported], sources: Sources) -> list[Imported]:
    """Return the files that came from the working tree because the commit lacks them."""
    return [file for file in files if _is_borrowed(file, sources)]


def _is_borrowed(file: Imported, sources: Sources) -> bool:
    return bool(sources.commit) and file.place == "tree"


def missing_from_commit(files: Sequence[Imported], sources: Sources) -> str | None:
    """Return the path of a file that the suite names and the commit lacks, even after its build."""
    for file in files:
        is_absent = bool(sources.commit) and file.place == "checkout" and file.fingerprint is None
        if file.is_named and (is_absent or _is_borrowed(file, sources)):
            return _relative(Path(file.path), sources)
    return None


def uses_none_of_the_commit(files: Sequence[Imported], sources: Sources) -> bool:
    """Return whether a case ran only code from the working tree, and so says nothing about the commit."""
    from_tree = borrowed(files, sources)
    if not from_tree:
        return False
    first = files.index(from_tree[0])
    if any(file.place == "checkout" for file in files[first:]):
        return False
    if not any(file.place == "checkout" for file in files[:first]):
        return True
    # Python loads the packages around a module before the module itself, whether it uses them or not.
    # So they count as used only if a borrowed file names its package, or has a relative import.
    mention = re.compile(rf"\b{from_tree[0].package}\b|from\s+\.".encode())
    return not any(mention.search(Path(file.path).read_bytes()) for file in from_tree)


# Installed copies of the project


def refuse_copies(ledger: Ledger, sources: Sources) -> None:
    """Raise `Unproven` if a package that the repository holds was imported from somewhere else."""
    packages: dict[str, list[Imported]] = {}
    for file in ledger.verified():
        if file.module and file.place in ("installed", "elsewhere") and file.package != "spectrobench":
            packages.setdefault(file.package, []).append(file)
    if not (sources.tree and packages):
        return
    tracked = _TrackedFiles([Path(top) for top in (sources.tree, sources.checkout) if top])
    roots = {_import_root(files[0]) for files in packages.values()}
    installed_from_tree = _installed_from(Path(sources.tree), roots)
    for package, files in sorted(packages.items()):
        folder = tracked.folder_that_holds(files)
        if folder or any(file.path in installed_from_tree for file in files):
            remedy = f"Set `project.paths: [{folder}]`" if folder else "Name its folder in `project.paths`"
            raise Unproven(
                f"{package} was imported from {_import_root(files[0])}, and not from this repository, which holds it. "
                f"{remedy} in the suite, with `project.build` if it has to be compiled."
            )


class _TrackedFiles:
    """Finds a package among the files that git tracks, by their paths."""

    def __init__(self, trees: list[Path]) -> None:
        self._paths = {path for tree in trees for path in tracked_files(tree)}
        self._by_name: dict[str, list[PurePath]] = {}
        for path in sorted(self._paths):
            self._by_name.setdefault(os.path.basename(path), []).append(PurePath(path))

    def folder_that_holds(self, files: list[Imported]) -> str | None:
        """Return a folder from which at least half of these files could be imported. A stub of a package has fewer."""
        wanted = [_parts_below_root(file) for file in files if file.path.endswith(".py")]
        matches: Counter[str] = Counter()
        for parts in wanted:
            for path in self._by_name.get(parts[-1], ()):
                if path.parts[-len(parts) :] == parts:
                    matches[str(path.parents[len(parts) - 1])] += 1
        for folder, count in matches.items():
            is_a_package = f"{folder}/__init__.py" in self._paths  # then nothing is imported from it directly
            if 2 * count >= len(wanted) and not is_a_package:
                return folder
        return None


def _parts_below_root(file: Imported) -> tuple[str, ...]:
    """Return a file's path from the folder that it was imported from, such as ("mylib", "mel", "__init__.py")."""
    depth = len(file.module.split("."))
    if file.is_package:
        depth += 1
    return Path(file.path).parts[-depth:]


def _import_root(file: Imported) -> str:
    return str(Path(*Path(file.path).parts[: -len(_parts_below_root(file))]))


def _installed_from(tree: Path, roots: set[str]) -> set[str]:
    """Return the files that pip installed from a folder of the tree. This finds compiled modules, which git lacks."""
    found = set()
    for distribution in importlib.metadata.distributions(path=sorted(roots)):
        source = json.loads(distribution.read_text("direct_url.json") or "{}")
        is_a_copy = "dir_info" in source and not source["dir_info"].get("editable")
        if is_a_copy and Path(unquote(urlparse(source["url"]).path)).resolve().is_relative_to(tree):
            found |= {os.path.realpath(str(file.locate())) for file in distribution.files or ()}
    return found
