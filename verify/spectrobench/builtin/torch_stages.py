"""The torch version of each stage. All work on tensors of (rows, time, width). A waveform has width 1."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad as pad_constant

from spectrobench import stages
from spectrobench.builtin.spectrogram import Energy, Stft, root


class Extras(NamedTuple):
    """What a stage may need besides its keys and its input."""

    table: Tensor  # the stage's window or matrix
    clip_lengths: Tensor | int  # of shape (rows, 1, 1) in a ragged batch
    energies: list[Tensor]  # what `frame_energy` has measured in this call, until `join_energy` takes it


TorchStage = Callable[[Any, Tensor, Extras], Tensor]  # its first argument is the stage


def padded(stage: stages.Pad, x: Tensor, _: Extras | None = None) -> Tensor:
    length = x.shape[1]
    (before, after), (cut_left, cut_right) = stage.ends(length)
    if stage.mode != "constant" and (before or after):
        places = torch.arange(-before, after, device=x.device)
        outside = torch.where(places < 0, places, places + length)
        ends = x.index_select(1, _copied(outside, length, stage.mode))
        x = torch.cat([ends[:, :before], x, ends[:, before:]], 1)
    elif before or after:
        x = pad_constant(x, (0, 0, before, after), value=stage.value)
    return x[:, cut_left : x.shape[1] - cut_right] if cut_left or cut_right else x


def _copied(places: Tensor, length: int, mode: str) -> Tensor:
    """Return the position inside the clip that each of these places outside it copies."""
    if mode == "replicate":
        return places.clamp(0, length - 1)
    if mode == "circular":
        return places % length
    if mode == "symmetric":
        return torch.minimum(places % (2 * length), (-1 - places) % (2 * length))
    period = max(1, 2 * length - 2)
    return torch.minimum(places % period, -places % period)


def _preemphasis(stage: stages.Preemphasis, x: Tensor, _: Extras) -> Tensor:
    axis = 2 if stage.given.is_framed else 1
    first = x.narrow(axis, 0, 1)
    before_first = first if stage.first == "replicate" else 0 * first
    delayed = torch.cat([before_first, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
    return torch.sub(x, delayed, alpha=stage.coefficient)


def _fourier(stage: stages.Fourier, x: Tensor, _: Extras) -> Tensor:
    shifted = pad_constant(x, (stage.start, 0)) if stage.start else x
    fft = torch.fft.rfft if stage.onesided else torch.fft.fft
    return fft(shifted, stage.size)


def fused_stft(frame: stages.Frame, x: Tensor, extras: Extras) -> Tensor:
    """Do the work of `frame`, `window` and a `fourier` of the frame's length, with a hand-written backward."""
    return Stft.apply(x.squeeze(2), extras.table, frame.hop)


def _istft(stage: stages.Istft, x: Tensor, extras: Extras) -> Tensor:
    count = x.shape[1]  # of frames
    size, hop = stage.size, stage.hop

    def overlap_add(frames: Tensor) -> Tensor:
        shifted = [
            pad_constant(part, (0, hop - part.shape[-1], shift, stage.overlap - 1 - shift))
            for shift, part in enumerate(frames.split(hop, -1))
        ]
        return sum(shifted[1:], shifted[0]).flatten(-2)

    is_inner = 2 * torch.arange(x.shape[2], device=x.device) % size != 0  # cuFFT needs DC and Nyquist to be real
    total = overlap_add(torch.fft.irfft(torch.complex(x.real, x.imag * is_inner), size) * extras.table)
    envelope = overlap_add(extras.table.square().expand(count, -1))
    y = total / envelope.masked_fill(envelope == 0, torch.inf)
    length = int(extras.clip_lengths) if stage.restores_length else stage.output_length(count)
    return pad_constant(y, (-stage.margin, stage.margin + length - y.shape[1])).unsqueeze(2)


def squared(x: Tensor) -> Tensor:
    return Energy.apply(x) if x.is_complex() else x * x


def _power(stage: stages.Power, x: Tensor, _: Extras) -> Tensor:
    s = _guarded(squared(x), stage.add, stage.floor)
    if stage.exponent == 2:
        return s
    return s.pow(stage.exponent / 2) if stage.guard else root(s, stage.exponent / 2)


