"""The temporary folders through which the cases of one point share the oracle's answers."""

import contextlib
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from spectrobench.suite.case import Case

LEAST_WORK = 2**22  # framed samples in a batch. Below this, the oracle takes no longer than a file does


class SharedFolders:
    """Each folder goes as soon as the last case of its point is done."""

    def __init__(self, cases: Sequence[Case]) -> None:
        large = [case for case in cases if case.batch * case.transform.footprint(case.samples).inner >= LEAST_WORK]
        self._waiting = Counter(case.point for case in large)
        self._folders: dict[tuple[str, ...], Path] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def used_by(self, case: Case) -> Iterator[Path | None]:
        with self._lock:
            if self._waiting[case.point] > 1 and case.point not in self._folders:
                self._folders[case.point] = Path(tempfile.mkdtemp(prefix="spectrobench-answers-"))
            folder = self._folders.get(case.point)
        try:
            yield folder
        finally:
            with self._lock:
                self._waiting[case.point] -= 1
                if folder and self._waiting[case.point] <= 0:
                    shutil.rmtree(self._folders.pop(case.point, folder), ignore_errors=True)

    def close(self) -> None:
        with self._lock:
            self._waiting.clear()
            while self._folders:
                shutil.rmtree(self._folders.popitem()[1], ignore_errors=True)
