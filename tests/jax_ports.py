"""Front ends in JAX, right and wrong, in the styles in which people write them."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import torchaudio


def hann(size):
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)


def padded(x, n_fft):
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2, n_fft // 2)], mode="reflect")


def positions(frames, n_fft):
    return np.arange(frames)[:, None] * (n_fft // 2) + np.arange(n_fft)


def stft(x, n_fft):
    frames = padded(x, n_fft)[..., positions(1 + x.shape[-1] // (n_fft // 2), n_fft)]
    return jnp.fft.rfft(frames * jnp.asarray(hann(n_fft), x.dtype)).swapaxes(-1, -2)


def power(z):
    return z.real**2 + z.imag**2


def jitted(n_fft):
    return jax.jit(lambda x: power(stft(x, n_fft)))


def donating(n_fft):
    return jax.jit(lambda x: stft(x, n_fft), donate_argnums=0)


@dataclass
class Layer:
    """An object that is not jitted, and makes its indices with JAX when it first meets a length."""

    n_fft: int
    dtype: object
    device: object

    def __post_init__(self):
        self.window = jax.device_put(hann(self.n_fft).astype(self.dtype), self.device)
        self.positions = functools.cache(lambda frames: jnp.asarray(positions(frames, self.n_fft)) + 0)

    def __call__(self, x):
        frames = padded(x, self.n_fft)[..., self.positions(1 + x.shape[-1] // (self.n_fft // 2))]
        return {"power": power(jnp.fft.rfft(frames * self.window)), "frames": frames.shape[-2]}


def inverse(n_fft):
    def istft(z):
        frames = jnp.fft.irfft(z.swapaxes(-1, -2), n_fft)
        at = positions(z.shape[-1], n_fft)
        window = hann(n_fft)
        weight = np.bincount(at.ravel(), np.tile(window**2, len(at)))[n_fft // 2 : -n_fft // 2]
        summed = jnp.zeros((*z.shape[:-2], at.max() + 1), frames.dtype).at[..., at].add(frames * window)
        return summed[..., n_fft // 2 : -n_fft // 2] / weight

    return jax.jit(istft)


def loss(fft_sizes, **_):
    def magnitude(x):
        return jnp.sqrt(jnp.maximum(power(stft(x, fft_sizes[0])), 1e-8))

    return jax.jit(lambda x, target: jnp.abs(jnp.log(magnitude(x)) - jnp.log(magnitude(target))).mean())


def ragged(n_fft, extra_frames=0):
    return jax.vmap(lambda x, length: (power(stft(x, n_fft)), 1 + length // (n_fft // 2) + extra_frames))


def wrong_lengths(n_fft):
    return ragged(n_fft, extra_frames=1)


def symmetric_window(n_fft):
    def call(x):
        frames = padded(x, n_fft)[..., positions(1 + x.shape[-1] // (n_fft // 2), n_fft)]
        return power(jnp.fft.rfft(frames * jnp.hanning(n_fft))).swapaxes(-1, -2)

    return jax.jit(call)


def with_rule(backward):
    @jax.custom_vjp
    def squared(z):
        return power(z)

    squared.defvjp(lambda z: (power(z), z), lambda z, g: (backward(z, g),))
    return lambda n_fft: jax.jit(lambda x: squared(stft(x, n_fft)))


right_vjp = with_rule(lambda z, g: 2 * g * z.conj())
torchs_convention = with_rule(lambda z, g: 2 * g * z)
first_order_only = with_rule(lambda z, g: 2 * g * jax.lax.stop_gradient(z).conj())


def stopped(n_fft):
    def half_stopped(x):
        z = stft(x, n_fft)
        return z.real**2 + jax.lax.stop_gradient(z.imag) ** 2

    return jax.jit(half_stopped)


def through_numpy(n_fft):
    function = jitted(n_fft)
    return lambda x: function(np.asarray(x))


def branching(n_fft):
    function = jitted(n_fft)
    return lambda x: function(x) if x.ravel()[0] < np.inf else None


def configuring(n_fft):
    jax.config.update("jax_enable_x64", True)
    return jitted(n_fft)


def recycling(n_fft):
    """Donate each output as the buffer of the next."""
    function = jitted(n_fft)
    into = jax.jit(lambda x, old: function(x), donate_argnums=1, keep_unused=True)
    last = {}

    def call(x):
        last[x.shape] = into(x, last[x.shape]) if x.shape in last else function(x)
        return last[x.shape]

    return call


def jitted_in_each_call(n_fft):
    function = jitted(n_fft)
    return lambda x: jax.jit(lambda y: y + 0)(function(x))


def hoarding(n_fft):
    function = jitted(n_fft)
    outputs = []

    def call(x):
        outputs.append(function(x))
        return outputs[-1]

    return call


def mel(n_fft, n_mels):
    bank = torchaudio.functional.melscale_fbanks(n_fft // 2 + 1, 0.0, 8000.0, n_mels, 16_000).numpy()
    return lambda x: bank.T @ power(stft(x, n_fft))