def _guarded(x: Tensor, add: float, floor: float, at_zero: float = 0.0) -> Tensor:
    x = x + add if add else x
    x = x.clamp(min=floor) if floor else x
    return x.masked_fill(x == 0, at_zero) if at_zero else x


def _log(stage: stages.Log, x: Tensor, _: Extras) -> Tensor:
    y = _guarded(x, stage.offset, stage.floor, stage.at_zero).log()
    return y if stage.factor == 1 else stage.factor * y


def _below_peak(stage: stages.BelowPeak, x: Tensor, _: Extras) -> Tensor:
    peak = x.amax((0, 1, 2) if stage.over == "batch" else (1, 2), keepdim=True)
    y = torch.maximum(x, peak - stage.range)
    return y - peak if stage.subtract else y


def _is_valid(count: Tensor | int, x: Tensor) -> Tensor:
    return torch.arange(x.shape[1], device=x.device).view(1, -1, 1) < count


def _normalize(stage: stages.Normalize, x: Tensor, extras: Extras) -> Tensor:
    axes = {"time": (1,), "frame": (2,), "clip": (1, 2)}[stage.over]
    mask = stage.given.mask
    valid = _is_valid(mask.count(extras.clip_lengths), x) if mask else None
    count: Any = x.shape[2] if 2 in axes else 1
    if 1 in axes:
        count = count * (x.shape[1] if valid is None else valid.sum(1, keepdim=True))

    def total(values: Tensor) -> Tensor:
        return (values if valid is None else torch.where(valid, values, 0)).sum(axes, keepdim=True)

    y = x
    if stage.std or 1 in axes:
        # The mean is subtracted twice, so that a constant comes out as zero, and not as the rounding of its mean.
        y = x - total(x.detach()) / count
    y = y - total(y) / count
    if stage.std:
        y = y / (root(total(y * y) / (count - stage.ddof) + stage.eps_inside, 0.5) + stage.eps_outside)
    return y if valid is None else torch.where(valid, y, x)


def _deltas(stage: stages.Deltas, x: Tensor, _: Extras) -> Tensor:
    wide = padded(stage.padding, x)
    half = stage.padding.left
    count = x.shape[1]
    y = torch.zeros_like(x)
    for j, weight in stage.weights.items():
        y = y + weight * (wide.narrow(1, half + j, count) - wide.narrow(1, half - j, count))
    return y


def _frame_energy(stage: stages.FrameEnergy, x: Tensor, extras: Extras) -> Tensor:
    squares = x * x if stage.squares else x
    extras.energies.append(_guarded(squares.sum(2, keepdim=True), 0.0, stage.floor, stage.at_zero).log())
    return x


def _join_energy(stage: stages.JoinEnergy, x: Tensor, extras: Extras) -> Tensor:
    features = x[:, :, stage.kept]
    energy = extras.energies.pop()
    return torch.cat([energy, features] if stage.place == "first" else [features, energy], 2)


IN_TORCH: dict[type[stages.Stage], TorchStage] = {
    stages.Pad: padded,
    stages.Preemphasis: _preemphasis,
    stages.Frame: lambda stage, x, _: x.squeeze(2).unfold(1, stage.length, stage.hop),
    stages.Window: lambda _, x, extras: x * extras.table,
    stages.Fourier: _fourier,
    stages.Power: _power,
    stages.Mel: lambda _, x, extras: x @ extras.table,
    stages.Bank: lambda _, x, extras: x @ extras.table,
    stages.Stack: lambda stage, x, _: x.unfold(1, stage.count, stage.in_time.hop).mT.flatten(2),
    stages.Log: _log,
    stages.Affine: lambda stage, x, _: stage.scale * x + stage.shift,
    stages.BelowPeak: _below_peak,
    stages.Valid: lambda stage, x, extras: x.where(_is_valid(stage.mask.count(extras.clip_lengths), x), stage.value),
    stages.Normalize: _normalize,
    stages.Dct: lambda _, x, extras: x @ extras.table,
    stages.Deltas: _deltas,
    stages.Istft: _istft,
    stages.FrameEnergy: _frame_energy,
    stages.JoinEnergy: _join_energy,
}
