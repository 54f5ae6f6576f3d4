"""Parameters that a suite may write under a library's name, as well as under ours.

A case holds its parameters under our names. The factory, error messages and the diagnosis use the suite's.
"""

from dataclasses import dataclass, field
from typing import Any

KeyPath = tuple[str, ...]  # a key of `params`, or a mapping such as `melkwargs` and a key inside it


@dataclass(frozen=True)
class Naming:
    """How one mapping under `params` names the parameters, including those that it leaves at their defaults."""

    paths: dict[str, KeyPath] = field(default_factory=dict)  # by our name, where the suite has another
    empty_mappings: dict[str, Any] = field(default_factory=dict)  # such as `melkwargs: null`, which is passed on

    def path(self, key: str) -> KeyPath:
        return self.paths.get(key, (key,))

    def can_write(self, key: str) -> bool:
        """Whether the suite has a name for this parameter. Ours may be the library's name for another one."""
        return key in self.paths or (key,) not in self.paths.values()

    def written(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return these parameters under the suite's names."""
        found = dict(self.empty_mappings)
        for key, value in keywords.items():
            name, *inner = self.path(key)
            found[name] = (found.get(name) or {}) | {inner[0]: value} if inner else value
        return found
