"""The same values as a tensor's, laid out otherwise in memory. What lies between them is not zero."""

import torch
from torch import Tensor


def every_other(tensor: Tensor) -> Tensor:
    return torch.stack([tensor + 1, tensor], -1)[..., 1]


def transposed(tensor: Tensor) -> Tensor:
    return tensor.mT.contiguous().mT


def cropped(tensor: Tensor) -> Tensor:
    return torch.cat([tensor[..., :3] + 1, tensor], -1)[..., -tensor.shape[-1] :]


def last_rows(tensor: Tensor) -> Tensor:
    """Contiguous, with a storage offset, as `batch[2:]` is."""
    return torch.cat([tensor[:2] + 1, tensor])[-len(tensor) :]


def misaligned(tensor: Tensor) -> Tensor:
    flat = tensor.flatten()
    return torch.cat([flat[:1] + 1, flat])[1:].view(tensor.shape)
