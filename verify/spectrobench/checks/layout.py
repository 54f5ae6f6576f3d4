"""Do strides, ranks and clip length leave the result right?"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from spectrobench.checks.trial import Trial
from spectrobench.errors import Unsupported
from spectrobench.verdict import Check
from spectrobench.workload import signals

LONG_CLIP = 70_001  # past 65,536, where 16-bit indices and launch grids end
LONG_CLIP_BUDGET = 2**22  # framed samples; a tiny hop gets a shorter second length


def layout(trial: Trial) -> Iterator[Check]:
    if trial.case.mode == "compile":
        raise Unsupported("a graph from torch.compile is built for the timed shape")
    trial = trial.front_end
    case, (rows, samples), p = trial.case, trial.probe_shape(3), trial.case.params
    shape = rows, samples + (p.n_fft - samples - 2 * p.margin) % p.hop_length  # the last frame fits exactly
    x, g = signals.noise(case, "layout", shape), signals.cotangent(case, shape)
    reference, tensor = trial.reference(x, g), trial.workload.tensor
    for label, arrange in (("strided", _every_other), ("transposed", _transposed), ("cropped", _cropped)):
        yield from trial.compare("layout", trial.run(arrange(tensor(x)), g), reference, f"a {label} input")
        yield from trial.compare("layout", trial.run(x, arrange(tensor(g))), reference, f"a {label} cotangent")
    for part in (g[:1, :1, :1], g[:, :, :1]):  # what sum() and sum(-1) send back
        results = trial.run(x, tensor(part).expand(g.shape))
        expected = trial.reference(x, np.broadcast_to(part, g.shape))
        yield from trial.compare("layout", results, expected, "a zero-stride cotangent")
    length = LONG_CLIP if p.frames(LONG_CLIP) * p.n_fft <= LONG_CLIP_BUDGET else 0
    length = max(length, shape[1] + 1)
    length += length == case.samples
    yield from trial.probe("layout", f"a clip of {length:,} samples", signals.noise(case, "long", (1, length)))


def ranks(trial: Trial) -> Iterator[Check]:
    trial.require("ranks")
    trial = trial.front_end
    rng = signals.generator(trial.case, "ranks")
    for rank in range(1, 5):
        # Distinct sizes, so that swapped axes cannot go unnoticed.
        leading = rng.permutation([1, 2, 3] if rank == 4 else [2, 3, 5] if rank == 2 else [2, 3])[: rank - 1]
        shape = (*leading.tolist(), trial.probe_shape(1, at_least=1000)[1])
        yield from trial.probe("ranks", f"shape {shape}", signals.noise(trial.case, "rank", shape))


def _every_other(tensor: Tensor) -> Tensor:
    return torch.stack([tensor + 1, tensor], -1)[..., 1]


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.mT.contiguous().mT


def _cropped(tensor: Tensor) -> Tensor:
    return torch.cat([tensor[..., :3] + 1, tensor], -1)[..., -tensor.shape[-1] :]
