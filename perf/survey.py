"""Run `identify` and `verify` on published front ends, and print the tables of docs/survey.md.

It needs `pip install ".[survey]"`, and takes about twenty minutes.
"""

import argparse
import importlib.metadata
import itertools
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from perf.common import show, timed
from perf.survey_libraries import HELD_OUT, LIBRARIES, Library
from spectrobench.diagnosis.observations import wandering_noise
from spectrobench.suite.case import Case
from spectrobench.suite.load import load

AGREEMENT = 1e-3  # of how much the result varies
EDGE_FRAMES = 3
TEST_SAMPLES = 32_077


@dataclass(frozen=True)
class Finding:
    library: Library
    seconds: float
    case: Case | None = None  # of the suite that was printed, if that fits and then passed `verify`
    verdict: dict[str, Any] | None = None


def survey(library: Library, folder: Path) -> Finding:
    identified, seconds = timed(folder, "spectrobench", "identify", *library.command_line)
    print(f"{library.name}: exit {identified.returncode} in {seconds:.0f} s", file=sys.stderr, flush=True)
    (folder / "spectrobench.yaml").write_text(identified.stdout)
    (folder / "identify.log").write_text(identified.stderr)
    if identified.returncode:
        return Finding(library, seconds)
    verified, _ = timed(folder, "spectrobench", "verify", "--json", "verified.json")
    assert verified.returncode == 0 and "no longer fails" not in verified.stdout, verified.stdout + verified.stderr
    (verdict,) = json.loads((folder / "verified.json").read_text())["cases"]
    return Finding(library, seconds, load(folder / "spectrobench.yaml").cases[0], verdict)


def row(found: Finding) -> list[object]:
    library = found.library
    start = [library.name, importlib.metadata.version(library.distribution)]
    if not (found.case and found.verdict):
        return [*start, "-", f"{found.seconds:.0f} s", "no fit", "-"]
    chain = "<br>".join(f"`{stage}`" for stage in found.verdict["chain"])
    failed = [check for check in found.verdict["checks"] if check["status"] == "known"]
    defects = [f"`{check['name']}`: {check['probe'].partition('. ')[0]}" for check in failed]
    if found.case.implementation.peak_over:
        defects.append("its peak spans the batch")
    return [
        *start,
        found.case.implementation.kind.name,
        f"{found.seconds:.0f} s",
        chain,
        "<br>".join(defects) or "none",
    ]


def agreement(a: np.ndarray, b: np.ndarray) -> str | None:
    """Say how far two results of (bands, frames) agree, or return None if they do not."""
    frames = min(a.shape[1], b.shape[1], TEST_SAMPLES // 200)
    inner = np.s_[:, EDGE_FRAMES : frames - EDGE_FRAMES]
    limit = AGREEMENT * a[inner].std()
    if a.shape == b.shape and np.abs(a - b).max() < limit:
        return "everywhere"
    return "away from the clip's ends" if len(a) == len(b) and np.abs(a[inner] - b[inner]).max() < limit else None


def agreements(findings: list[Finding]) -> list[list[object]]:
    """Compare the chains, each of which was verified against its library, on one clip at an ordinary level."""
    clip = wandering_noise(TEST_SAMPLES)
    clip *= 0.1 / clip.std()
    results = {
        each.library: each.case.transform.oracle(each.case.signals).evaluate(clip)["value"]
        for each in findings
        if each.case
    }
    return [
        [first.name, second.name, how]
        for first, second in itertools.combinations(results, 2)
        if first.rate == second.rate and (how := agreement(results[first], results[second]))
    ]


def counts(title: str, findings: list[Finding]) -> list[object]:
    fits = [each for each in findings if each.case]
    return [title, f"{len(fits)} of {len(findings)}", sum(each.seconds <= 60 for each in fits)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", default=[], help="a part of a library's name")
    parser.add_argument("--out", type=Path, help="keep each library's suite in a folder of its own here")
    options = parser.parse_args()
    findings = []
    with tempfile.TemporaryDirectory() as scratch:
        for library in LIBRARIES:
            if not options.only or any(part in library.name for part in options.only):
                folder = (options.out or Path(scratch)) / library.name.replace(" ", "_")
                folder.mkdir(parents=True, exist_ok=True)
                findings.append(survey(library, folder))
    held_out = [each for each in findings if each.library in HELD_OUT]
    tuned_on = [each for each in findings if each not in held_out]
    show(
        ["Front ends", "Fit", "In 60 s"],
        [counts("that the search was tuned on", tuned_on), counts("held out", held_out)],
    )
    show(["This", "Agrees with", "Where"], agreements(findings))
    show(["Front end", "Version", "Arrays", "`identify`", "Chain", "Defects"], list(map(row, findings)))


if __name__ == "__main__":
    main()
