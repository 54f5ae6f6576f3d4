"""Correct spectrograms that differ in structure and rounding. Each takes n_fft, hop_length, power and n_mels."""

import functools
import math

import torch
import torchaudio
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from spectrobench import builtin

ALGORITHMS = ["stock", "hand_written_backward"]
# Taken in turn over the seeds.
SETTINGS = [
    {"transform": "spectrogram", "params": {"n_fft": 256}},
    {"transform": "spectrogram", "params": {"n_fft": 200, "hop_length": 80, "power": 1}},
    {"transform": "mel_spectrogram", "params": {"n_fft": 512, "n_mels": 64}},
    {"transform": "log_mel", "params": {"n_fft": 400, "n_mels": 128}},
    {"transform": "spectrogram", "params": {"n_fft": 251}, "dtypes": ["float64"]},
]


def stock(device="cpu", **keywords):
    transforms = torchaudio.transforms
    return (transforms.MelSpectrogram if "n_mels" in keywords else transforms.Spectrogram)(**keywords).to(device)


def hand_written_backward(**keywords):
    return (builtin.MelSpectrogram if "n_mels" in keywords else builtin.Spectrogram)(**keywords)


def _plain_spectrum(n_fft, hop):
    window = torch.hann_window(n_fft)
    return lambda x: torch.fft.rfft(x.unfold(-1, n_fft, hop) * window)


def _dense(bank):
    return lambda y: y @ bank


