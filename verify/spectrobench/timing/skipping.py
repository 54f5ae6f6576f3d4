"""asv's `--skip-existing` options. A case that is skipped because it has failed before is still a failed case."""

from collections.abc import Iterator
from pathlib import Path

from asv.console import log
from asv.results import get_filename

from spectrobench.errors import NotMeasured
from spectrobench.report import failures
from spectrobench.results import Verdict
from spectrobench.store import json_report, records
from spectrobench.timing.session import Session

OPTIONS = ("skip_successful", "skip_failed", "skip_existing_commits")
CASE_FAILED = 2  # asv's exit code


def exit_code(session: Session, machine_folder: Path, in_any_environment: bool) -> int | None:
    """Print the stored failures of the selected cases that did not run again, and return asv's code for them."""
    code = None
    for commit in session.request.commits:
        for case in _skipped_failures(session, machine_folder, commit, in_any_environment):
            log.warning(f"Not run again, and stored as failed at {commit[:8]}:\n{failures.failure(case)}")
            code = CASE_FAILED
    return code


def _skipped_failures(session: Session, folder: Path, commit: str, in_any_environment: bool) -> Iterator[Verdict]:
    """`--skip-existing-commits` skips a commit that has results in any environment, so all of those count."""
    request, suite = session.request, session.project.suite_key
    environments = {Path(get_filename(folder.name, commit, name)).stem: name for name in request.environments}
    for path in sorted(folder.glob(f"{commit[:8]}-*{records.RUN}")):
        if path.stem not in environments and not in_any_environment:
            continue
        try:
            cases = json_report.read(path).cases
        except ValueError as error:
            raise NotMeasured(f"{path}: {error}, so it may hold a failure. Run that commit again.") from None
        # Where suites share a case, this suite's own verdict stands.
        by_id = {verdict.id: verdict for verdict in sorted(cases, key=lambda verdict: verdict.case.suite == suite)}
        for verdict in by_id.values():
            ran_again = session.has_verified(commit, environments.get(path.stem, ""), verdict.id)
            if verdict.wrong and verdict.id in request.case_ids and not ran_again:
                yield verdict
