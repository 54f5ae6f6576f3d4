"""What is said while cases are being verified: a case's first failure, and the check that a long case is in."""

import time

from spectrobench.results import Check
from spectrobench.results.messages import ProgressEvent, Started
from spectrobench.suite.case import Case
from spectrobench.system.console import Progress
from spectrobench.verification.judgement import judge

LONG_CASE = 5.0  # seconds
BETWEEN_LINES = 2.0  # seconds, so that quick checks do not fill a log


class LiveReport:
    """Follows the events of one case's main process."""

    def __init__(self, case: Case, progress: Progress) -> None:
        self._case = case
        self._progress = progress
        self._quiet_until = time.monotonic() + LONG_CASE
        self._checks: list[Check] = []
        self._has_failed = False

    def add(self, event: ProgressEvent) -> None:
        if isinstance(event, Started):
            is_long = time.monotonic() >= self._quiet_until
            self._progress.show(f"{self._case.id} is in {event.step}", in_a_log_too=is_long)
            if is_long:
                self._quiet_until = time.monotonic() + BETWEEN_LINES
        elif isinstance(event, Check) and not self._has_failed:
            self._checks.append(event)
            if event.status == "fail" and (verdict := judge(self._case, self._checks)).wrong:
                self._has_failed = True
                self._progress.announce(f"{self._case.id} fails {verdict.reason}")