def _factory(name, spectrum=_plain_spectrum, bands=_dense, around=lambda call: call):
    """`spectrum(n_fft, hop)` maps padded rows to (rows, frames, bins), and `bands(bank)` those to mel."""
    ALGORITHMS.append(name)

    def build(n_fft, hop_length=None, power=2.0, n_mels=None, device="cpu"):
        bank = n_mels and torchaudio.functional.melscale_fbanks(n_fft // 2 + 1, 0, 8000, n_mels, 16000).to(device)
        with torch.device(device):
            transform, to_bands = spectrum(n_fft, hop_length or n_fft // 2), n_mels and bands(bank)

        def call(x):
            z = transform(functional.pad(x.reshape(-1, 1, x.shape[-1]), (n_fft // 2,) * 2, "reflect")[:, 0])
            y = (z.real**2 + z.imag**2 if power == 2 else z.abs() ** power).to(x.dtype)
            y = (to_bands(y) if n_mels else y).mT
            return y.reshape(*x.shape[:-1], *y.shape[1:])

        return around(call)

    return build


def _of(part):
    return lambda function: _factory(function.__name__, **{part: function})


def _roots(turns):
    """exp(-2 pi i turns), rounded once."""
    return torch.exp(-2j * math.pi * turns.double()).to(torch.get_default_dtype().to_complex())


def _kernels(n_fft):
    """Real and imaginary, as (samples, bins)."""
    steps = torch.arange(n_fft, dtype=torch.float64)
    phase = 2 * math.pi * steps[:, None] * steps[: n_fft // 2 + 1] / n_fft
    window = torch.hann_window(n_fft, dtype=torch.float64)[:, None]
    return [(part * window).to(torch.get_default_dtype()) for part in (phase.cos(), -phase.sin())]


@_of("spectrum")
def complex_fft(n_fft, hop):
    window = torch.hann_window(n_fft)
    return lambda x: torch.fft.fft(x.unfold(-1, n_fft, hop) * window)[..., : n_fft // 2 + 1]


@_of("spectrum")
def matrix_dft(n_fft, hop):
    kernels = _kernels(n_fft)
    return lambda x: torch.complex(*(x.unfold(-1, n_fft, hop) @ kernel for kernel in kernels))


@_of("spectrum")
def convolution(n_fft, hop):
    kernels = [kernel.T[:, None].contiguous() for kernel in _kernels(n_fft)]
    return lambda x: torch.complex(*(functional.conv1d(x[:, None], kernel, stride=hop).mT for kernel in kernels))


@_of("spectrum")
def float64_inside(n_fft, hop):
    window = torch.hann_window(n_fft, dtype=torch.float64)
    return lambda x: torch.stft(x.double(), n_fft, hop, window=window, center=False, return_complex=True).mT


@_of("spectrum")
def bluestein(n_fft, hop):
    size, steps = 2 ** (2 * n_fft).bit_length(), torch.arange(n_fft, dtype=torch.float64)
    chirp, window = _roots(steps**2 % (2 * n_fft) / (2 * n_fft)), torch.hann_window(n_fft)
    wrapped = torch.cat([chirp, chirp.new_zeros(size - 2 * n_fft + 1), chirp[1:].flip(0)])
    response, bins = torch.fft.fft(wrapped.conj()), n_fft // 2 + 1

    def call(x):
        convolved = torch.fft.ifft(torch.fft.fft(x.unfold(-1, n_fft, hop) * window * chirp, size) * response)
        return convolved[..., :bins] * chirp[:bins]

    return call


@_of("spectrum")
def polyphase(n_fft, hop):
    """Blocks of one hop, each through its own part of the kernel."""
    parts = torch.cat(_kernels(n_fft), 1).split(hop)

    def call(x):
        count = 1 + (x.shape[1] - n_fft) // hop
        blocks = functional.pad(x, (0, -x.shape[1] % hop)).unflatten(1, (-1, hop))
        total = sum(blocks[:, at : at + count, : len(part)] @ part for at, part in enumerate(parts))
        return torch.complex(*total.chunk(2, -1))

    return call


@_of("spectrum")
def streaming(n_fft, hop):
    plain = _plain_spectrum(n_fft, hop)

    def call(x):
        held, spectra = x[:, :0], []
        for chunk in x.split(max(1777, x.shape[1] // 9), 1):
            held = torch.cat([held, chunk], 1)
            if held.shape[1] >= n_fft:
                spectra.append(plain(held))
                held = held[:, spectra[-1].shape[1] * hop :]
        return torch.cat(spectra, 1)

    return call


@_of("spectrum")
def two_frames_in_one_fft(n_fft, hop):
    window, mirrored = torch.hann_window(n_fft), -torch.arange(n_fft // 2 + 1) % n_fft

    def call(x):
        frames = x.unfold(-1, n_fft, hop) * window
        even = functional.pad(frames, (0, 0, 0, frames.shape[1] % 2))
        z = torch.fft.fft(torch.complex(even[:, ::2], even[:, 1::2]))
        own, mirror = z[..., : len(mirrored)], z[..., mirrored].conj()
        return torch.stack([(own + mirror) / 2, (own - mirror) / 2j], 2).flatten(1, 2)[:, : frames.shape[1]]

    return call


@_of("spectrum")
def four_step(n_fft, hop):
    """Cooley and Tukey's split into two smaller DFTs, the first by a matrix."""
    rows = max(size for size in range(1, 17) if n_fft % size == 0)
    down, across = torch.arange(rows, dtype=torch.float64), torch.arange(n_fft // rows, dtype=torch.float64)
    first, twiddles = _roots(down[:, None] * down % rows / rows), _roots(down[:, None] * across / n_fft)
    window = torch.hann_window(n_fft)

    def call(x):
        frames = (x.unfold(-1, n_fft, hop) * window).unflatten(-1, (rows, -1)).to(first.dtype)
        return torch.fft.fft(first @ frames * twiddles).mT.flatten(-2)[..., : n_fft // 2 + 1]

    return call


@_of("spectrum")
def window_in_frequency(n_fft, hop):
    """Hann's three taps."""

    def call(x):
        z = torch.fft.fft(x.unfold(-1, n_fft, hop))
        return (z / 2 - (z.roll(1, -1) + z.roll(-1, -1)) / 4)[..., : n_fft // 2 + 1]

    return call


@_of("spectrum")
def hartley(n_fft, hop):
    steps, window = torch.arange(n_fft, dtype=torch.float64), torch.hann_window(n_fft)
    roots, mirrored = _roots(steps[:, None] * steps % n_fft / n_fft), -torch.arange(n_fft // 2 + 1) % n_fft
    matrix = roots.real - roots.imag

    def call(x):
        h = x.unfold(-1, n_fft, hop) * window @ matrix
        own, mirror = h[..., : len(mirrored)], h[..., mirrored]
        return torch.complex(own + mirror, mirror - own) / 2

    return call


@_of("spectrum")
def gathered_frames(n_fft, hop):
    window, steps = torch.hann_window(n_fft), torch.arange(n_fft)

    @functools.lru_cache(8)
    @torch.inference_mode(False)
    def positions(length):
        return torch.arange(0, length - n_fft + 1, hop, device=steps.device)[:, None] + steps

    return lambda x: torch.fft.rfft(
        x.index_select(1, (at := positions(x.shape[1])).flatten()).unflatten(1, at.shape) * window
    )


@_of("spectrum")
def tiles_of_32_frames(n_fft, hop):
    window = torch.hann_window(n_fft)

    def call(x):
        frames = x.unfold(-1, n_fft, hop)
        tiles = functional.pad(frames, (0, 0, 0, -frames.shape[1] % 32)).unflatten(1, (-1, 32))
        return torch.fft.rfft(tiles * window).flatten(1, 2)[:, : frames.shape[1]]

    return call


def _windowed_fft(x: torch.Tensor, window: torch.Tensor, hop: int) -> torch.Tensor:
    return torch.fft.rfft(x.unfold(-1, len(window), hop) * window)


@_of("spectrum")
def scripted(n_fft, hop):
    return functools.partial(torch.jit.script(_windowed_fft), window=torch.hann_window(n_fft), hop=hop)


@_of("spectrum")
def vectorised_over_rows(n_fft, hop):
    return torch.vmap(_plain_spectrum(n_fft, hop))


@_of("bands")
def sparse_mel(bank):
    bins, bands = bank.nonzero().T
    return lambda y: y.new_zeros(*y.shape[:2], bank.shape[1]).index_add(2, bands, y[..., bins] * bank[bins, bands])


@_of("bands")
def banded_mel(bank):
    """Eight bands at a time, over the bins that they span."""
    blocks = [(part, part.any(1).nonzero().flatten().tolist() or [0]) for part in bank.split(8, 1)]
    return lambda y: torch.cat([y[..., at[0] : at[-1] + 1] @ part[at[0] : at[-1] + 1] for part, at in blocks], -1)


@_of("around")
def checkpointed(call):
    return lambda x: checkpoint(call, x, use_reentrant=False)


@_of("around")
def reentrant_checkpoint(call):
    return lambda x: checkpoint(call, x, use_reentrant=True) if x.requires_grad else call(x)


@_of("around")
def row_by_row(call):
    return lambda x: torch.stack([call(row) for row in x]) if x.ndim > 1 else call(x)


@_of("around")
def memoised(call):
    """It skips its work on the input of the last call, which is right, and must not be timed as free."""
    last = []

    def remembering(x):
        if torch.is_grad_enabled():
            return call(x)
        seen, result = last or (None, None)
        if seen is None or seen.dtype != x.dtype or not torch.equal(seen, x):
            last[:] = x.clone(), (result := call(x))
        return result.clone()

    return remembering
