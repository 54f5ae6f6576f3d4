"""Banks and windows from files, banks on whole bins, and stacked frames."""

import numpy as np
import pytest
import torch

from helpers import check_here, failed
from spectrobench.errors import SuiteError
from spectrobench.stages import Mel, Port, Stack

SUITE = """
benchmarks:
  mine:
    transform:
    - frame: {length: 64, hop: 32}
    - window: {file: window.npy}
    - fourier
    - power
    - bank: {file: bank.npy}
    - stack: {count: 3, stride: 2}
    input: {batch: 2, samples: 2000}
    implementations: {mine: {function: "test_data_stages:%s", keywords: {}}}
"""
WINDOW = np.sin(np.linspace(0.2, 2.5, 64)) ** 3
BANK = np.random.default_rng(0).uniform(size=(33, 5))


def right(x, bank=BANK):
    spectrum = torch.fft.rfft(x.unfold(-1, 64, 32) * torch.tensor(WINDOW).to(x))
    bands = (spectrum.real**2 + spectrum.imag**2) @ torch.tensor(bank).to(x)
    return bands.unfold(-2, 3, 2).mT.flatten(-2).mT


def other_bank(x):
    return right(x, BANK[::-1].copy())


@pytest.fixture
def with_files(loaded, tmp_path):
    np.save(tmp_path / "window.npy", WINDOW.astype(np.float64))
    np.save(tmp_path / "bank.npy", BANK)
    return loaded


@pytest.mark.parametrize(("name", "failures"), [("right", set()), ("other_bank", {"value", "gradient"})])
def test_chain_with_files_is_verified(with_files, name, failures):
    (case,) = with_files(SUITE % name)
    assert failed(check_here(case)) == failures


def test_version_hash_follows_the_files_content(with_files, tmp_path):
    (before,) = with_files(SUITE % "right")
    np.save(tmp_path / "bank.npy", 2 * BANK)
    (after,) = with_files(SUITE % "right")
    assert before.id == after.id and before.version_hash != after.version_hash


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda path: path.unlink(), "cannot be read"),
        (lambda path: path.write_text("0.1, 0.2"), "numpy.save"),
        (lambda path: np.save(path, BANK * np.nan), "NaN"),
        (lambda path: np.save(path, BANK[:20]), "33"),
        (lambda path: np.save(path, np.array([{}]), allow_pickle=True), "numpy.save"),
    ],
)
def test_bad_file_is_refused_with_its_cause(with_files, tmp_path, write, said):
    write(tmp_path / "bank.npy")
    with pytest.raises(SuiteError, match=said):
        with_files(SUITE % "right")


def test_stack_puts_neighbouring_frames_side_by_side():
    frames = np.arange(10.0).reshape(5, 2)
    assert Stack(2).forward(frames).tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize("corners", ["round", "floor", "floor_n_plus_1"])
def test_bank_with_corners_on_whole_bins_reaches_one_in_each_band(corners):
    table = Mel(16000, 20, corners=corners, given=Port("spectrum", 257, n_fft=512)).table
    assert table.max(axis=0).tolist() == [1.0] * 20
