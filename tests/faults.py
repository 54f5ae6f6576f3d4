"""The catalogue of planted faults. Each is a factory, with the check that must catch it."""

import itertools
import os

import numpy as np
import torch

import blind_spots as blind_spots
from algorithms import stock
from planting import CATALOGUE as CATALOGUE
from planting import backward, fault, scaled

# These move a result by no more than a GPU's atomic adds may, so only a bitwise device shows them.
NEED_BITWISE = {"last_bit_of_the_gradient_wanders", "generator_drawn_once_per_process", "depends_on_the_hash_seed"}
MEL = {"transform": "mel_spectrogram", "params": {"n_mels": 20}}


@fault("value")
def value_scaled_by_a_twentieth_of_a_percent(right, x, state):
    return right(x) * 1.0005


@fault("value")
def one_wrong_bin(right, x, state):
    return scaled(right(x), np.s_[..., 37, :], 1.002)


@fault("value")
def one_wrong_element(right, x, state):
    return scaled(right(x), np.s_[..., 5, 3], 1.5)


@fault("value")
def symmetric_window(right, x, state):
    right.window = torch.hann_window(len(right.window), periodic=False, device=x.device)
    return right(x)


@fault("value")
def wrong_without_grad_mode(right, x, state):
    return right(x) * (1 if torch.is_grad_enabled() else 1.001)


@fault("value")
def half_precision_inside_the_float32_kernel(right, x, state):
    return right(x + (x.half().float() - x).detach() if x.dtype == torch.float32 else x)


@fault("value")
def wrong_output_dtype(right, x, state):
    return right(x).double()


@fault("value")
def one_frame_short(right, x, state):
    return right(x)[..., :-1]


@fault("value", params={"n_fft": 1024})
def wrong_at_one_fft_size(right, x, state):
    return right(x).roll(int(right.n_fft == 1024), -2)


@fault("value", input={"batch": 33})
def wrong_in_a_large_batch(right, x, state):
    return scaled(right(x), np.s_[32:], 0.99) if x.ndim == 2 else right(x)


@fault("value", **MEL)
def mel_band_edges_off_by_one_hertz(right, x, state):
    return state.setdefault("shifted", stock(x.device, **state["keywords"], f_max=7999))(x)


@fault("gradient")
def gradient_scaled_by_a_twentieth_of_a_percent(right, x, state):
    return right(backward(x, lambda g: g * 1.0005))


@fault("gradient", params={"power": 1})
def magnitude_gradient_scaled_by_a_twentieth_of_a_percent(right, x, state):
    return right(backward(x, lambda g: g * 1.0005))


@fault("gradient", "log_mel", {"n_mels": 20})
def log_mel_gradient_scaled_by_a_twentieth_of_a_percent(right, x, state):
    return right(backward(x, lambda g: g * 1.0005))


@fault("gradient")
def one_wrong_gradient_sample(right, x, state):
    return right(backward(x, lambda g: scaled(g, np.s_[..., 100], 1.05)))


@fault("gradient")
def interior_bins_doubled_in_backward(right, x, state):
    return backward(right(x), lambda g: scaled(g, np.s_[..., 1:-1, :], 2))


@fault("gradient", params={"power": None})
def conjugated_cotangent(right, x, state):
    return backward(right(x), lambda g: g.conj())


@fault("gradient")
def no_gradient_at_all(right, x, state):
    return right(x).detach()


@fault("gradient", "spectral_loss", {"n_fft": 200, "n_mels": 64})
def training_step_gradient_off_by_one_percent(right, x, state):
    return right(backward(x, lambda g: g * 1.01))


@fault("determinism")
def one_bad_call_in_ten(right, x, state):
    return right(x) * (1.0001 if next(state["calls"]) % 10 == 9 else 1)


@fault("determinism")
def last_bit_of_the_gradient_wanders(right, x, state):
    return right(backward(x, lambda g: g * (1 + torch.finfo(g.dtype).eps * (torch.rand_like(g) < 0.01))))


