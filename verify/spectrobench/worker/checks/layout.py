"""Do strides and clip length leave the result right?"""

import numpy as np
import torch
from torch import Tensor

from spectrobench.worker.support.trial import Answers, Trial

LONG_CLIP = 70_001  # past 65,536, where 16-bit indices and launch grids end
LONG_CLIP_BUDGET = 2**22  # framed samples; a tiny hop gets a shorter second length


def layout(trial: Trial) -> Answers:
    trial, chain = trial.probed, trial.transform.chain
    rows, samples = trial.probe_shape(3)
    shape = rows, max(samples, chain.shortest(chain.frames(samples + chain.hop - 1)))  # the last frame fits exactly
    x, g = trial.signals.noise("layout", shape), trial.cotangent(shape)
    expected, tensor = trial.expected(x, g), trial.workload.tensor
    for label, arrange in (("strided", _every_other), ("transposed", _transposed), ("cropped", _cropped)):
        yield from trial.compare("layout", trial.run(arrange(tensor(x)), g), expected, f"a {label} input")
        yield from trial.compare("layout", trial.run(x, arrange(tensor(g))), expected, f"a {label} cotangent")
    for part in (g[:1, :1][..., :1], g[..., :1]):  # what sum() and sum(-1) send back
        results = trial.run(x, tensor(part).expand(g.shape))
        expected = trial.expected(x, np.broadcast_to(part, g.shape))
        yield from trial.compare("layout", results, expected, "a zero-stride cotangent")
    length = LONG_CLIP if chain.frames(LONG_CLIP) * chain.n_fft <= LONG_CLIP_BUDGET else 0
    length = max(length, shape[1] + 1)
    if length == trial.case.samples:
        length += 1
    padded_and_cut = [each for fixed in chain.fixed_lengths for each in (2 * fixed // 3, fixed + 3 * chain.hop)]
    for each in [length, *(each for each in padded_and_cut if each >= chain.shortest())]:
        yield from trial.probe("layout", f"a clip of {each:,} samples", trial.signals.noise("long", (1, each)))


def _every_other(tensor: Tensor) -> Tensor:
    return torch.stack([tensor + 1, tensor], -1)[..., 1]


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.mT.contiguous().mT


def _cropped(tensor: Tensor) -> Tensor:
    return torch.cat([tensor[..., :3] + 1, tensor], -1)[..., -tensor.shape[-1] :]
