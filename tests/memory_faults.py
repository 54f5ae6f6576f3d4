"""Ways to misuse memory, and correct code that must not be accused of it. `poke` and `peek` stand for native code."""

import ctypes
import os
import threading

import numpy as np
import torch

from algorithms import stock

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p


def address_of(array):
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()


def poke(array, index):
    ctypes.c_float.from_address(address_of(array) + 4 * index).value = 1.0


def peek(array, index):
    return ctypes.c_float.from_address(address_of(array) + 4 * index).value


def torch_case(body):
    def build(n_fft, device):
        right = stock(device, n_fft=n_fft)
        return lambda x: body(right, x)

    return build


@torch_case
def overruns_a_scratch_tensor(right, x):
    scratch = x.new_zeros(7)
    poke(scratch, 7)
    return right(x)


@torch_case
def overruns_only_without_grad_mode(right, x):
    if not torch.is_grad_enabled():
        poke(x.detach().clone(), x.numel())
    return right(x)


@torch_case
def writes_far_past_the_end(right, x):
    poke(x.new_zeros(7), 200_000)
    return right(x)


@torch_case
def takes_a_maximum_past_the_end(right, x):
    """Python's `max`, like `fmaxf`, skips a NaN."""
    return right(x) * max(1.0, peek(x.new_zeros(3), 3))


@torch_case
def reads_past_the_end_on_another_thread(right, x):
    thread = threading.Thread(target=peek, args=(x, x.numel()))
    thread.start()
    thread.join()
    return right(x)


@torch_case
def multiplies_empty_by_zero(right, x):
    y = right(x)
    return y + 0 * torch.empty_like(y)


@torch_case
def reads_what_malloc_left(right, x):
    return right(x) + 0 * ctypes.c_float.from_address(libc.malloc(4000) + 400).value


@torch_case
def overruns_after_resizing(right, x):
    scratch = x.new_empty(2).resize_(9)
    poke(scratch, 9)
    return right(x)


def overruns_when_it_is_built(n_fft, device):
    poke(torch.zeros(5, device=device), -1)
    return stock(device, n_fft=n_fft)


def overruns_in_a_custom_operator(n_fft, device):
    library = globals().setdefault("library", torch.library.Library("planted", "FRAGMENT"))

    def copy(x):
        y = torch.empty_like(x)
        poke(y, y.numel())
        return y.copy_(x)

    if not hasattr(torch.ops.planted, "copy"):
        library.define("copy(Tensor x) -> Tensor")
        library.impl("copy", copy, "CompositeExplicitAutograd")
    right = stock(device, n_fft=n_fft)
    return lambda x: right(torch.ops.planted.copy(x.detach()))


def loss_reads_past_its_target(device):
    def loss(prediction, target):
        peek(target, target.numel())
        return (prediction - target).abs().mean()

    return loss


def power(frames):
    window = np.hanning(frames.shape[-1] + 1)[:-1]
    return np.abs(np.fft.rfft(frames * window)).swapaxes(-1, -2) ** 2


def numpy_frames(x, n_fft, more):
    count = 1 + (x.shape[-1] - n_fft) // (n_fft // 2)
    strides = (x.strides[0], n_fft // 2 * x.strides[1], x.strides[1])
    return np.lib.stride_tricks.as_strided(x, (len(x), count + more, n_fft), strides), count


def numpy_takes_a_frame_too_many(x, n_fft, center):
    frames, count = numpy_frames(x, n_fft, more=1)
    return power(frames)[..., :count]


def numpy_overruns_its_output(x, n_fft, center):
    right = power(numpy_frames(x, n_fft, more=0)[0])
    y = np.empty(right.shape, np.float32)
    poke(y, y.size)
    y[:] = right
    return y


# Correct code.


def numpy_right(x, n_fft, center):
    right = power(numpy_frames(x, n_fft, more=0)[0])
    y = np.empty_like(right)
    y[:] = right
    return y


@torch_case
def relies_on_torchs_alignment(right, x):
    """An aligned vector load crashes like this."""
    if x.clone().data_ptr() % 64:
        os.abort()
    return right(x)


@torch_case
def fills_empty_through_views_and_out(right, x):
    y = right(x)
    if y.requires_grad:
        return y
    copy = y.new_empty(0).resize_as_(y)
    copy[..., :1] = y[..., :1]
    torch.mul(y[..., 1:], 1, out=copy[..., 1:])
    return copy.as_strided(copy.shape, copy.stride(), 0)


@torch_case
def leaves_padding_unwritten_and_unread(right, x):
    padded = x.new_empty(*x.shape[:-1], x.shape[-1] + 5)
    padded[..., :-5] = x
    return right(padded[..., :-5])


@torch_case
def shares_memory_with_numpy(right, x):
    gain = np.zeros(1, np.float32)
    tensor = torch.from_numpy(gain)
    gain[0] = 1
    assert tensor == 1
    return right(x)


@torch_case
def refuses_a_dispatch_mode(right, x):
    if torch._C._len_torch_dispatch_stack():
        raise RuntimeError("no modes here")
    return right(x)


@torch_case
def dithers(right, x):
    return right(x + torch.tensor(np.random.default_rng().normal(0, 0.01, x.shape), dtype=x.dtype, device=x.device))
