"""Is it right however its tensors lie in memory, and at other clip lengths than the timed one?"""

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import Unsupported
from spectrobench.results import Check
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.probes import Findings, named, refusable_probe, required_probe
from spectrobench.worker.checks.trial import Operand, Trial

LONG_CLIP = 70_001  # past 65,536, where 16-bit indices and launch grids end
LONG_CLIP_BUDGET = 2**22  # framed samples. With a tiny hop the long clip would have more, and a shorter one is used


def layout(trial: Trial) -> Findings:
    if trial.lacks("strided") and trial.lacks("other_shapes"):
        raise Unsupported(trial.lacks("other_shapes"))
    parts = [("strided", "strided tensors", _strides), ("other_shapes", "other lengths", _lengths)]
    for feature, label, probes in parts:
        reason = trial.lacks(feature)
        if reason:
            yield named(label, Check.not_run(label, reason))
        else:
            yield from probes(trial)


def _strides(trial: Trial) -> Findings:
    tensor = trial.workload.tensor
    x, g, expected = trial.short

    def compare(label: str, x: Operand, g: Operand, expected: Expected) -> Findings:
        yield from trial.compare("layout", trial.run(x, g), expected, label)

    def probe(label: str, x: Operand, g: Operand, expected: Expected) -> Findings:
        return required_probe(label, compare(label, x, g, expected), feature="strided")

    for name, arrange in (("strided", _every_other), ("transposed", _transposed), ("cropped", cropped)):
        yield from probe(f"a {name} input", arrange(tensor(x)), g, expected)
        if trial.has("backward"):
            yield from probe(f"a {name} cotangent", x, arrange(tensor(g)), expected)
    if trial.has("backward") and g.size > 1:
        for part in (g[:1, :1][..., :1], g[..., :1]):  # what sum() and sum(-1) send back
            expanded = trial.expected(x, np.broadcast_to(part, g.shape))
            yield from probe("a zero-stride cotangent", x, tensor(part).expand(g.shape), expanded)


def _lengths(trial: Trial) -> Findings:
    """Probe with a clip whose last frame fits exactly, a long one, and one on each side of a pad's fixed length."""
    transform = trial.transform
    samples = trial.probe_shape(1)[1]
    fitting = {chain.shortest(chain.frames(samples + chain.hop - 1)) for chain in transform.chains}
    is_cheap = all(LONG_CLIP // chain.hop * chain.n_fft <= LONG_CLIP_BUDGET for chain in transform.chains)
    long = max(LONG_CLIP if is_cheap else 0, samples + 1, *(length + 1 for length in fitting))
    if long == trial.case.samples:
        long += 1
    fixed_lengths = [fixed for chain in transform.chains for fixed in chain.fixed_lengths]
    padded_and_cut = [each for fixed in fixed_lengths for each in (2 * fixed // 3, fixed + 3 * transform.hop)]
    for length in dict.fromkeys(map(trial.subject.usable_length, (*sorted(fitting), long, *padded_and_cut))):
        if length >= transform.shortest():
            x = trial.noise_input("long", (1, length))
            yield from trial.probe("layout", f"a clip of {length:,} samples", x, feature="other_shapes")


def views(trial: Trial) -> Findings:
    """Probe with tensors that are views of others. The implementation may refuse these deliberately."""
    # Code that only declares `strided` unsupported is still probed, since it must not be silently wrong.
    if reason := trial.case.implementation.lacks.get("strided"):
        raise Unsupported(reason)
    tensor = trial.workload.tensor
    x, g, _ = trial.short

    def probe(label: str, x: Tensor, g: Tensor) -> Findings:
        return refusable_probe(label, trial.compare_on_short("views", label, x, g), trial.subject, "strided")

    arrangements = {
        "the last rows of a batch": _last_rows,
        "a tensor that starts one element into its storage": _misaligned,
    }
    for name, arrange in arrangements.items():
        yield from probe(f"{name} as input", arrange(tensor(x)), tensor(g))
        if trial.has("backward"):
            yield from probe(f"{name} as cotangent", tensor(x), arrange(tensor(g)))
    if np.iscomplexobj(x) or np.iscomplexobj(g):
        yield from probe("lazily conjugated tensors", tensor(x.conj()).conj(), tensor(g.conj()).conj())
    if trial.has("ranks") and trial.has("strided"):
        label = "permuted leading axes"
        yield from refusable_probe(label, _permuted(trial, label), trial.subject, "strided")


def _permuted(trial: Trial, label: str) -> Findings:
    """The tensors are dense and have time innermost, so that only the order of the rows is unusual."""
    x = trial.noise_input("permuted", (3, 2, trial.probe_shape(1, at_least=1000)[1]))
    g = trial.upstream_gradient(x.shape)

    def permuted(array: np.ndarray) -> Tensor:
        return trial.workload.tensor(array.swapaxes(0, 1).copy()).transpose(0, 1)

    yield from trial.compare_calls("views", label, trial.expected(x, g), permuted(x), permuted(g))


# Each of these returns a tensor's values, laid out in another way. The memory between them holds other numbers.


def _every_other(tensor: Tensor) -> Tensor:
    return torch.stack([tensor + 1, tensor], -1)[..., 1]


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.mT.contiguous().mT


def cropped(tensor: Tensor) -> Tensor:
    return torch.cat([tensor[..., :3] + 1, tensor], -1)[..., -tensor.shape[-1] :]


def _last_rows(tensor: Tensor) -> Tensor:
    """The result is contiguous, with a storage offset, as `batch[2:]` is."""
    return torch.cat([tensor[:2] + 1, tensor])[-len(tensor) :]


def _misaligned(tensor: Tensor) -> Tensor:
    flat = tensor.flatten()
    return torch.cat([flat[:1] + 1, flat])[1:].view(tensor.shape)
