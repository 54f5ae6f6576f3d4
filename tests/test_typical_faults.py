"""Faults of the kinds that users report get their cause, and nothing else is blamed for them."""

import numpy as np
import pytest

from helpers import check_only, make_case, make_suite
from spectrobench.diagnosis.chain_search import observed_as_expected
from spectrobench.diagnosis.failing_lengths import rule_of_lengths
from spectrobench.diagnosis.mistakes import matching_mistake
from spectrobench.diagnosis.observations import noise
from spectrobench.diagnosis.recipe import recipe_of
from spectrobench.diagnosis.wrong_region import what_it_holds
from spectrobench.report import failures
from spectrobench.stages import Port
from spectrobench.worker.causes.simple_causes import is_scrambled
from spectrobench.worker.checks.failure_data import locate
from typical_faults import FAULTS, LOGGED, NORMALISED, PEAKED


def verdict_of(isolated, name, **settings):
    (verdict,) = isolated(suite=make_suite(**FAULTS[name].suite | settings))
    return verdict


def causes_of(verdict):
    return [check.cause for check in verdict.checks if check.status == "fail"]


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_fault_gets_its_cause(isolated, name):
    causes = causes_of(verdict_of(isolated, name))
    assert any(all(words in cause for words in FAULTS[name].says) for cause in causes), causes


@pytest.mark.slow
@pytest.mark.parametrize("samples", [4000, 4032])
def test_exception_on_some_lengths_blames_no_dtype_mode_or_rank(isolated, samples):
    """The first length raises on the timed input itself."""
    verdict = verdict_of(isolated, "pairs_of_frames", input={"samples": samples})
    text = failures.failure(verdict)
    assert "cause: it raises on an odd count of frames" in text
    assert "unsupported: [float64]" not in text and "unsupported: [ranks]" not in text
    assert not (verdict.strict_mode or "").startswith("refused")


@pytest.mark.parametrize(("frames", "words"), [(1, "the first and last frame"), (3, "the first and last 3 frames")])
def test_errors_at_both_ends_are_not_called_spread(frames, words):
    distance = np.ones((8, 50))
    distance[:, frames:-frames] = 0
    assert locate(Port("bands", 8), distance, 0).endswith(f"all errors lie in {words}")


@pytest.mark.slow
def test_wrong_shape_is_no_failure_of_determinism(isolated):
    assert verdict_of(isolated, "default_hop_of_an_inverse").check("determinism").status == "unsupported"


@pytest.mark.parametrize(("transform", "meets_it"), [(PEAKED, True), (PEAKED[:4], False)])
def test_float16_meets_loud_audio_where_the_right_answer_fits(transform, meets_it):
    levels = check_only(make_case("spectrobench.builtin:FrontEnd", transform, {}, modes=["float16"]), "levels")
    assert any(note.startswith("16-bit integer scale: its input or") for note in levels.notes) != meets_it


@pytest.mark.parametrize("seed", range(30))
def test_ragged_rows_differ_in_their_count_of_frames(seed):
    signal = {"batch": 2, "samples": 8000, "lengths": "ragged", "seed": seed}
    case = make_case("typical_faults:power", NORMALISED, {}, input=signal)
    fewest, most = sorted(map(case.transform.frames, case.signals.lengths))
    assert fewest < 0.7 * most


def test_constant_error_with_some_rounding_on_it_is_not_taken_for_rounding():
    before, after = np.random.default_rng(0).standard_normal((2, 1000))
    assert is_scrambled(before, after) and not is_scrambled(1 + 1e-6 * before, 1 + 1e-6 * after)


def test_upper_limit_is_not_blamed_for_a_clip_that_stays_below_it():
    chain = make_case(None, LOGGED, {}).transform
    oracle, expected = chain.oracle(), recipe_of(chain)

    def box(x):
        return np.minimum(oracle.evaluate(x)["value"].T, 15)

    seen = observed_as_expected(box, expected, 100)
    assert matching_mistake(box, seen, expected, 300 * noise(4000)) == "its result is cut off above 15"
    assert matching_mistake(box, seen, expected, noise(4000)) is None


def spoiled(change):
    right = np.random.default_rng(0).standard_normal((3, 10, 40))
    found = right.copy()
    change(found)
    return what_it_holds(found, right[1], 1, Port("bands", 10))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda y: y[..., 30:].fill(0), "frames 30 to 39 are all zero"),
        (lambda y: y[..., :2].fill(-4), "frames 0 to 1 hold the constant -4"),
        (lambda y: y[:, 3].fill(0), "band 3 is all zero"),
        (lambda y: y[1].fill(0), "row 1 is all zero"),
        (lambda y: np.copyto(y[1], y[0]), "row 1 is a copy of row 0"),
        (lambda y: np.copyto(y[:, 9], y[:, 8]), "band 9 is a copy of the band before"),
        (lambda y: np.copyto(y[..., 20:], y[..., 19:-1].copy()),
         "in frames 20 to 39 stands what belongs one frame earlier"),
        (lambda y: np.multiply(y[..., 3:-3], 2, out=y[..., 3:-3]),
         "away from the clip's ends it is 2 times the right value"),
        (lambda y: np.square(y[:, 4], out=y[:, 4]), "only band 4 is wrong"),
        (lambda y: np.add(y[:, 4] / 10, 100, out=y[:, 4]), "only band 4 is wrong"),
        (lambda y: np.square(y, out=y), None),
    ],
)  # fmt: skip
def test_wrong_region_is_described_or_left_alone(change, said):
    assert spoiled(change) == said


@pytest.mark.parametrize(
    ("raises", "said"),
    [
        (lambda n: n % 2 == 1, "an odd count of samples"),
        (lambda n: n % 160 != 0, "a count of samples that is no multiple of 160"),
        (lambda n: (1 + n // 160) % 8 != 0, "a count of frames at a hop of 160 that is no multiple of 8"),
        (lambda n: n < 5000, "fewer than 5,000 samples"),
        (lambda n: n > 3000, "more than 3,000 samples"),
    ],
)
def test_rule_of_failing_lengths_is_found(raises, said):
    rule = rule_of_lengths(raises, 4001, range(400, 10**6), "samples", [lambda n: 1 + n // 160], 16000)
    assert rule.text.startswith(said) and not raises(rule.working)
