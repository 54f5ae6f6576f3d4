"""Implementations with `arrays: jax`. Each new shape compiles, so a test runs only the checks that it is about."""

import os
import sys
from dataclasses import replace

import jax
import pytest

from helpers import check_only, check_with, failed, make_case
from spectrobench.errors import CannotRun, DeviceAbsent, Malformed
from spectrobench.results import Evidence
from spectrobench.results.messages import Diagnose
from spectrobench.suite.checks import CHECKS
from spectrobench.worker.causes.diagnose import diagnose
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.sampling.timed_pass import pass_of
from spectrobench.worker.subjects import jax_runtime
from spectrobench.worker.subjects.jax_subject import KEEPS_COMPILING, MANY_COMPILING_CALLS, SHORT_ROWS, SHORT_SAMPLES
from spectrobench.worker.subjects.workload import Workload

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Some donated buffers were not usable")]

NO_BACKWARD = {"unsupported": ["backward"]}
ONE_SHAPE = {"unsupported": ["other_shapes"]}
COMPLEX = {"params": {"n_fft": 128, "power": None}, "declares": {"keywords": {"n_fft": 128}}}
LOSS = {"fft_sizes": [64], "hop_sizes": [32], "win_lengths": [64], "w_sc": 0}


def port(name, declares=None, **settings):
    return make_case(f"jax_ports:{name}", declares={"arrays": "jax", **(declares or {})}, **settings)


def trial_of(*arguments, **keywords):
    return Trial(Workload(port(*arguments, **keywords)))


def statuses(trial, *names):
    return {name: ask(CHECKS[name], trial).status for name in names}


def assert_passes(trial, *names):
    assert statuses(trial, *names) == dict.fromkeys(names, "pass")


def compilations():
    return jax_runtime.events[jax_runtime.COMPILATION]


def test_complex_output_has_every_derivative_although_the_input_is_donated():
    trial = trial_of("donating", **COMPLEX)
    assert_passes(trial, "value", "gradient", "second_order", "forward_mode", "purity", "process")


def test_checks_about_torchs_tensors_are_unsupported_with_a_reason_about_jax():
    trial = trial_of("jitted")
    for name in ("views", "in_place", "default_dtype"):
        result = ask(CHECKS[name], trial)
        assert result.status == "unsupported" and "JAX" in result.detail


def test_complex_input_gets_torchs_gradient_in_float64():
    trial = trial_of("inverse", ONE_SHAPE, transform="inverse_spectrogram", dtypes="float64")
    assert_passes(trial, "value", "gradient", "second_order")


def test_float64_variant_leaves_the_case_in_float32():
    assert_passes(trial_of("jitted", ONE_SHAPE), "finite_differences")
    assert not jax.config.jax_enable_x64


def test_loss_gives_its_target_a_gradient():
    result = ask(CHECKS["target"], trial_of("loss", ONE_SHAPE, transform="stft_loss", params=LOSS))
    assert result.status == "pass" and not result.refused


def test_object_that_is_not_jitted_may_keep_arrays_that_it_makes_for_a_new_length():
    trial = trial_of("Layer", {"select": "power", "layout": "frames_bands", **NO_BACKWARD})
    for rows in (1, 2):  # the second is traced after the first has filled the cache
        results = trial.compare_on("layout", "a new shape", trial.noise_input("new", (rows, 500)))
        assert [result.status for result in results] == ["pass"]
    assert trial.subject.function.device == jax.devices("cpu")[0]


def test_checks_of_state_run_the_code_as_it_is_written():
    trial = trial_of("jitted")
    assert trial.short.x.shape == (SHORT_ROWS, trial.transform.probe_length(SHORT_SAMPLES))


def test_code_that_branches_on_values_passes_eagerly_and_cannot_be_compiled():
    trial = trial_of("branching", NO_BACKWARD)
    (result,) = trial.compare_on("layout", "a new shape", trial.noise_input("new", (1, 500)))
    assert result.status == "pass"
    with pytest.raises(CannotRun, match="TracerBoolConversionError"):
        check_with(port("branching", NO_BACKWARD, modes="compile"))


@pytest.mark.parametrize(("name", "status"), [("ragged", "pass"), ("wrong_lengths", "fail")])
def test_returned_lengths_come_out_of_the_compiled_call(name, status):
    trial = trial_of(name, {"unsupported": ["backward", "other_shapes"]}, modes="compile", input={"lengths": "ragged"})
    assert statuses(trial, "value", "lengths") == {"value": "pass", "lengths": status}


def test_custom_vjp_refuses_forward_mode_and_that_is_no_fault():
    trial = trial_of("right_vjp", ONE_SHAPE)
    assert_passes(trial, "gradient")
    assert ask(CHECKS["forward_mode"], trial).kind == "refusal"


def test_rule_that_drops_the_second_order_is_caught():
    assert "silently dropped" in ask(CHECKS["second_order"], trial_of("first_order_only", ONE_SHAPE)).detail


