"""The keys that say how an implementation is called let a library run with no adapter."""

import pytest

import conventions
import spectrobench
from helpers import check_here, make_case
from spectrobench.report import failures
from spectrobench.worker.sampling.timed_pass import Pass
from spectrobench.worker.subjects.workload import workload_for

OPTIONS = {"sizes": ["$n_fft", "10ms"], "rate": "$sample_rate", "name": "a b", "gain": "1.0", "norm": "None"}
NEEDS = {
    "plain": {},
    "with_extra_axes": {},
    "frames_first": {"layout": "frames_bands"},
    "in_a_mapping": {"select": "spectrum"},
    "in_a_tuple": {"select": "1"},
    "first_clip_alone": {"one_clip": True},
    "with_a_channel": {"channel_axis": True},
    "with_the_channel_last": {"channel_axis": "last"},
    "in_numpy": {"arrays": "numpy", "keywords": {"options": OPTIONS}},
}


def verdict_of(name, **keys):
    return check_here(make_case(implementations={"mine": {"function": f"conventions:{name}", **keys}}))


@pytest.mark.parametrize("name", NEEDS)
def test_function_passes_with_the_keys_that_describe_it(name):
    verdict = verdict_of(name, **NEEDS[name])
    assert verdict.status == "pass", failures.failure(verdict)
    assert verdict.check("gradient").status == ("unsupported" if name == "in_numpy" else "pass")


def test_field_of_a_named_tuple_is_selected_by_its_name():
    assert verdict_of("in_a_tuple", select="spectrum").status == "pass"


@pytest.mark.parametrize(
    ("name", "keys", "text"),
    [
        ("in_a_tuple", {}, "Name its element under `select`"),
        ("in_a_mapping", {"select": "spectra"}, "no element 'spectra' to select"),
        ("plain", {"select": 0}, "a Tensor, with no element 0"),
        ("first_clip_alone", {}, "has shape (65, 63), expected (4, 65, 63)"),
    ],
)
def test_wrong_description_fails_and_says_what_to_change(name, keys, text):
    assert text in failures.failure(verdict_of(name, **keys))


def test_upstream_gradient_is_contiguous_in_the_implementations_own_layout():
    entry = {"function": "conventions:frames_first", "layout": "frames_bands"}
    assert Pass(workload_for(make_case(implementations={"mine": entry})), "backward").g.mT.is_contiguous()


@pytest.mark.slow
def test_api_takes_a_function_a_chain_and_a_list_of_params():
    chain, sizes = [{"stft": {"n_fft": "$n_fft"}}, "power"], [{"n_fft": 32}, {"n_fft": 64}]
    report = spectrobench.assert_verified(conventions.plain, chain, sizes, is_function=True, input={"samples": 500})
    assert [verdict.id for verdict in report.cases] == [f"chain/plain/n_fft={size}/cpu/float32" for size in (32, 64)]
