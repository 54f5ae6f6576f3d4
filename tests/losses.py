"""A multi-resolution STFT loss with switches for faults, and losses written in other ways."""

import torch

from planting import backward

SIZES = {"fft_sizes": [128, 64], "hop_sizes": [60, 32], "win_lengths": [100, 40]}
# Each with the check that must catch it.
FAULTS = {
    "one_resolution_detached": "gradient",
    "normalised_by_the_prediction": "value",
    "normalised_row_by_row": "value",
    "one_loss_a_row": "value",
    "gradient_off_by_two_percent": "gradient",
    "floor_ten_times_too_high": "levels",
    "second_order_dropped": "second_order",
    "gradient_survives_a_zero_weight": "zero_gradient",
    "nan_at_equality": "target",
    "not_zero_at_equality": "target",
    "no_floor_under_the_target": "target",
    "target_kept_by_address": "target",
    "target_overwritten": "target",
    "targets_norm_detached": "target",
}


def magnitude(x, n_fft, hop, length, floor=1e-8):
    z = torch.stft(x, n_fft, hop, length, torch.hann_window(length, device=x.device), return_complex=True)
    return (z.real**2 + z.imag**2).clamp(min=floor).sqrt()


def stft_loss(fft_sizes, hop_sizes, win_lengths, fault=""):
    kept = {}

    def of_target(target, *sizes):
        if fault == "target_kept_by_address" and not target.requires_grad:
            return kept.setdefault((target.data_ptr(), target.shape, sizes), (target, magnitude(target, *sizes)))[1]
        return magnitude(target, *sizes, floor=0 if fault == "no_floor_under_the_target" else 1e-8)

    def convergence(p, t):
        match fault:
            case "normalised_by_the_prediction":
                return (p - t).norm() / p.norm()
            case "normalised_row_by_row":
                return ((p - t).norm(dim=(1, 2)) / t.norm(dim=(1, 2))).mean()
            case "nan_at_equality":
                return (p - t).square().sum().sqrt() / t.norm()
            case "not_zero_at_equality":
                return ((p - t).norm() / t.norm()).clamp(min=1e-3)
            case "targets_norm_detached":
                return (p - t).norm() / t.norm().detach()
        return (p - t).norm() / t.norm()

    def call(prediction, target):
        changes = {
            "gradient_off_by_two_percent": lambda g: g * 1.02,
            "gradient_halved_on_long_clips": lambda g: g / 2 if g.shape[-1] > 10_000 else g,
            "second_order_dropped": lambda g: g.detach(),
            "gradient_survives_a_zero_weight": lambda g: g if g.any() else g + 1e-20,
        }
        if fault in changes:
            prediction = backward(prediction, changes[fault])
        terms = []
        for sizes in zip(fft_sizes, hop_sizes, win_lengths):
            p = magnitude(prediction, *sizes, floor=1e-7 if fault == "floor_ten_times_too_high" else 1e-8)
            t = of_target(target, *sizes)
            terms.append(convergence(p, t) + (p.log() - t.log()).abs().mean())
        if fault == "one_resolution_detached":
            terms[-1] = terms[-1].detach()
        if fault == "target_overwritten" and not target.any():
            target.data.add_(1)
        if fault == "target_overwritten":
            target.data.neg_()  # which changes no magnitude
        loss = sum(terms) / len(terms)
        return loss.expand(len(prediction)) if fault == "one_loss_a_row" else loss

    return call


def detached_target(**sizes):
    right = stft_loss(**sizes)
    return lambda prediction, target: right(prediction, target.detach())


def mixed(prediction, target):
    """Add up distances on the waveform, on complex spectra, and on compressed magnitudes."""
    window = torch.hann_window(64, device=target.device)
    p, t = (torch.stft(each, 64, 32, window=window, return_complex=True) for each in (prediction, target))
    roots = [(each.real**2 + each.imag**2 + 1e-6) ** 0.15 for each in (p, t)]
    return (prediction - target).abs().mean() + 0.1 * (p - t).abs().mean() + 2 * torch.nn.functional.mse_loss(*roots)


def times_zero(prediction, target):
    """The second term is switched off by its weight, but is not finite for a silent target."""
    return (prediction - target).square().mean() + 0 * (prediction - target).norm() / target.norm()


def snr(prediction, target):
    return 10 * torch.log10(((prediction - target).square().sum(-1) + 1e-6) / (target.square().sum(-1) + 1e-6)).mean()


def snr_reference():
    return snr


def half_of_l2():
    """The loss is half the l2 distance, but only where the prediction is about as loud as the target."""
    return lambda p, t: (p - t).square().mean() * (0.5 if p.std() > t.std() / 2 else 0.7)
