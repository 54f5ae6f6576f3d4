"""Which files each case ran, and whether they are the ones that a record would name."""

import importlib.metadata
import json
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path, PurePath
from urllib.parse import unquote, urlparse

from spectrobench.errors import Unproven
from spectrobench.project.git import tracked
from spectrobench.results import Imported, Sources, fingerprint
from spectrobench.suite.case import Case


class Ledger:
    """The files that the workers of one version of the code have loaded."""

    def __init__(self) -> None:
        self._started = time.time()
        self._files: dict[str, Imported] = {}
        self._verified: dict[str, dict[str, Imported]] = {}  # by case and path, in the order of loading

    def note(self, case: Case, file: Imported, timed: bool) -> None:
        if self._files.setdefault(file.path, file).fingerprint != file.fingerprint:
            raise _changed(file, "changed")
        known = self._verified.setdefault(case.id, {})
        if not timed:
            known.setdefault(file.path, file)
        elif file.path not in known and _can_change(file) and os.path.getctime(file.path) > self._started:
            raise _changed(file, "appeared")

    def require_unchanged(self) -> None:
        for file in list(self._files.values()):
            if _can_change(file) and fingerprint(file.path, file.place) != file.fingerprint:
                raise _changed(file, "changed")

    def in_tree(self) -> list[Path]:
        return [Path(file.path) for file in list(self._files.values()) if file.place == "tree"]

    def of(self, case: Case) -> list[Imported]:
        return list(self._verified.get(case.id, {}).values())

    def verified(self) -> set[Imported]:
        return {file for files in list(self._verified.values()) for file in list(files.values())}


def _can_change(file: Imported) -> bool:
    """A checkout is ours alone, and what lies elsewhere may be a temporary file."""
    return file.place in ("tree", "installed")


def _changed(file: Imported, how: str) -> Unproven:
    return Unproven(
        f"{file.path} {how} during the run, so not every process ran the verified code. "
        "No timing or pass is stored. Run again, and leave the code alone until it ends."
    )


def origins(case: Case, files: Sequence[Imported], sources: Sources) -> dict[str, str]:
    """Where the factory's package came from, and every other that is not simply installed."""
    found: dict[str, str] = {}
    for file in files:
        named = file.package == case.implementation.factory.partition(":")[0].partition(".")[0]
        if file.module and (named or file.place in ("tree", "checkout")):
            top = Path(file.path).parent if file.module == file.package and file.is_package else Path(file.path)
            if sources.commit and file.place == "tree":
                found[file.module] = f"{_relative(top, sources)} in the working tree"
            elif file.module == file.package or file.package not in found:
                found.setdefault(file.package, _relative(top, sources))
    return found


def _relative(path: Path, sources: Sources) -> str:
    top = next((folder for folder in (sources.checkout, sources.tree) if folder and path.is_relative_to(folder)), None)
    return str(path.relative_to(top) if top else path)


def of_implementation(case: Case, files: Sequence[Imported]) -> list[Imported]:
    """Without the module of a reference and the packages around it, unless they hold the implementation too."""
    own, reference = (
        f"{(name or '').partition(':')[0]}." for name in (case.implementation.factory, case.transform.reference)
    )
    return [
        f for f in files if own.startswith(f"{f.module}.") or not (f.module and reference.startswith(f"{f.module}."))
    ]


def borrowed(files: Sequence[Imported], sources: Sources) -> list[Imported]:
    """What came from the working tree because the commit lacks it."""
    return [file for file in files if sources.commit and file.place == "tree"]


def uses_none_of_the_commit(files: Sequence[Imported], sources: Sources) -> bool:
    """The packages around a borrowed module are loaded before it. They count only if it names them."""
    if not (ours := borrowed(files, sources)):
        return False
    first = files.index(ours[0])
    if any(file.place == "checkout" for file in files[first:]):
        return False
    if not any(file.place == "checkout" for file in files[:first]):
        return True
    mention = re.compile(rf"\b{ours[0].package}\b|from\s+\.".encode())
    return not any(mention.search(Path(file.path).read_bytes()) for file in ours)


def refuse_copies(ledger: Ledger, sources: Sources) -> None:
    if not sources.tree:
        return
    packages: dict[str, list[Imported]] = {}
    for file in ledger.verified():
        if file.place in ("installed", "elsewhere") and file.package != "spectrobench":
            packages.setdefault(file.package, []).append(file)
    names = {name for top in (sources.tree, sources.checkout) if top and packages for name in tracked(Path(top))}
    by_name: dict[str, list[PurePath]] = {}
    for name in sorted(names):
        by_name.setdefault(os.path.basename(name), []).append(PurePath(name))
    built_here = _installed_from(Path(sources.tree), {_root(files[0]) for files in packages.values()})
    for package, files in sorted(packages.items()):
        folder = _holder(files, by_name, names)
        if folder or any(file.path in built_here for file in files):
            remedy = f"Set `project.paths: [{folder}]`" if folder else "Name its folder in `project.paths`"
            raise Unproven(
                f"{package} was imported from {_root(files[0])}, and not from this repository, which holds it. "
                f"{remedy} in the suite, with `project.build` if it has to be compiled."
            )


def _inside(file: Imported) -> tuple[str, ...]:
    """Its path from the folder that it was imported from."""
    return Path(file.path).parts[-(file.module.count(".") + 1 + file.is_package) :]


def _root(file: Imported) -> str:
    return str(Path(*Path(file.path).parts[: -len(_inside(file))]))


def _holder(files: list[Imported], by_name: dict[str, list[PurePath]], names: set[str]) -> str | None:
    """The folder with most of these files. A stub has too few, and a package's inner folder is no root."""
    plain = [_inside(file) for file in files if file.path.endswith(".py")]
    folders = [
        str(path.parents[len(inside) - 1])
        for inside in plain
        for path in by_name.get(inside[-1], ())
        if path.parts[-len(inside) :] == inside
    ]
    roots = [each for each in dict.fromkeys(folders) if f"{each}/__init__.py" not in names]
    return next((each for each in roots if 2 * folders.count(each) >= len(plain)), None)


def _installed_from(tree: Path, roots: set[str]) -> set[str]:
    """The files that pip installed from a folder of the tree. A compiled module has no twin to find there."""
    found = set()
    for distribution in importlib.metadata.distributions(path=sorted(roots)):
        source = json.loads(distribution.read_text("direct_url.json") or "{}")
        copied = "dir_info" in source and not source["dir_info"].get("editable")
        if copied and Path(unquote(urlparse(source["url"]).path)).resolve().is_relative_to(tree):
            found |= {os.path.realpath(str(file.locate())) for file in distribution.files or ()}
    return found
