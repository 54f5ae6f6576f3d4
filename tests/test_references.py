"""A user's own code in place of the oracle."""

import pytest

import pcen
from helpers import NOT_NUMERICAL, ROOT, check_fully, check_here, check_only, check_seed, make_case
from spectrobench.errors import BadReference, SuiteError
from spectrobench.suite.load import load
from spectrobench.suite.select import select

N_FFT = {"n_fft": 512}
SMALL = {"batch": 2, "samples": 4500}


def case_of(reference="slow", keywords=(), seed=0, **settings):
    declares = {"keywords": N_FFT | dict(keywords)}
    transform = {"reference": f"pcen:{reference}"}
    return make_case("pcen:quick", transform, N_FFT, declares, input=SMALL | {"seed": seed}, **settings)


@pytest.mark.parametrize("fault", pcen.FAULTS)
def test_planted_fault_is_caught_by_its_check(fault):
    assert check_only(case_of(keywords={"fault": fault}), pcen.FAULTS[fault]).passed is False


@pytest.mark.slow
def test_correct_pcen_passes_over_ten_seeds():
    for seed in range(10):
        dtype = "float64" if seed % 5 == 4 else "float32"
        verdict = check_seed(case_of(keywords={"by_logarithms": seed % 2 == 0}, seed=seed, dtypes=dtype))
        assert verdict.status == "pass", (seed, verdict.reason)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("wrong_backward", "the gradient of the reference pcen:wrong_backward against its own differences"),
        ("detached", "the gradient of the reference pcen:detached against"),
        ("float32_inside", "the gradient of the reference pcen:float32_inside against"),
        ("dithered", "the reference pcen:dithered gives another result each time"),
        ("not_finite", "the reference pcen:not_finite or its gradient is not finite"),
    ],
)
def test_reference_that_fails_is_the_culprit_and_the_implementation_is_not_judged(reference, message):
    verdict = check_here(case_of(reference))
    assert [check.name for check in verdict.checks] == ["reference"]
    assert message in verdict.reason
    assert not verdict.counts


@pytest.mark.parametrize(("reference", "message"), [("raises", "raised IndexError"), ("float32_out", "returns torch")])
def test_reference_that_cannot_run_is_named(reference, message):
    with pytest.raises(BadReference, match=f"the reference pcen:{reference} {message}"):
        check_here(case_of(reference))


@pytest.mark.slow
def test_what_a_reference_lacks_is_unsupported_and_not_blamed_on_the_implementation():
    verdict = check_here(case_of("no_second_order"))
    assert (verdict.status, verdict.check("second_order").status) == ("pass", "unsupported")
    verdict = check_here(case_of("float64_only"))
    assert verdict.status == "pass"
    assert "without its float32 run" in verdict.check("reference").notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["loudness", "over_the_batch", "pairs_of_reals", "whole_blocks"])
def test_shape_reach_and_lengths_are_measured(name):
    verdict = check_fully(make_case(f"pcen:{name}", {"reference": f"pcen:{name}"}, {}, input=SMALL))
    assert verdict.status == "pass", verdict.reason
    assert (verdict.check("ranks").status == "unsupported") == (name == "over_the_batch")


def test_reference_may_be_a_loss():
    transform = {"reference": "losses:snr_reference", "takes_target": True}
    right, wrong = (
        check_here(make_case(None, transform, {}, implementations={"mine": {"function": name}}, input=SMALL))
        for name in ("losses:snr", "losses:times_zero")
    )
    assert (right.status, right.check("target").status, wrong.status) == ("pass", "pass", "fail")


@pytest.mark.slow
@pytest.mark.parametrize("case", select(load("torchaudio").cases, ["cpu"]), ids=lambda case: case.id)
def test_transform_of_torchaudios_autograd_tests_passes(case):
    verdict = check_here(case, without=NOT_NUMERICAL)
    assert not verdict.wrong, verdict.reason


EVERY_KIND = """
input: {batch: 2, samples: 600}
benchmarks:
  loss:
    transform: stft_loss
    params: {fft_sizes: 256, hop_sizes: 128, win_lengths: 256}
    implementations: {builtin: {factory: "spectrobench.builtin:SpectralLoss", unsupported: other_shapes}}
  inverse: {transform: inverse_spectrogram, params: {n_fft: 32}}
  pcen:
    transform: {reference: "pcen:slow"}
    params: {n_fft: 256}
    implementations: {quick: {factory: "pcen:quick", unsupported: other_shapes}}
  learning:
    transform: mel_spectrogram
    params: {n_fft: 64, n_mels: 4}
    parameter_gradients: true
    implementations: {mine: {factory: "learnable:Mel", unsupported: other_shapes}}
"""


@pytest.mark.slow
def test_every_kind_is_timed_and_published_and_every_report_names_the_reference(folder):
    folder.write("spectrobench.yaml", EVERY_KIND)
    reports = {"json": "out.json", "markdown": "out.md", "junit": "out.xml"}
    options = [f"--{kind}={name}" for kind, name in reports.items()]
    printed = folder.spectrobench("run", "--rounds=1", *options, PYTHONPATH=str(ROOT / "tests"))
    files = [*reports.values(), ".asv/html/report.html", ".asv/html/index.json"]
    for text in (printed, *((folder.path / name).read_text() for name in files)):
        assert "and not the independent oracle" in text
    cases = folder.json("out.json")["cases"]
    assert [case["reference"] for case in cases] == [None, None, "pcen:slow", None]
    assert all(case["timings"]["backward"]["median"] > 0 for case in cases)


@pytest.mark.slow
@pytest.mark.xdist_group("cuda")
def test_every_kind_passes_on_cuda(loaded, cuda):
    loaded(f"devices: cuda\n{EVERY_KIND}")
    assert [(each.status, each.reason) for each in cuda.verify(suite=load("suite.yaml"))] == [("pass", None)] * 4


@pytest.mark.slow
def test_gate_borrows_a_reference_that_the_baseline_lacks(folder):
    folder.write("fast.py", "def build():\n    return lambda x: x + x\n")
    folder.commit()
    folder.write("slow.py", "def build():\n    return lambda x: 2 * x\n")
    benchmark = "{transform: {reference: 'slow:build'}, implementations: {fast: 'fast:build'}}"
    folder.write("spectrobench.yaml", f"input: {{batch: 1, samples: 100}}\nbenchmarks: {{twice: {benchmark}}}")
    printed = folder.call("gate", "--baseline=HEAD", "--threshold=500")
    assert "1 compared" in printed


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("{reference: slow}", "transform.reference: should be written module:name"),
        ("{reference: 'a:b', target: true}", 'unknown key "target". Did you mean "takes_target"?'),
        ("{reference: 'a:b'}, input: {lengths: ragged}", "a reference has no ragged form"),
    ],
)
def test_bad_entry_names_its_cause(loaded, transform, message):
    with pytest.raises(SuiteError, match=message):
        loaded(f"benchmarks: {{mine: {{transform: {transform}}}}}")


@pytest.mark.parametrize(("pattern", "name"), [("Resample/*/new_freq=8000/cpu", "views"), ("Fade/*/cpu", "shapes")])
def test_torchaudios_exceptions_that_are_no_refusals_are_known_issues(pattern, name):
    (case,) = select(load("torchaudio").cases, [pattern])
    assert check_only(case, name).status == "known"
