"""PCEN as a reference, quicker ones with switches for faults, and references that must not be trusted."""

import torch

from planting import backward

SMOOTHING, GAIN, BIAS, ROOT, EPSILON = 0.025, 0.98, 2.0, 0.5, 1e-6
FAULTS = {
    "smoother_detached": "gradient",
    "smoother_starts_at_zero": "value",
    "another_epsilon": "levels",
    "second_order_dropped": "second_order",
    "gradient_leaks_into_other_rows": "zero_gradient",
    "gradient_leaks_forward_in_time": "zero_gradient",
    "leading_axes_swapped": "ranks",
}


def power(x, n_fft):
    window = torch.hann_window(n_fft, device=x.device)
    z = torch.stft(x.reshape(-1, x.shape[-1]), n_fft, n_fft // 2, window=window, return_complex=True)
    return (z.real**2 + z.imag**2).reshape(*x.shape[:-1], *z.shape[1:])


def slow(n_fft):
    def call(x):
        energy = power(x, n_fft)
        smooth = [energy[..., 0]]
        for frame in energy.unbind(-1)[1:]:
            smooth.append((1 - SMOOTHING) * smooth[-1] + SMOOTHING * frame)
        return (energy / (EPSILON + torch.stack(smooth, -1)) ** GAIN + BIAS) ** ROOT - BIAS**ROOT

    return call


def quick(n_fft, fault="", by_logarithms=False):
    """The smoother is one matrix product."""
    changes = {
        "second_order_dropped": lambda g: g.detach(),
        "gradient_leaks_into_other_rows": lambda g: g + 1e-9 * g.roll(1, 0),
    }

    def call(x):
        energy = power(backward(x, changes[fault]) if fault in changes else x, n_fft)
        steps = torch.arange(energy.shape[-1], device=x.device)
        weights = (SMOOTHING * (1 - SMOOTHING) ** (steps - steps[:, None]).clamp(min=0)).triu()
        if fault != "smoother_starts_at_zero":
            weights[0] /= SMOOTHING
        smooth = (energy.detach() if fault == "smoother_detached" else energy) @ weights
        ratio = energy / ((1.1e-6 if fault == "another_epsilon" else EPSILON) + smooth) ** GAIN
        y = (ROOT * (ratio + BIAS).log()).exp() - BIAS**ROOT
        if not by_logarithms:  # more exact than the reference, where it is quiet
            y = BIAS**ROOT * (ROOT * (ratio / BIAS).log1p()).expm1()
        if fault == "gradient_leaks_forward_in_time":
            return backward(y, lambda g: g if g.any(-2).all() else g + 1e-3 * g.roll(3, -1))
        return y.transpose(0, 1).reshape(y.shape) if fault == "leading_axes_swapped" and x.ndim > 2 else y

    return call


def wrong_backward(n_fft):
    return lambda x: slow(n_fft)(backward(x, lambda g: 1.001 * g))


def detached(n_fft):
    return lambda x: slow(n_fft)(x.detach())


def dithered(n_fft):
    return lambda x: slow(n_fft)(x + 1e-4 * torch.randn_like(x))


def float32_inside(n_fft):
    return lambda x: slow(n_fft)(x.float().to(x.dtype))


def not_finite(n_fft):
    return lambda x: slow(n_fft)(x).neg().log()


def float32_out(n_fft):
    return lambda x: slow(n_fft)(x).float()


def raises(n_fft):
    return lambda x: x[:, :, 0]


def no_second_order(n_fft):
    return quick(n_fft, "second_order_dropped")


def float64_only(n_fft):
    return lambda x: slow(n_fft)(x @ torch.eye(1, dtype=torch.float64) if x.dtype == torch.float32 else x)


def loudness():
    return lambda x: x.square().mean(-1)


def over_the_batch():
    return lambda x: x / (x.std() + 1e-3)


def pairs_of_reals():
    return lambda x: torch.view_as_real(torch.fft.rfft(x.unfold(-1, 32, 16)))


def whole_blocks():
    return lambda x: x.unflatten(-1, (-1, 300)).cumsum(-1)
