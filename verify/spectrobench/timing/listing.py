"""asv keeps one list of benchmarks, that of the last run. A site needs those of every suite and machine."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from pydantic import BaseModel, TypeAdapter

from spectrobench.errors import NotMeasured
from spectrobench.store import archive
from spectrobench.suite.case import digest
from spectrobench.system.files import write_atomically

ASV_LIST, SUFFIX = "benchmarks.json", ".benchmarks"
_GUEST = "of_another_suite"  # marks an entry in asv's list that the latest run did not define
Listing = dict[str, dict[str, Any]]


class ListedBenchmark(BaseModel):
    """The fields that asv needs of an entry in order to publish it."""

    name: str
    version: str | None
    type: str
    unit: str
    param_names: list[str]
    params: list[list[str]]


_ENTRIES = TypeAdapter(dict[str, ListedBenchmark])


def store(machine_folder: Path, suite_key: str, listing: Listing) -> None:
    if listing:
        write_atomically(machine_folder / file_name(suite_key), render(listing, SUFFIX))


def file_name(suite_key: str) -> str:
    name = Path(suite_key).name
    return name + SUFFIX if name == suite_key else f"{name[:100]}-{digest(suite_key)[:8]}{SUFFIX}"


def render(listing: Listing, name: str) -> str:
    """Return the text of the file of that name. asv's own list holds its format too."""
    return json.dumps({**listing, "version": Benchmarks.api_version} if name == ASV_LIST else listing)


def read(path: Path) -> Listing:
    """Read asv's list or a suite's. Raise ValueError for one that asv could not publish."""
    try:
        found = json.loads(path.read_bytes())
        if path.name == ASV_LIST:
            is_whole = isinstance(found, dict) and found.pop("version", None) == Benchmarks.api_version
        else:
            is_whole = bool(found)
        entries = _ENTRIES.validate_python(found).items()
    except (ValueError, RecursionError):
        raise ValueError("damaged") from None
    if not is_whole or any(each.name != name or len(each.params) != len(each.param_names) for name, each in entries):
        raise ValueError("damaged")
    return found


def with_other_suites(results: Path, suite_key: str, discovered: Listing) -> Listing:
    """For asv's own list, which `asv compare` and `asv show` read."""
    others = [path for path in results.glob(f"*/*{SUFFIX}") if path.name != file_name(suite_key)]
    pooled = pool([discovered, *newest_first(others, {}).values()])
    return {name: entry if name in discovered else entry | {_GUEST: True} for name, entry in pooled.items()}


def of_all_suites(results: Path, skipped: dict[str, str]) -> Listing:
    latest, paths = {}, list(results.glob(f"*/*{SUFFIX}"))
    try:
        latest = {name: entry for name, entry in read(results / ASV_LIST).items() if _GUEST not in entry}
    except (ValueError, OSError) as error:
        if not paths:
            raise NotMeasured(f"{results / ASV_LIST} cannot be read: {error}. Run a suite again.") from None
    return pool([latest, *newest_first(paths, skipped).values()])


def newest_first(paths: Iterable[Path], skipped: dict[str, str]) -> dict[Path, Listing]:
    """Read the lists that are sound. They hold no date, so their age on disk orders them."""
    found = archive.read_all(paths, read, skipped)
    order = sorted(found, key=lambda path: (path.stat().st_mtime_ns, path.read_bytes()), reverse=True)
    return {path: found[path] for path in order}


def pool(listings: Iterable[Listing]) -> Listing:
    """Equal versions pool their parameter values. Of unequal ones, the first stands."""
    pooled: Listing = {}
    for listing in listings:
        for name, other in listing.items():
            known = pooled.get(name, other)
            if kind(known) == kind(other):
                values = [list(dict.fromkeys(a + b)) for a, b in zip(known["params"], other["params"])]
                pooled[name] = known | {"params": values}
    return pooled


def kind(entry: dict[str, Any]) -> tuple[str, tuple[str, ...]]:
    return entry["version"], tuple(entry["param_names"])
