"""Where in the user's own code an exception came from."""

import os
import re
import traceback
from pathlib import Path

import numpy as np
import torch

from spectrobench.errors import one_line

MOST = 8  # frames, the innermost
PACKAGE = Path(__file__).parents[2]
_NOT_THE_USERS = (PACKAGE, Path(torch.__file__).parent, Path(np.__file__).parent)
_SHIPPED = (PACKAGE / "builtin", PACKAGE / "configs")


def frames_of(error: BaseException) -> tuple[str, ...]:
    """Outermost first. Where we have put an error in our own words, they are those of the first one."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if is_the_users(Path(frame.filename))]
    if not own and (first := error.__cause__ or error.__context__):
        return frames_of(first)
    lines = (f"{_short(each.filename)}:{each.lineno} in {each.name}: {(each.line or '')[:160]}" for each in own)
    return tuple(dict.fromkeys(map(one_line, lines)))[-MOST:]


def is_the_users(path: Path) -> bool:
    """Whether the file is code under test. That includes libraries and the implementations that we ship."""
    is_standard = path.is_relative_to(Path(os.__file__).parent) and "site-packages" not in path.parts
    is_plumbing = any(map(path.is_relative_to, _NOT_THE_USERS)) and not any(map(path.is_relative_to, _SHIPPED))
    return not (str(path).startswith("<frozen") or is_standard or is_plumbing)


def _short(name: str) -> str:
    return re.sub(r".*/(site|dist)-packages/", "", name).removeprefix(os.getcwd() + os.sep)
