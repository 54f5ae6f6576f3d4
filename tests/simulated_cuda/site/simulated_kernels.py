"""Replaces each CUDA kernel of aten by its CPU kernel, on the same memory. Needs runtime.c preloaded."""

import os
import warnings

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

# These launch no kernel.
KEPT = {
    "empty", "empty_strided", "resize_", "set_", "record_stream", "is_set_to", "is_pinned", "_efficientzerotensor",
    "_reshape_alias",
}  # fmt: skip
# These have no CUDA kernel of their own, but reach the card or cuDNN by another way.
ALSO_REPLACED = ["aten::copy_", "aten::convolution", "aten::_convolution", "aten::convolution_backward"]
MIX_DEVICES = {"copy_", "index", "index_put_", "_index_put_impl_"}
ATOMICS = "SIMULATED_CUDA_ATOMICS" in os.environ
IS_OLD = "SIMULATED_CUDA_OLD" in os.environ
PAIRS_FROM = float(os.environ.get("SIMULATED_CUDA_PAIRS", "inf"))


def chance():
    """A generator of its own, since a GPU's scheduling draws from none of the program's."""
    generator = torch.Generator()
    generator.seed()
    return generator


def fft_in_pairs(name, x, dim, norm, last):
    """Two real frames share one complex FFT. `last` is `onesided` going forward, and the size going back."""
    rows = x.resolve_conj().reshape(-1, x.shape[-1])
    padded = torch.cat([rows, torch.zeros_like(rows[:1])])
    even, odd = padded[0 : len(rows) : 2], padded[1 : len(rows) + 1 : 2]
    if name == "_fft_r2c":
        size = x.shape[-1]
        z = torch.fft.fft(torch.complex(even, odd))
        mirror = z.flip(-1).roll(1, -1).conj()
        parts = [part[:, : size // 2 + 1 if last else size] for part in ((z + mirror) * 0.5, (z - mirror) * -0.5j)]
    else:
        size = last
        even, odd = (torch.cat([half, half[:, 1 : (size + 1) // 2].flip(-1).conj()], -1) for half in (even, odd))
        z = torch.fft.ifft(even + 1j * odd, norm="forward")
        parts = [z.real, z.imag]
    return torch.stack(parts, 1).flatten(0, 1)[: len(rows)].reshape(*x.shape[:-1], -1) * size ** (-norm / 2)


def as_a_gpu_would(name, op, arguments, keywords):
    """The CPU kernel, with the ways in which a GPU's rounding may differ."""
    strict = torch.are_deterministic_algorithms_enabled()
    if name == "reflection_pad1d_backward" and strict:
        raise RuntimeError("reflection_pad1d_backward_out_cuda does not have a deterministic implementation")
    if name in ("mm", "bmm") and strict and IS_OLD and "CUBLAS_WORKSPACE_CONFIG" not in os.environ:
        raise RuntimeError("this operation is not deterministic because it uses CuBLAS")
    if ATOMICS and not strict and name in ("index_add", "index_add_") and arguments[0].dim() == 1:
        total, dim, index, terms = arguments
        order = torch.randperm(len(index), generator=chance())
        return op(total, dim, index[order], terms[order], **keywords)
    if ATOMICS and name == "replication_pad1d_backward":
        terms, x, (left, _) = arguments
        order = torch.randperm(terms.shape[-1], generator=chance())
        index = (order - left).clamp(0, x.shape[-1] - 1)
        return torch.zeros(x.shape, dtype=x.dtype).index_add_(-1, index, terms[..., order])
    if name in ("_fft_r2c", "_fft_c2r") and arguments[0][..., 0].numel() >= PAIRS_FROM:
        return fft_in_pairs(name, *arguments)
    if name in ("mm", "bmm") and arguments[0].dtype == torch.float32 and torch.backends.cuda.matmul.allow_tf32:
        arguments = [((each.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) for each in arguments]
    return op(*arguments, **keywords)


def on_host(tensor):
    """A CPU tensor on the same memory."""
    if not tensor.is_cuda:
        return tensor
    alias = torch.empty(0, dtype=tensor.dtype)
    if not tensor.numel():
        return alias.view(tensor.shape)
    storage = tensor.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), torch.device("cpu"), storage.nbytes())
    alias.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(alias, tensor.is_conj())
    torch._C._set_neg(alias, tensor.is_neg())
    return alias


def kernel(name, op):
    def run(*arguments, **keywords):
        tensors = [each for each in tree_leaves((arguments, keywords)) if isinstance(each, torch.Tensor)]
        device = next((each.device for each in tensors if each.is_cuda), keywords.get("device"))
        if name not in MIX_DEVICES and any(each.device != device and (each.dim() or each.is_cuda) for each in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device ({name})")
        if name == "_local_scalar_dense" or (name == "copy_" and not arguments[0].is_cuda):
            torch.cuda.current_stream(device).synchronize()
        originals = {}

        def down(tensor):
            alias = on_host(tensor)
            originals[id(alias)] = tensor
            return alias

        def up(result):
            tensor = originals.get(id(result))
            if tensor is None:
                tensor = torch.empty_strided(result.shape, result.stride(), dtype=result.dtype, device=device)
            if tensor.is_cuda and tensor.data_ptr() != result.data_ptr():
                on_host(tensor if tensor.shape == result.shape else tensor.resize_(result.shape)).copy_(result)
            return tensor

        arguments, keywords = tree_map_only(torch.Tensor, down, (arguments, keywords))
        if "device" in keywords:
            keywords["device"] = torch.device("cpu")
        with torch._C._DisableAutocast():
            return tree_map_only(torch.Tensor, up, as_a_gpu_would(name, op, arguments, keywords))

    return run


library = torch.library.Library("aten", "IMPL")
with warnings.catch_warnings(action="ignore"):
    for full_name in [*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), *ALSO_REPLACED]:
        namespace, _, rest = full_name.partition("::")
        name, _, overload = rest.partition(".")
        if namespace == "aten" and name not in KEPT:
            op = getattr(getattr(torch.ops.aten, name), overload or "default")
            if not op.is_view:
                # A Python number that torch wrapped as a tensor arrives unwrapped, and needs another overload.
                on_cpu = op.overloadpacket if overload == "Tensor" else op
                library.impl(op, kernel(name, on_cpu), "CUDA", allow_override=True)
if IS_OLD:
    del type(torch.backends.cudnn).conv