@pytest.mark.parametrize(
    ("name", "check", "cause"),
    [
        ("torchs_convention", "gradient", "the fault lies in the custom_vjp of `squared`"),
        ("stopped", "gradient", "the fault lies in the stop_gradient in `half_stopped`"),
        ("symmetric_window", "value", "periodic: false"),
    ],
)
def test_fault_is_caught_with_its_cause(name, check, cause):
    case = port(name)
    assert statuses(Trial(Workload(case)), check) == {check: "fail"}
    assert cause in diagnose(Diagnose(case, (check,), seconds=10)).cause


def test_code_that_passes_through_numpy_has_values_but_no_gradient():
    verdict = check_with(port("through_numpy"))
    assert "value" not in failed(verdict)
    assert "no gradient reaches the input" in verdict.check("gradient").probe


def test_output_that_a_later_call_donates_is_caught():
    trial = trial_of("recycling", NO_BACKWARD)
    trial.infer(trial.x)
    with pytest.raises(Malformed, match="an earlier output was deleted"):
        trial.infer(trial.x)


def test_changing_jaxs_configuration_fails_process():
    result = ask(CHECKS["process"], trial_of("configuring", {"unsupported": ["backward", "other_shapes"]}))
    assert result.probe == "building changed jax_enable_x64"


@pytest.mark.parametrize(("own_line", "status"), [("pass", "pass"), ("numpy.random.seed(0)", "fail")])
def test_factory_may_import_a_library_that_draws_random_numbers_but_not_seed_them(
    tmp_path, monkeypatch, own_line, status
):
    (tmp_path / f"library_{status}.py").write_text("import numpy\nnumpy.random.random()\n")
    (tmp_path / f"late_{status}.py").write_text(
        "import numpy, torchaudio\n"
        f"def build(n_fft):\n    import library_{status}\n    {own_line}\n"
        "    return torchaudio.transforms.Spectrogram(n_fft)\n"
    )
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    assert check_only(make_case(f"late_{status}:build"), "process").status == status


def test_arrays_that_it_hoards_count_as_memory():
    trial = trial_of("hoarding", NO_BACKWARD)
    first = trial.infer(trial.x)
    before = trial.subject.bytes_held()
    trial.infer(trial.x)
    assert trial.subject.bytes_held() - before >= first.nbytes


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("donating", COMPLEX),
        ("mel", {"transform": "log_mel", "params": {"n_fft": 128, "n_mels": 8}, "modes": "compile"}),
    ],
)
def test_timed_calls_are_right_and_neither_trace_nor_compile_once_warm(name, settings):
    trial = trial_of(name, **settings)
    passes = [pass_of(trial.workload, each) for each in trial.case.passes]
    cold = compilations()
    for timed in passes:
        timed.time_once()
    assert compilations() > cold
    warm = jax_runtime.events.copy()  # tracing is an event too
    for timed in passes:
        timed.time_once()
    assert jax_runtime.events == warm
    nothing_verified = Evidence()
    assert ask(CHECKS["after_timing"], trial, passes, nothing_verified).status == "pass"


def test_code_that_compiles_at_each_call_gets_a_remark():
    for name, is_remarked in (("jitted", False), ("jitted_in_each_call", True)):
        trial = trial_of(name, NO_BACKWARD)
        for _ in range(MANY_COMPILING_CALLS):
            trial.infer(trial.x)
        assert (KEEPS_COMPILING in trial.subject.remarks) == is_remarked


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a process's threads")
def test_threads_bind_xlas_pool_in_a_worker_and_a_pool_of_another_size_gets_a_remark(isolated):
    threads = 1 if os.cpu_count() > 1 else 2  # XLA's own choice is one for each core
    declares = {"arrays": "jax", "unsupported": ["backward", "other_shapes", "float64"]}
    (verdict,) = isolated("jax_ports:jitted", declares=declares, threads=threads)
    assert (verdict.status, verdict.warnings) == ("pass", ())
    case = port("jitted")
    Workload(case)  # the pool of this process is fixed from now on
    (remark,) = Workload(replace(case, threads=jax_runtime.pool_size() + 1)).subject.remarks
    assert "XLA's thread pool" in remark


def test_cuda_case_gets_its_own_card_at_full_precision_or_none(monkeypatch):
    case = replace(port("jitted"), device="cuda:1")
    options = {}
    monkeypatch.setattr(jax.config, "update", options.__setitem__)
    monkeypatch.setattr(jax, "devices", {"cuda": ["first", "second"]}.get)
    jax_runtime.set_flags(case)
    assert (options["jax_default_device"], options["jax_default_matmul_precision"]) == ("second", "highest")
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    with pytest.raises(DeviceAbsent, match="only 2"):
        jax_runtime.set_flags(replace(case, device="cuda:2"))


def test_cuda_case_is_skipped_where_only_torch_has_cuda(simulated):
    (verdict,) = simulated.verify("jax_ports:jitted", declares={"arrays": "jax"}, devices="cuda")
    assert verdict.status == "skipped" and "JAX has no cuda device" in verdict.reason
