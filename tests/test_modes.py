"""Verifying a case in each of torch's modes."""

import pytest
import torch

import algorithms
from helpers import check_fully, check_here, failed, make_case
from spectrobench.errors import CannotRun

MEL = {"transform": "mel_spectrogram", "params": {"n_fft": 128, "n_mels": 16}}
# Other shapes take most of a small case's time, and do not bear on a mode's flags.
ONE_SMALL_SHAPE = {"declares": {"unsupported": "other_shapes"}, "input": {"batch": 1, "samples": 1000}}


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["bfloat16", "float16", "deterministic"])
@pytest.mark.parametrize("factory", ["algorithms:stock", "algorithms:hand_written_backward"])
def test_correct_implementation_passes_in_its_mode(factory, mode):
    verdict = check_fully(make_case(factory, **MEL, modes=[mode]))
    assert verdict.status == "pass", verdict.reason


def test_case_is_verified_in_its_mode_with_limits_for_that_precision():
    assert check_here(make_case(**MEL, modes=["bfloat16"])).check("value").error > 1e-4
    assert check_here(make_case("misbehaving:wrong_under_autocast", **MEL)).status == "pass"
    assert "value" in failed(check_here(make_case("misbehaving:wrong_under_autocast", **MEL, modes=["bfloat16"])))


def compiled_without_vector_instructions(n_fft, n_mels):
    """Looking for vector instructions, and compiling their headers, takes Inductor longer than the kernels do."""
    import torch._inductor.config

    torch._inductor.config.cpp.vec_isa_ok = False
    return algorithms.hand_written_backward(n_fft=n_fft, n_mels=n_mels)


@pytest.mark.slow
def test_compiled_case_is_verified_compiled(isolated):
    factory = f"{__name__}:compiled_without_vector_instructions"
    (verdict,) = isolated(factory, **MEL, modes=["compile"], input={"batch": 2})
    assert verdict.status == "pass", verdict.reason
    assert verdict.check("second_order").status == "unsupported"


@pytest.mark.slow
def test_code_that_cannot_be_compiled_does_not_count(isolated):
    (verdict,) = isolated("misbehaving:never_compiled", modes=["compile"])
    assert (verdict.status, verdict.counts) == ("unsupported", False)


@pytest.mark.slow
def test_silent_fallback_to_eager_does_not_count():
    with torch.compiler.set_stance("force_eager"), pytest.raises(CannotRun, match="fell back to eager"):
        check_here(make_case(modes=["compile"]))


@pytest.mark.slow
def test_mode_that_cannot_run_is_unsupported_with_torchs_reason(isolated):
    modes = ["eager", "deterministic", "tf32"]
    eager, strict, tf32 = isolated("misbehaving:refused_by_strict_mode", modes=modes, **ONE_SMALL_SHAPE)
    assert [verdict.status for verdict in (eager, strict, tf32)] == ["pass", "unsupported", "unsupported"]
    assert "does not have a deterministic implementation" in strict.reason
    assert eager.strict_mode.startswith("refused")


@pytest.mark.slow
def test_flags_do_not_leak_into_the_next_case(isolated):
    verdicts = isolated(
        "misbehaving:needs_default_flags", modes=["deterministic", "bfloat16", "eager"], **ONE_SMALL_SHAPE
    )
    assert [verdict.status for verdict in verdicts] == ["error", "pass", "pass"]
