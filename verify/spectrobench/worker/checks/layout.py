"""Do strides and clip length leave the result right?"""

import numpy as np

from spectrobench.worker.support.trial import Answers, Trial
from spectrobench.worker.support.views import cropped, every_other, transposed

LONG_CLIP = 70_001  # past 65,536, where 16-bit indices and launch grids end
LONG_CLIP_BUDGET = 2**22  # framed samples; a tiny hop gets a shorter second length


def layout(trial: Trial) -> Answers:
    trial = trial.probed
    transform, (rows, samples) = trial.transform, trial.probe_shape(3)
    fitting = [chain.shortest(chain.frames(samples + chain.hop - 1)) for chain in transform.chains]  # its last frame
    shape = rows, max([samples, *fitting])
    x = trial.noise("layout", shape)
    g = trial.cotangent(x.shape)
    expected, tensor = trial.expected(x, g), trial.workload.tensor
    for label, arrange in (("strided", every_other), ("transposed", transposed), ("cropped", cropped)):
        yield from trial.compare("layout", trial.run(arrange(tensor(x)), g), expected, f"a {label} input")
        yield from trial.compare("layout", trial.run(x, arrange(tensor(g))), expected, f"a {label} cotangent")
    for part in (g[:1, :1][..., :1], g[..., :1]):  # what sum() and sum(-1) send back
        results = trial.run(x, tensor(part).expand(g.shape))
        expected = trial.expected(x, np.broadcast_to(part, g.shape))
        yield from trial.compare("layout", results, expected, "a zero-stride cotangent")
    length = LONG_CLIP if all(LONG_CLIP // c.hop * c.n_fft <= LONG_CLIP_BUDGET for c in transform.chains) else 0
    length = max(length, shape[1] + 1)
    if length == trial.case.samples:
        length += 1
    fixed_lengths = [fixed for chain in transform.chains for fixed in chain.fixed_lengths]
    padded_and_cut = [each for fixed in fixed_lengths for each in (2 * fixed // 3, fixed + 3 * transform.hop)]
    for each in [length, *(each for each in padded_and_cut if each >= transform.shortest())]:
        yield from trial.probe("layout", f"a clip of {each:,} samples", trial.noise("long", (1, each)))
