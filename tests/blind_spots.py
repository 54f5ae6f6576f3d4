"""Planted faults that the timed input and a few short clips do not show. They join the catalogue of `faults`."""

import copy
import functools
import random

import numpy as np
import torch
from torch.nn import functional

from algorithms import stock
from planting import backward, factory, fault, scaled

MEL = {"transform": "mel_spectrogram", "params": {"n_mels": 20}}
SHARED = {}


def spectrum(x, window):
    z = torch.stft(x.reshape(-1, x.shape[-1]), len(window), len(window) // 2, window=window, return_complex=True)
    return z.reshape(*x.shape[:-1], *z.shape[1:])


def power(x, window):
    z = spectrum(x, window)
    return z.real**2 + z.imag**2


@fault("quiet_cells")
def floor_100_db_below_the_peak(right, x, state):
    y = right(x)
    return torch.maximum(y, 1e-10 * y.amax((-2, -1), keepdim=True))


@fault("quiet_cells")
def small_powers_flushed(right, x, state):
    y = right(x)
    return y * (y > 1e-13)


@fault("quiet_cells")
def quiet_frames_skipped(right, x, state):
    y = right(x)
    energy = y.sum(-2, keepdim=True)
    return y * (energy > 1e-9 * energy.amax(-1, keepdim=True))


@fault("quiet_cells", **MEL)
def bands_by_differences_of_running_sums(right, x, state):
    sums = right(x).cumsum(-2)
    return sums.diff(dim=-2, prepend=torch.zeros_like(sums[..., :1, :]))


@fault("quiet_cells")
def one_fft_over_the_whole_clip(right, x, state):
    return right(torch.fft.irfft(torch.fft.rfft(x), x.shape[-1]))


@fault("quiet_cells")
def large_mean_removed(right, x, state):
    mean = x.mean(-1, keepdim=True)
    return right(x - mean * (mean > 0.4 * x.abs().amax(-1, keepdim=True)))


@fault("quiet_cells")
def backward_drops_quiet_bins(right, x, state):
    y = right(x)
    return backward(y, lambda g: g * (y >= 1e-9 * y.amax(-2, keepdim=True)))


@fault("quiet_cells", params={"power": 1})
def epsilon_in_backward_alone(right, x, state):
    y = right(x)
    return backward(y, lambda g: g * y / (y + 1e-9 * y.detach().amax((-2, -1), keepdim=True) + 1e-30))


@fault("shapes")
def last_row_of_a_partial_tile_lost(right, x, state):
    return scaled(right(x), np.s_[-1], 0) if x.ndim == 2 and len(x) % 8 == 1 and len(x) > 1 else right(x)


@fault("shapes")
def rows_past_32_wrap_around(right, x, state):
    return right(x[torch.arange(len(x)) % 32] if x.ndim == 2 else x)


@fault("shapes")
def full_tile_loses_its_last_frame(right, x, state):
    y = right(x)
    return y if y.shape[-1] % 128 else scaled(y, np.s_[..., -1], 0)


@fault("shapes")
def backward_misses_one_frame_past_a_tile(right, x, state):
    return backward(right(x), lambda g: scaled(g, np.s_[..., -1], 0) if g.shape[-1] in (33, 129) else g)


@fault("shapes")
def short_clip_padded_with_zeros(right, x, state):
    return right(functional.pad(x, (0, max(0, right.n_fft - x.shape[-1]))))[..., : 1 + x.shape[-1] // right.hop_length]


@fault("shapes")
def frames_past_2048_start_again(right, x, state):
    y = right(x)
    return y[..., torch.arange(y.shape[-1]) % 2048]


@fault("views")
def storage_offset_ignored(right, x, state):
    return right(x + (x.detach().as_strided(x.shape, x.stride(), 0) - x.detach()) if x.is_contiguous() else x)


@fault("views")
def cotangents_storage_offset_ignored(right, x, state):
    return backward(right(x), lambda g: g.as_strided(g.shape, g.stride(), 0) if g.is_contiguous() else g)


@fault("views")
def rows_read_in_the_order_of_memory(right, x, state):
    is_permuted = x.ndim == 3 and x.stride(0) < x.stride(1)
    return right(x.transpose(0, 1).reshape(x.shape) if is_permuted else x)


@fault("views", params={"power": None})
def conjugate_bit_ignored(right, x, state):
    return backward(right(x), lambda g: g.conj() if g.is_conj() else g)


@fault("live_results")
def ring_of_eight_output_buffers(right, x, state):
    y = right(x)
    if y.requires_grad:
        return y
    with torch.inference_mode(False):
        buffer = state.setdefault((y.shape, y.dtype, next(state["calls"]) % 8), torch.empty(y.shape).to(y))
    return buffer.copy_(y)


@fault("live_results")
def four_workspaces_for_backward(right, x, state):
    slot, gain = next(state["calls"]) % 4, x.detach().abs().nan_to_num(0, 0).max() + 1
    state[slot] = gain
    return right(backward(x, lambda g: g * (state[slot] / gain)))


@fault("non_finite")
def batch_scaled_by_its_peak(right, x, state):
    scale = 2 ** x.detach().abs().max().clamp(1e-3, None).log2().round()
    return right(x / scale) * scale**2


@fault("non_finite")
def infinite_cotangent_made_finite(right, x, state):
    return backward(right(x), lambda g: g.nan_to_num(0, 0, 0))


@fault("non_finite")
def nan_gradient_spreads_over_the_batch(right, x, state):
    return right(backward(x, lambda g: g + 0 * g.sum()))


@fault("process", needs_isolation=True)
def call_draws_from_the_generator(right, x, state):
    return right(x + 0 * torch.rand_like(x))


@fault("process", needs_isolation=True)
def first_call_lowers_the_precision_of_products(right, x, state):
    if not SHARED:
        SHARED["set"] = torch.set_float32_matmul_precision("high")
    return right(x)


@fault("process")
def call_leaves_grad_mode_on(right, x, state):
    y = right(x)
    torch.set_grad_enabled(True)
    return y


@fault("process")
def call_draws_from_pythons_generator(right, x, state):
    return right(x) if random.random() < 2 else None


@factory("process")
def building_seeds_numpy(device, **keywords):
    np.random.seed(0)
    return stock(device, **keywords)


@factory("process", needs_isolation=True)
def building_seeds_torch_for_its_layers(device, **keywords):
    torch.manual_seed(1234)
    module = stock(device, **keywords)
    module.unused = torch.nn.Linear(1, 1).requires_grad_(False)
    return module


@factory("process")
def building_leaves_another_default_dtype(device, **keywords):
    module = stock(device, **keywords)
    torch.set_default_dtype(torch.float64)
    return module


@fault("life")
def window_made_in_the_first_call(right, x, state):
    return power(x, state.setdefault(x.dtype, torch.hann_window(right.n_fft).to(x)))


@factory("life", needs_isolation=True)
def window_cached_for_the_process_in_the_first_call(n_fft):
    return lambda x: power(x, SHARED.setdefault((n_fft, x.dtype), torch.hann_window(n_fft).to(x)))


@fault("life")
def window_cast_in_place_to_each_input(right, x, state):
    with torch.inference_mode(False):
        right.window = right.window.to(x.dtype)
    return right(x)


class Module(torch.nn.Module):
    def __init__(self, n_fft):
        super().__init__()
        self.register_buffer("window", torch.hann_window(n_fft))

    def forward(self, x):
        return power(x, self.window)


@factory("life")
class eval_takes_a_coarser_path(Module):
    def forward(self, x):
        return power(x, self.window if self.training else self.window.half().to(x))


@factory("life")
class copy_is_built_from_defaults(Module):
    def __deepcopy__(self, memo):
        other = copy.copy(self)
        other._buffers = {"window": torch.hann_window(len(self.window), periodic=False).to(self.window)}
        return other


@factory("life")
class move_rebuilds_the_window_wrongly(Module):
    def _apply(self, function):
        if (moved := function(self.window)).dtype != self.window.dtype:
            moved = torch.hamming_window(len(moved)).to(moved)
        self.window = moved
        return self


@factory("life")
class keeps_the_dtype_that_it_was_built_in(Module):
    def __init__(self, n_fft):
        super().__init__(n_fft)
        self.dtype = torch.get_default_dtype()

    def forward(self, x):
        return power(x.to(self.dtype), self.window.to(self.dtype))


@factory("siblings", needs_isolation=True, transform="mel_spectrogram", params={"n_mels": 20, "f_max": 7000})
def bank_cached_without_f_max(device, **keywords):
    module, key = stock(device, **keywords), (keywords["n_fft"], keywords["n_mels"], torch.get_default_dtype())
    module.mel_scale.fb = SHARED.setdefault(key, module.mel_scale.fb)
    return module


@factory("siblings", needs_isolation=True)
def window_cached_without_a_parameter_that_the_suite_leaves_out(n_fft, device, window_fn=torch.hann_window):
    window = SHARED.setdefault((n_fft, torch.get_default_dtype()), window_fn(n_fft, device=device))
    return functools.partial(power, window=window)


@factory("siblings", needs_isolation=True, params={"power": 2})
def exponent_kept_on_the_class(n_fft, power, device):
    SHARED["power"], magnitude = power, stock(device, n_fft=n_fft, power=1)
    return lambda x: magnitude(x) ** SHARED["power"]


@fault("purity")
def result_remembered_by_its_ends_and_every_hundredth_sample(right, x, state):
    if torch.is_grad_enabled():
        return right(x)
    key = x.shape, x.dtype, x[..., ::100].float().cpu().numpy().tobytes(), x[..., -9:].float().cpu().numpy().tobytes()
    if key != state.get("key"):
        state.update(key=key, y=right(x))
    return state["y"].clone()


@fault("default_dtype", extra_checks="default_dtype")
def window_made_in_the_default_dtype(right, x, state):
    return power(x, torch.hann_window(right.n_fft).to(x))


@fault("two_threads", extra_checks="two_threads")
def input_staged_on_the_instance(right, x, state):
    state["staged"] = x.clone()
    window = right.window * 1
    return power(state["staged"], window)


@fault("endurance", extra_checks="endurance")
def something_kept_for_each_length(right, x, state):
    state[x.shape] = torch.arange(x.shape[-1])
    return right(x)


@fault("endurance", extra_checks="endurance")
def call_counter_overflows(right, x, state):
    return right(x) * (1 if next(state["calls"]) < 1024 else 1.001)


class _WrongTangent(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, g: g)
    jvp = staticmethod(lambda ctx, v: v / 2)


@fault("forward_mode", extra_checks="forward_mode")
def tangent_halved(right, x, state):
    return right(_WrongTangent.apply(x))


@fault("in_place", extra_checks="in_place")
def input_kept_without_its_version(right, x, state):
    kept, first = x.data, x.detach().abs().sum()
    return right(backward(x, lambda g: g * (kept.abs().sum() / first).nan_to_num(1)))


@fault("huge_clip", extra_checks="huge_clip", params={"hop_length": 1001})
def frames_located_in_float32(right, x, state):
    padded = functional.pad(x.reshape(-1, 1, x.shape[-1]), (right.n_fft // 2,) * 2, "reflect")[:, 0]
    starts = (torch.arange(1 + x.shape[-1] // 1001, dtype=torch.float32) * 1001).long().to(x.device)
    places = starts[:, None] + torch.arange(right.n_fft, device=x.device)
    z = torch.fft.rfft(padded[:, places] * right.window)
    return (z.real**2 + z.imag**2).mT.reshape(*x.shape[:-1], z.shape[2], -1)
