"""Verifying on several cores: the same answers whatever their count, each worked out once, and failures told early."""

import numpy as np
import pytest

from helpers import FEATURES, make_case
from spectrobench.results import Check
from spectrobench.results.messages import Started
from spectrobench.system.console import Progress
from spectrobench.transforms import parallel
from spectrobench.verification import live_report
from spectrobench.verification.live_report import LiveReport
from spectrobench.verification.shared_folders import SharedFolders
from spectrobench.worker.checks.shared_answers import shared
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload


@pytest.fixture(autouse=True)
def one_core_afterwards():
    yield
    parallel.use_cores(1)


def answers(case, cores, folder=None, draw=0):
    parallel.use_cores(cores)
    expected = Trial(Workload(case), folder).drawn(draw)
    return [expected.stacked("value"), expected.stacked("gradient"), *expected.conditioning.moved(0).values()]


@pytest.mark.slow
@pytest.mark.parametrize(("transform", "batch"), [("whisper", 1), ("whisper", 5), ("nemo", 3), ("stft_loss", 3)])
def test_answers_do_not_depend_on_the_count_of_cores(transform, batch):
    case = make_case(None, transform, {}, input={"batch": batch, "samples": 120_000 // batch})
    for cores in (2, 5):
        for found, right in zip(answers(case, cores), answers(case, 1), strict=True):
            np.testing.assert_array_equal(found, right)


def test_shared_answers_are_worked_out_once(tmp_path):
    calls = []

    def part():
        calls.append(1)
        return [{"value": np.arange(3.0), "gradient by the target": np.ones(2)}]

    first, second = (shared([part, part], tmp_path / "key") for _ in range(2))
    assert len(calls) == 2
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize(
    "other",
    [
        {"params": {"n_fft": 64, "pad_mode": "constant"}},
        {"input": {"batch": 2, "samples": 1000, "seed": 1}},
        {"declares": {"floor": {"add": 1.0}}},
        {"dtypes": "float64"},
    ],
)
def test_case_never_gets_the_answers_of_another_through_their_folder(other, tmp_path):
    usual = {"factory": "algorithms:stock", "params": {"n_fft": 64}, "input": {"batch": 2, "samples": 1000}}
    case = make_case(**usual | other)
    answers(make_case(**usual), 1, tmp_path)
    for draw in (0, 1):
        np.testing.assert_equal(answers(case, 1, tmp_path, draw), answers(case, 1, draw=draw))


def test_folder_is_shared_by_a_points_cases_and_goes_with_the_last():
    case = make_case(None, "whisper", {}, input={"batch": 16, "samples": 160_000})
    folders = SharedFolders([case, case])
    with folders.used_by(case) as first:
        pass
    with folders.used_by(case) as second:
        assert second == first and first.is_dir()
    assert not first.exists()


def test_first_failure_is_told_at_once_and_a_long_case_names_its_check(capsys, monkeypatch):
    monkeypatch.setattr(live_report, "LONG_CASE", 0)
    case = make_case()
    with Progress("verify", 1) as progress:
        report = LiveReport(case, progress)
        report.add(Started("gradient"))
        report.add(Check("fail", 0.1, 1e-5, "on white noise", name="gradient"))
        told = capsys.readouterr().err
        report.add(Check("fail", 0.1, 1e-5, "on silence", name="levels"))
    assert f"{case.id} is in gradient" in told and f"{case.id} fails gradient: error 1.0e-01" in told
    assert "levels" not in capsys.readouterr().err


@pytest.mark.slow
def test_wrong_implementation_fails_beside_a_right_one_that_shares_its_answers(folder):
    folder.write("wrong.py", FEATURES.format(fault="gradient"))
    folder.write("right.py", FEATURES.format(fault=""))
    benchmark = "transform: spectrogram, params: {n_fft: 64}, input: {batch: 4, samples: 600000}"
    folder.write(
        "s.yaml", f"benchmarks: {{s: {{{benchmark}, implementations: {{a: 'wrong:build', b: 'right:build'}}}}}}"
    )
    folder.call("verify", "s.yaml", "--json", "out.json", expect=1)
    assert [case["status"] for case in folder.json("out.json")["cases"]] == ["fail", "pass"]
    assert not list(folder.temporary.glob("spectrobench-answers-*"))
