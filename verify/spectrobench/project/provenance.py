"""Which files each case ran, and whether they are the ones that a record would name."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

from spectrobench.errors import Unproven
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
