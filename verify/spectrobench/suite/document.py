"""Parsing YAML into plain data, and remembering the line of every key for error messages."""

from dataclasses import dataclass, field
from typing import Any

import yaml

from spectrobench.errors import SuiteError
from spectrobench.suite.values import Location

MAX_BYTES = 256 * 1024
# The next three limits apply once aliases are expanded.
MAX_VALUES = 100_000
MAX_TEXT = 4 * 2**20
MAX_DEPTH = 20

_TAG = "tag:yaml.org,2002:"


@dataclass
class Document:
    name: str
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def error(self, location: Location, message: str, key: str | None = None) -> SuiteError:
        """Make the error for a location. Its line is that of `key`, or of the nearest enclosing key in the file."""
        nearest = location if key is None else (*location, key)
        while nearest and nearest not in self.lines:
            nearest = nearest[:-1]
        place = f"{self.name}:{self.lines.get(nearest, 1)}" if self.lines else self.name
        keys = ".".join(f"{part!s:.100}" for part in location)
        return SuiteError(f"{place}: {keys}: {message}" if keys else f"{place}: {message}")


def parse(name: str, content: bytes) -> Document:
    if len(content) > MAX_BYTES:
        raise SuiteError(f"{name}:1: larger than {MAX_BYTES // 1024} KB. Use lists as axes, or split it.")
    reader = _Reader(Document(name, lines={(): 1}))
    try:
        _refuse_deep_nesting(name, content)
        root = yaml.compose(content, Loader=yaml.SafeLoader)
        if root is not None:
            reader.document.data = reader.read(root, (), 0)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        opened = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
        remedy = (
            "Use plain spaces, not tabs or no-break spaces; close every bracket; quote text that holds * or a colon."
        )
        raise SuiteError(f"{name}:{line}: not valid YAML: {error.problem}{opened}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise SuiteError(f"{name}:{line}: not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    return reader.document


def _refuse_deep_nesting(name: str, content: bytes) -> None:
    """Check the depth first, because PyYAML composes by recursion, and scans nested brackets in quadratic time."""
    depth = 0
    for event in yaml.parse(content, Loader=yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise SuiteError(f"{name}:{line}: nested more than {MAX_DEPTH} deep. Check the brackets.")


@dataclass
class _Reader:
    """Turns PyYAML's nodes into data, and counts what it has read, since aliases can multiply a small file."""

    document: Document
    count: int = 0
    characters: int = 0

    def read(self, node: yaml.Node, location: Location, depth: int) -> Any:
        self.count += 1
        if self.count > MAX_VALUES or depth > MAX_DEPTH:
            problem = f"aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels. Remove nested aliases."
            raise self.document.error(location[:4], problem)
        self.document.lines.setdefault(location, node.start_mark.line + 1)
        if not node.tag.startswith(_TAG) or "python/" in node.tag:
            raise self.document.error(location, f"the tag {node.tag} is not supported. Write a plain value.")
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, location, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*location, index), depth + 1) for index, item in enumerate(node.value)]
        self.count_text(node, location)
        return _scalar(node)

    def count_text(self, node: yaml.Node, location: Location) -> None:
        self.characters += len(node.value)
        if self.characters > MAX_TEXT:
            raise self.document.error(location[:4], f"aliases expand past {MAX_TEXT // 2**20} MB. Use fewer of them.")

    def mapping(self, node: yaml.MappingNode, location: Location, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        # Merges (`<<`) are read first, so that the lines of the mapping's own keys replace theirs.
        for key, value in sorted(node.value, key=lambda pair: pair[0].tag != _TAG + "merge"):
            if not isinstance(key, yaml.ScalarNode):
                raise self.document.error(location, "a key must be a plain name.")
            self.count_text(key, location)
            here = (*location, key.value)
            if key.tag == _TAG + "merge":
                sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for source in sources:
                    if not isinstance(source, yaml.MappingNode):
                        raise self.document.error(location, "`<<` takes a mapping or a list of mappings.")
                    merged = self.read(source, location, depth) | merged
                continue
            first = self.document.lines.get(here)
            self.document.lines[here] = key.start_mark.line + 1
            if key.value in own:
                problem = f'duplicate key "{key.value}", first on line {first}. Remove or rename one.'
                raise self.document.error(location, problem, key.value)
            own[key.value] = self.read(value, here, depth)
        return merged | own


def _scalar(node: yaml.Node) -> Any:
    """Numbers stay text for the schema to read, so `1e-10` is a number and `0400` is not octal."""
    if node.tag == _TAG + "null":
        return None
    if node.tag == _TAG + "bool":
        return node.value.lower() in ("true", "yes", "on")
    return node.value.strip()
