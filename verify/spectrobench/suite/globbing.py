"""A recursive glob that ends. Python's own follows loops of symbolic links, which takes exponential time."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

ANY_DEPTH = "**"


def matches(folder: Path, parts: Sequence[str]) -> list[Path]:
    """List what a pattern, split into its parts, matches from a folder. Hidden files are passed over."""
    if ANY_DEPTH not in parts:
        return [folder / each for each in glob.glob(os.path.join(*parts), root_dir=folder)] if parts else [folder]
    position = parts.index(ANY_DEPTH)
    folders = [below for top in matches(folder, parts[:position]) if top.is_dir() for below in _folders_under(top)]
    return [match for below in folders for match in matches(below, parts[position + 1 :] or ["*"])]


def _folders_under(top: Path) -> list[Path]:
    """List a folder and all below it. Two links to one folder both count, unless that folder is part of a loop."""
    found: list[Path] = []
    may_loop: set[Path] = set()  # the folders that are being walked, and those in which a loop was met

    def walk(folder: Path) -> bool:
        """Return whether no loop was met."""
        real = folder.resolve()
        leads_upwards = folder != top and folder.parent.resolve().is_relative_to(real)
        if real in may_loop or leads_upwards:
            return False
        found.append(folder)
        may_loop.add(real)
        outcomes = [walk(folder / name) for name in sorted(glob.glob("*/", root_dir=folder))]
        if all(outcomes):
            may_loop.remove(real)
        return all(outcomes)

    walk(top)
    return found
