"""Do strides and clip length leave the result right?"""

import numpy as np

from spectrobench.errors import Unsupported
from spectrobench.results import Check
from spectrobench.worker.checks.calls import Operand
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.layouts import cropped, every_other, transposed
from spectrobench.worker.checks.refusals import required_probe
from spectrobench.worker.checks.trial import Answers, Trial

LONG_CLIP = 70_001  # past 65,536, where 16-bit indices and launch grids end
LONG_CLIP_BUDGET = 2**22  # framed samples; a tiny hop gets a shorter second length


def layout(trial: Trial) -> Answers:
    parts = {"strided": ("strided tensors", _strides), "other_shapes": ("other lengths", _lengths)}
    if all(map(trial.lacks, parts)):
        raise Unsupported(trial.lacks("other_shapes"))
    for feature, (label, part) in parts.items():
        if reason := trial.lacks(feature):
            yield Check("unsupported", probe=label, detail=reason)
        else:
            yield from part(trial.probed)


def _strides(trial: Trial) -> Answers:
    (x, g, expected), tensor = trial.short, trial.workload.tensor

    def compare(label: str, x: Operand, g: Operand, expected: Expected) -> Answers:
        yield from trial.compare("layout", trial.run(x, g), expected, label)

    probes: list[tuple[str, Operand, Operand, Expected]] = []
    for name, arrange in (("strided", every_other), ("transposed", transposed), ("cropped", cropped)):
        probes.append((f"a {name} input", arrange(tensor(x)), g, expected))
        probes.append((f"a {name} cotangent", x, arrange(tensor(g)), expected))
    for part in (g[:1, :1][..., :1], g[..., :1]) if g.size > 1 else ():  # what sum() and sum(-1) send back
        expanded = trial.expected(x, np.broadcast_to(part, g.shape))
        probes.append(("a zero-stride cotangent", x, tensor(part).expand(g.shape), expanded))
    for probe in probes:
        yield from required_probe(probe[0], compare(*probe), feature="strided")


def _lengths(trial: Trial) -> Answers:
    transform, samples = trial.transform, trial.probe_shape(1)[1]
    fitting = {chain.shortest(chain.frames(samples + chain.hop - 1)) for chain in transform.chains}  # its last frame
    is_cheap = all(LONG_CLIP // chain.hop * chain.n_fft <= LONG_CLIP_BUDGET for chain in transform.chains)
    long = max(LONG_CLIP if is_cheap else 0, samples + 1, *(length + 1 for length in fitting))
    if long == trial.case.samples:
        long += 1
    fixed_lengths = [fixed for chain in transform.chains for fixed in chain.fixed_lengths]
    padded_and_cut = [each for fixed in fixed_lengths for each in (2 * fixed // 3, fixed + 3 * transform.hop)]
    for length in (*sorted(fitting), long, *padded_and_cut):
        if length >= transform.shortest():
            x = trial.noise("long", (1, length))
            yield from trial.probe("layout", f"a clip of {length:,} samples", x, feature="other_shapes")
