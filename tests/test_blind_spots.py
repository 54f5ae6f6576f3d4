"""Declarations, refusals and timings around the probes of other shapes, views and state."""

import pytest
import torch

import algorithms
from helpers import check_fully, check_here, check_only, failed, make_case
from spectrobench.suite.checks import Tier, in_tier
from spectrobench.worker.sampling.timed_pass import Pass
from spectrobench.worker.subjects.workload import workload_for


def only_contiguous(n_fft):
    right = algorithms.stock(n_fft=n_fft)

    def checked(tensor):
        if not tensor.is_contiguous():
            raise ValueError("must be contiguous")
        return tensor

    def call(x):
        y = right(checked(x)).contiguous()
        if y.requires_grad:
            y.register_hook(lambda g: g if g is None else checked(g))
        return y

    return call


def only_the_timed_shape(n_fft):
    right = algorithms.stock(n_fft=n_fft)
    return lambda x: right(x.as_strided((4, 4000), x.stride(), x.storage_offset()))


def at_most_16_rows(n_fft):
    def call(x):
        assert x[..., 0].numel() <= 16, "too many rows"
        return algorithms.stock(n_fft=n_fft)(x)

    return call


def ignores_its_hop(n_fft, hop_length):
    return algorithms.stock(n_fft=n_fft)


class Convolution(torch.nn.Module):
    """Its layer draws random weights, which are then overwritten."""

    def __init__(self, n_fft):
        super().__init__()
        self.layer, self.rest = torch.nn.Conv1d(1, 1, 1, bias=False), algorithms.stock(n_fft=n_fft)
        self.layer.weight.requires_grad_(False).fill_(1)

    def forward(self, x):
        return self.rest(self.layer(x.reshape(-1, 1, x.shape[-1])).view(x.shape))


def test_refusal_of_strided_tensors_names_its_declaration_and_passes_with_it():
    assert "`unsupported: [strided]`" in check_here(make_case(f"{__name__}:only_contiguous")).check("layout").detail
    case = make_case(f"{__name__}:only_contiguous", declares={"unsupported": "strided"})
    verdict = check_fully(case)
    assert (verdict.status, check_here(case, gradcheck=True).status) == ("pass", "pass"), verdict.reason
    assert verdict.check("layout").notes == ("strided tensors: the implementation declares strided unsupported",)


@pytest.mark.slow
def test_probes_keep_to_the_timed_shape_where_others_are_declared_unsupported():
    settings = {"declares": {"unsupported": "other_shapes"}, "extra_checks": ["in_place", "huge_clip"]}
    case = make_case(f"{__name__}:only_the_timed_shape", **settings)
    checks = [*check_fully(case).checks, *check_here(case, gradcheck=True).checks]
    others = {check.name: check.status for check in checks if check.status != "pass"}
    assert others == dict.fromkeys(["ranks", "shapes", "huge_clip", "gradcheck", "gradgradcheck"], "unsupported")


def test_declaring_other_shapes_hides_no_fault_of_the_timed_one():
    case = make_case("blind_spots:quiet_frames_skipped", declares={"unsupported": "other_shapes"}, input={"batch": 1})
    assert failed(check_here(case)) == {"quiet_cells"}


def test_loud_refusal_of_a_new_shape_is_noted_with_its_message():
    verdict = check_fully(make_case(f"{__name__}:at_most_16_rows"))
    assert verdict.status == "pass"
    assert any(
        note.startswith("it refuses a batch of 33: AssertionError: too many") for note in verdict.check("shapes").notes
    )


def test_imprecise_quiet_cells_fail_with_a_tolerance_that_admits_them():
    factory = "blind_spots:bands_by_differences_of_running_sums"
    settings = {"transform": "mel_spectrogram", "params": {"n_fft": 128, "n_mels": 20}}
    advice = check_here(make_case(factory, **settings)).check("quiet_cells").advice
    limit = advice.partition("{quiet_cells: ")[2].partition("}")[0]
    assert check_here(make_case(factory, **settings, tolerances={"quiet_cells": limit})).status == "pass"


@pytest.mark.parametrize(
    "fault", ["small_powers_flushed", "quiet_frames_skipped", "backward_drops_quiet_bins", "large_mean_removed"]
)
def test_no_tolerance_is_offered_for_quiet_cells_that_are_wrong_in_any_precision(fault):
    check = check_only(make_case(f"blind_spots:{fault}"), "quiet_cells")
    assert check.passed is False
    assert not any("toleranc" in each.advice or "rounding" in each.advice for each in check.failures)


@pytest.mark.slow
def test_no_tolerance_is_offered_for_rounding_that_swamps_the_quiet_cells():
    check = check_only(make_case("blind_spots:one_fft_over_the_whole_clip"), "quiet_cells")
    assert "the error is rounding" in check.cause and "tolerances:" not in check.advice


@pytest.mark.slow
def test_kernel_that_ignores_a_parameter_is_suspected_and_cleared(isolated):
    (verdict,) = isolated(f"{__name__}:ignores_its_hop", params={"n_fft": 128, "hop_length": 64})
    assert (verdict.status, verdict.check("siblings").status) == ("pass", "pass")


def test_layers_may_draw_their_first_weights():
    assert check_fully(make_case(f"{__name__}:Convolution")).status == "pass"


@pytest.mark.slow
def test_all_stands_for_every_opt_in_check_and_torchaudio_fails_only_its_findings():
    verdict = check_here(
        make_case(params={"n_fft": 64, "hop_length": 4096}, extra_checks="all", input={"samples": 9000})
    )
    assert {question.name for question in in_tier(Tier.OPT_IN)} <= {check.name for check in verdict.checks}
    assert failed(verdict) <= {"subnormals", "second_order_at_silence"}


@pytest.mark.parametrize("name", ["forward", "backward", "forward_backward"])
def test_no_timed_call_gets_the_operands_of_an_earlier_one(name):
    sizes = {"fft_sizes": 32, "hop_sizes": 16, "win_lengths": 32}
    timed, seen = Pass(workload_for(make_case(None, "stft_loss", sizes)), name), []
    operands = [timed.x, *timed.workload.other_operands, timed.g][: 2 if name == "forward" else 3]
    originals = [each.clone() for each in operands]
    for _ in range(50):
        timed.time_once()
        seen += [each.detach().flatten()[-1].item() for each in operands]
    assert len(set(seen)) == len(seen)
    timed.time_on(timed.workload.sample(0))
    assert all(map(torch.equal, operands, originals))
