"""Reading a mapping under `params` that uses a library's own names."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from spectrobench.suite import keys
from spectrobench.suite.section import UnknownKey, both_names, nearest
from spectrobench.suite.values import BadValue, Location
from spectrobench.transforms.params import KeyPath, Naming, Params


def under_our_names(params: type[Params] | None, data: Any, location: Location) -> tuple[Any, Naming]:
    """Return the mapping with our names for its keys, and the way back to the suite's."""
    if not (params and params.library_names and isinstance(data, dict)):
        return data, Naming()
    ours = {key.name for key in fields(params)}  # type: ignore[arg-type]
    library = params.library_names
    mappings = {path[0] for path in library if len(path) > 1}
    # A name that we have too, such as `center`, does not show whose names are meant.
    uses_library_names = any(path[0] in data and path[0] not in ours for path in library)
    meanings = keys.of_params(params).accepted_keys()
    known: dict[KeyPath, str] = {(name,): key for name, key in meanings.items()}
    known = known | library if uses_library_names else library | known

    values: dict[str, Any] = {}
    written: dict[str, KeyPath] = {}
    for path, value in _flattened(data, mappings, location):
        if path not in known:
            raise _unknown_key(path, known, location)
        key = known[path]
        if key in written:
            raise BadValue((*location, *path), both_names(".".join(written[key]), ".".join(path)))
        values[key], written[key] = value, path
    if not uses_library_names:
        return values, Naming()

    # A parameter that was not written gets the library's first name for it, in case a sibling or advice needs one.
    paths: dict[str, KeyPath] = {}
    for path, key in library.items():
        is_meant = written[key] == path if key in written else key not in paths
        if is_meant:
            paths[key] = path
    return values, Naming(paths, {name: data[name] for name in data if name in mappings and not data[name]})


def _flattened(data: dict[str, Any], mappings: set[str], location: Location) -> Iterator[tuple[KeyPath, Any]]:
    for name, value in data.items():
        if name not in mappings:
            yield (name,), value
        elif isinstance(value, dict):
            yield from (((name, inner), each) for inner, each in value.items())
        elif value is not None:
            raise BadValue((*location, name), "should be one mapping of keys to values. A list inside it is an axis.")


def _unknown_key(path: KeyPath, known: dict[KeyPath, str], location: Location) -> UnknownKey:
    *outer, name = path
    neighbours = dict.fromkeys(other[len(outer)] for other in known if list(other[: len(outer)]) == outer)
    return UnknownKey((*location, *path), f'unknown key "{name}". {nearest(name, neighbours)}')


@contextlib.contextmanager
def errors_in_the_suites_names(naming: Naming, location: Location) -> Iterator[None]:
    """Restate a mistake in the mapping at `location` with the names that the suite uses."""
    try:
        yield
    except BadValue as error:
        if not naming.paths or len(error.location) <= len(location):
            raise
        key, *inner = error.location[len(location) :]
        problem = re.sub(r"\w+", lambda word: naming.path(word[0])[-1], str(error))
        raise BadValue((*location, *naming.path(str(key)), *inner), problem) from None
