"""The table of conventions is sound, and one new entry is all that either search needs."""

import subprocess
import sys

import pytest

from helpers import make_case
from spectrobench.diagnosis import conventions
from spectrobench.diagnosis.conventions import CONVENTIONS
from spectrobench.diagnosis.recipe import FRAMING, ROLES, TERM, Change, Framing, changed, reweighted
from spectrobench.diagnosis.suite_text import suite_keys
from spectrobench.stages import Istft
from spectrobench.transforms.loss_oracle import Term

OWNERS_OF_KEYS = ROLES | {FRAMING: Framing(8, 8, 4), TERM: Term("l1", 1, None), "istft": Istft()}


def test_each_entry_has_its_own_name_and_sets_keys_that_its_stage_has():
    assert len(CONVENTIONS) == len(conventions._TABLE)
    for convention in CONVENTIONS.values():
        owner = OWNERS_OF_KEYS[convention.role]
        for _, key, value in (change for alternative in convention.changes for change in alternative):
            assert hasattr(owner, key) if key else value is None or type(value) is type(owner), convention.name


# The searches read the table when they are imported, so this runs in a process of its own.
WITH_A_NEW_ENTRY = """
import math
import numpy as np
from spectrobench.diagnosis.conventions import CONVENTIONS, SHAPE, Convention
KEYS = {"name": "hamming", "alpha": 25 / 46, "beta": 21 / 46}
CONVENTIONS["exact Hamming"] = Convention("exact Hamming", "window", SHAPE, [KEYS])

from spectrobench.diagnosis import chain_search, loss_search
from spectrobench.diagnosis.recipe import Change, Recipe, changed
from spectrobench.transforms.params import MelParams
from spectrobench.transforms.transform import Row
from spectrobench.transforms.vocoder import MelLossParams

CHANGES = [Change("window", key, value) for key, value in KEYS.items()]
chain = MelParams(n_fft=64, n_mels=8).transform()
oracle = changed(chain, CHANGES).oracle()
search = chain_search.near(lambda x: oracle.evaluate(x)["value"].T, Recipe.of(chain), 10)
assert search.best.changes_from(Recipe.of(chain)) == CHANGES

loss = MelLossParams(n_fft=64, hop_length=16, n_mels=8).transform()
x, target = np.random.default_rng(0).normal(size=(2, 300))
rows = [Row(x, np.ones(1), target=target)]
(answer,) = changed(loss, CHANGES).oracle().of_batch(rows)
gradient, value = (loss_search.Observed(rows, None, name, answer[name][None]) for name in ("gradient", "value"))
found, factors = loss_search.of_loss(loss, gradient, value, [], math.inf)
assert changed(loss, found) == changed(loss, CHANGES) and factors == [1]
"""


def test_one_new_entry_is_found_by_both_searches():
    done = subprocess.run([sys.executable, "-c", WITH_A_NEW_ENTRY], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("transform", "change", "said"),
    [
        ("mel_spectrogram", Change("window", "name", "hamming"), "`window_fn: hamming`"),
        ("mel_loss", Change("window", "name", "hamming"), "`window_fn: hamming`"),
        ("stft_loss", Change("window", "name", "hamming"), "`window: hamming`"),
        ("inverse_spectrogram", Change("istft", "window", "hamming"), "`window_fn: hamming`"),
        ("mel_spectrogram", Change("mel", "triangles", "mel"), "`triangles: mel` in `mel` of a chain"),
        ("mel_loss", Change("mel", "triangles", "mel"), "`triangles: mel` in `mel` of a written loss"),
        ("mel_loss", Change(TERM, "distance", "l2"), "`distance: l2` of a written loss"),
    ],
)
def test_change_is_said_by_a_parameter_if_there_is_one_and_else_by_its_stage(transform, change, said):
    case = make_case(None, transform, {})
    assert suite_keys(case, changed(case.transform, [change])) == [said]


def test_weights_that_no_parameter_gives_are_said_by_their_terms():
    case = make_case(None, "stft_loss", {})
    wanted = reweighted(case.transform, [3, 0.5, 1, 1, 0.5, 1, 1, 0.5, 1])
    assert suite_keys(case, wanted) == ["`w_log_mag: 0.5`", "3 times the `weight` of term 1 (`relative`)"]
