import pytest
import torch

from helpers import check_fully, check_here, failed, make_case
from spectrobench.errors import CannotRun

MEL = {"transform": "mel_spectrogram", "params": {"n_fft": 128, "n_mels": 16}}


@pytest.mark.parametrize("mode", ["bfloat16", "float16", "deterministic"])
@pytest.mark.parametrize("factory", ["algorithms:stock", "algorithms:hand_written_backward"])
def test_correct_implementation_passes_in_its_mode(factory, mode):
    verdict = check_fully(make_case(factory, **MEL, modes=[mode]))
    assert verdict.status == "pass", verdict.reason


def test_case_is_verified_in_its_mode_with_limits_for_that_precision():
    assert check_here(make_case(**MEL, modes=["bfloat16"])).check("value").error > 1e-4
    assert check_here(make_case("misbehaving:wrong_under_autocast", **MEL)).status == "pass"
    assert "value" in failed(check_here(make_case("misbehaving:wrong_under_autocast", **MEL, modes=["bfloat16"])))


def test_compiled_case_is_verified_compiled(isolated):
    (verdict,) = isolated("algorithms:hand_written_backward", **MEL, modes=["compile"], input={"batch": 2})
    assert verdict.status == "pass", verdict.reason
    assert verdict.check("second_order").status == "unsupported"


def test_code_that_cannot_be_compiled_does_not_count(isolated):
    (verdict,) = isolated("misbehaving:never_compiled", modes=["compile"])
    assert (verdict.status, verdict.counts) == ("unsupported", False)


def test_silent_fallback_to_eager_does_not_count():
    with torch.compiler.set_stance("force_eager"), pytest.raises(CannotRun, match="fell back to eager"):
        check_here(make_case(modes=["compile"]))


def test_mode_that_cannot_run_is_unsupported_with_torchs_reason(isolated):
    eager, strict, tf32 = isolated("misbehaving:refused_by_strict_mode", modes=["eager", "deterministic", "tf32"])
    assert [verdict.status for verdict in (eager, strict, tf32)] == ["pass", "unsupported", "unsupported"]
    assert "does not have a deterministic implementation" in strict.reason
    assert eager.strict_mode.startswith("refused")


def test_flags_do_not_leak_into_the_next_case(isolated):
    verdicts = isolated("misbehaving:needs_default_flags", modes=["deterministic", "bfloat16", "eager"])
    assert [verdict.status for verdict in verdicts] == ["error", "pass", "pass"]
