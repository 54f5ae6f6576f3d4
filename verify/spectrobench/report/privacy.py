"""Hiding absolute paths in what is published, since they name a user's home folder.

A record may come from another machine or user, whose home can lie anywhere. So no absolute path is left whole.
"""

import dataclasses
import functools
import os
import re
from pathlib import Path
from typing import Any, TypeVar

from spectrobench.results.check import Picture
from spectrobench.suite.case import digest

T = TypeVar("T")

# A slash begins a path unless it follows part of a word, a relative path, a URL or markup. It also does after a
# compiler's -I or -L, a spelled-out control character or colour code, and `file://`.
START = r"(?:(?<![\w/.~<>*)\]}+%-])|(?<=-[IL])|(?<=\\[nrt])|(?<=\[\dm)|(?<=\[\d\dm)|(?<=;\d\dm)|(?<=file://))"
NAME = r"""[^\s/\\'"`:;,<>|()\[\]{}]+"""  # of one folder or file
END = r"(?![\w-]|\.\w)"  # the name does not go on
ENCODED_SLASH = "%(?:25)?2F"  # in a case's id, and once more in the link to its graph
USUAL_HOME = re.compile(
    rf"{START}/(?:(?:home|Users)/{NAME}|root{END})|{ENCODED_SLASH}(?:home|Users){ENCODED_SLASH}[\w.-]+"
)
# These match the folders of any other path, without its last part.
OTHER_PATH = re.compile(rf"{START}((?:/{NAME})+)(?=/{NAME})")
OTHER_ENCODED_PATH = re.compile(rf"(?:(?<=[=':+])|(?<=%27))((?:{ENCODED_SLASH}[\w.-]+)+)(?={ENCODED_SLASH})")
# A shell expands ~ only outside quotes, so a command's opening quote has to move behind it.
QUOTED_HOME_IN_COMMAND = re.compile(r"(spectrobench \w+ )'~/")


class PathHider:
    """Rewrites the current folder as `.` and a home folder as `~`. Any other path keeps only its last part."""

    def __init__(self) -> None:
        home = Path(os.path.expanduser("~"))
        here = Path.cwd()
        homes = [home, home.resolve()]
        # A home is hidden wherever it stands, unless it is as short as /root, which may be part of a case's id.
        self._known = [(_pattern(each, anywhere=len(each.parts) > 2), "~") for each in homes if each.name]
        if not any(each.is_relative_to(here) for each in homes):
            self._known.insert(0, (_pattern(here, anywhere=False), "."))
        self.in_text = functools.cache(self._in_text)

    def within(self, value: T) -> T:
        """Return a copy of a record, or of plain data, with the paths hidden in all its text."""
        return self._copy(value)

    def _copy(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.in_text(value)
        if isinstance(value, dict):
            return {self._copy(key): self._copy(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._copy, value))
        if isinstance(value, Picture):  # its cells are base64, in which a slash is data
            return dataclasses.replace(value, title=self.in_text(value.title))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in dataclasses.fields(value))
            return type(value)(**{name: self._copy(getattr(value, name)) for name in names})
        return value

    def _in_text(self, text: str) -> str:
        if "/" not in text and "%" not in text:
            return text
        for pattern, short in self._known:
            text = pattern.sub(short, text)
        text = USUAL_HOME.sub("~", text)
        text = OTHER_PATH.sub(_digest_of_folder, text)
        text = OTHER_ENCODED_PATH.sub(_digest_of_folder, text)
        return QUOTED_HOME_IN_COMMAND.sub(r"\1~/'", text)


def _digest_of_folder(folder: re.Match[str]) -> str:
    """Replace a folder by a digest. Two paths with the same last part must stay apart, as they may label two series."""
    return f"...{digest(re.sub(ENCODED_SLASH, '/', folder[1]))[:4]}"


def _pattern(folder: Path, anywhere: bool) -> re.Pattern[str]:
    """Match a folder's path, with plain or encoded slashes. With `anywhere`, match it inside a longer word too."""
    path = "".join(f"(?:/|{ENCODED_SLASH}){re.escape(part)}" for part in folder.parts[1:])
    return re.compile((path if anywhere else START + path) + END)