@fault("determinism", needs_isolation=True)
def generator_drawn_once_per_process(right, x, state):
    return right(x) * state.setdefault(
        "gain", 1 + 1e-6 * torch.from_numpy(np.random.rand(right.n_fft // 2 + 1, 1)).to(x)
    )


@fault("determinism", needs_isolation=True)
def depends_on_the_hash_seed(right, x, state):
    bits = [hash(f"bin {index}") % 2 for index in range(right.n_fft // 2 + 1)]
    return right(x) * (1 + 2e-7 * torch.tensor(bits)[:, None])


@fault("zero_gradient")
def zero_weighted_loss_still_sends_gradient(right, x, state):
    return right(backward(x, lambda g: g + 1e-12))


@fault("zero_gradient")
def stale_gradient_for_a_zero_cotangent(right, x, state):
    def keep(g):
        state["last"] = g if g.any() else state.get("last", g)
        return state["last"]

    return right(backward(x, keep))


@fault("zero_gradient", params={"center": False})
def gradient_on_samples_that_no_frame_covers(right, x, state):
    return right(backward(x, lambda g: g + 1e-8 * g.roll(40, -1)))


@fault("zero_gradient")
def gradient_leaks_into_the_next_frame(right, x, state):
    return backward(right(x), lambda g: g + 1e-5 * g.roll(1, -1))


@fault("zero_gradient")
def trace_of_gradient_reaches_every_frame(right, x, state):
    return backward(right(x), lambda g: g + 1e-8 * g.sum(-1, keepdim=True))


@fault("second_order")
def second_order_silently_dropped(right, x, state):
    return right(backward(x, lambda g: g.detach()))


@fault("second_order")
def second_order_scaled(right, x, state):
    return right(backward(x, lambda g: backward(g, lambda h: h * 1.001)))


@fault("finite_differences")
def wrong_backward_in_float64_alone(right, x, state):
    return right(backward(x, lambda g: g * (1.001 if g.dtype == torch.float64 else 1)))


@fault("levels")
def nan_gradient_at_silence(right, x, state):
    return right(x).sqrt() ** 2


@fault("levels", params={"power": 1})
def undeclared_floor_under_the_root(right, x, state):
    return (right(x) ** 2 + 1e-12).sqrt()


@fault("levels")
def clips_at_integer_scale(right, x, state):
    return right(x.clamp(-1000, 1000))


@fault("levels")
def quiet_audio_flushed_to_zero(right, x, state):
    return right(x) * (x.abs().amax(-1) > 1e-4)[..., None, None]


@fault("levels")
def rows_leak_into_each_other(right, x, state):
    y = right(x)
    return y + 1e-9 * y.detach().roll(1, 0) if x.ndim == 2 else y


@fault("levels")
def saturates_on_a_tone(right, x, state):
    y = right(x)
    return y.clamp(max=800) if x.abs().max() <= 1 else y


@fault("layout")
def input_strides_ignored(right, x, state):
    return right(x.as_strided(x.shape, torch.empty(x.shape).stride()))


@fault("layout")
def zero_stride_cotangent_misread(right, x, state):
    return backward(right(x), lambda g: scaled(g, np.s_[..., 1:], 0) if 0 in g.stride() else g)


@fault("layout")
def padding_backward_wrong_above_65536_samples(right, x, state):
    return right(backward(x, lambda g: scaled(g, np.s_[..., -60:], 0.5) if g.shape[-1] > 65536 else g))


@fault("layout")
def frame_count_remembered_from_the_first_call(right, x, state):
    y = right(x)
    return y[..., : state.setdefault("frames", y.shape[-1])]


@fault("ranks")
def clips_mixed_across_leading_axes(right, x, state):
    y = right(x)
    return y.transpose(0, 1).reshape(y.shape) if x.ndim > 2 else y


@fault("purity")
def input_overwritten(right, x, state):
    y = right(x)
    x.data.zero_()
    return y


@fault("purity")
def cotangent_overwritten(right, x, state):
    def spoil(g):
        kept = g.clone()
        if g.is_contiguous():
            g.data.mul_(2)
        return kept

    return backward(right(x), spoil)


@fault("purity")
def output_buffer_reused(right, x, state):
    y = right(x)
    return y if y.requires_grad else state.setdefault(y.shape, torch.empty_like(y)).copy_(y)


@fault("purity")
def result_cached_by_address(right, x, state):
    if not torch.is_grad_enabled() and state.get("key") == (x.data_ptr(), x._version, x.shape):
        return state["y"].clone()
    state.update(key=(x.data_ptr(), x._version, x.shape), x=x, y=right(x))
    return state["y"]


@fault("purity")
def calls_share_saved_state(right, x, state):
    state["gain"] = gain = x.detach().abs().max() + 1
    return right(backward(x, lambda g: g * (state["gain"] / gain)))


@fault("purity")
def output_handed_out_again(right, x, state):
    return right(x) if x.requires_grad else state.setdefault((x.shape, x.cpu().numpy().tobytes()), right(x))


@fault("purity")
def backward_spends_its_saved_buffer(right, x, state):
    gains = itertools.count(1)
    return backward(right(x), lambda g: g if torch.is_grad_enabled() else g * next(gains))


@fault("purity", needs_isolation=True)
def takes_more_threads_than_the_suite_gives(right, x, state):
    torch.set_num_threads(2)
    return right(x)


@fault("levels")
def small_cotangents_flushed(right, x, state):
    return backward(right(x), lambda g: g * (g.abs() > 1e-7))


@fault("levels")
def scaled_loss_saturates(right, x, state):
    return backward(right(x), lambda g: g.clamp(-65504, 65504))


@fault("layout")
def last_frame_lost_where_it_fits_exactly(right, x, state):
    return scaled(right(x), np.s_[..., -1], 1 if x.shape[-1] % right.hop_length else 0)


@fault("subnormals", extra_checks=["subnormals"])
def nan_on_subnormals(right, x, state):
    subnormal = (x != 0) & (x.abs() < torch.finfo(x.dtype).tiny)
    return right(backward(x, lambda g: g.masked_fill(subnormal, torch.nan)))


@fault("second_order_at_silence", extra_checks=["second_order_at_silence"])
def complex_abs_at_silence(right, x, state):
    return right(x)


@fault("zero_gradient", needs_isolation=True)
def crash_on_a_zero_stride_cotangent(right, x, state):
    return backward(right(x), lambda g: os.abort() if 0 in g.stride() else g)
