"""Which line of the user's own code is running. Native code counts as the line that called it."""

import contextlib
import linecache
import sys
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from spectrobench.errors import one_line
from spectrobench.worker.checks.blame import is_own_code, short_path


class Line(NamedTuple):
    file: str
    number: int
    function: str

    @property
    def place(self) -> str:
        return f"{short_path(self.file)}:{self.number}"

    def as_frame(self) -> str:
        """Write the line as a frame of a traceback."""
        return one_line(f"{self.place} in {self.function}: {linecache.getline(self.file, self.number)[:160]}")


class OwnCode:
    """The project's code and the factory's package, as opposed to the libraries that these call."""

    def __init__(self, factory: str) -> None:
        """Make this before the factory is imported. What is loaded already belongs to the environment."""
        self._factory = factory
        files = (vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType)
        self._is_own = dict.fromkeys(files, False)  # by file

    def current_line(self) -> str:
        line = self._innermost(sys._getframe())
        return line.place if line else ""

    @contextlib.contextmanager
    def traced(self, on_line: Callable[[Line | None], None]) -> Iterator[None]:
        """Within the block, report each own line before it runs, and None when the own code has returned."""

        def trace(frame: FrameType, event: str, _: Any) -> Any:
            if not self._holds(frame):
                return None
            if event == "line":
                on_line(self._innermost(frame))
            elif event == "return":  # the rest of the caller's line comes next
                on_line(self._innermost(frame.f_back))
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            yield
        finally:
            sys.settrace(earlier)

    def _innermost(self, frame: FrameType | None) -> Line | None:
        while frame and not self._holds(frame):
            frame = frame.f_back
        return Line(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) if frame else None

    def _holds(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        if file not in self._is_own:
            self._is_own[file] = not file.startswith("<") and is_own_code(frame, self._factory)
        return self._is_own[file]
