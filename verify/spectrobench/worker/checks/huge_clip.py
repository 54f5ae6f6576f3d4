"""Is it right past 2^24 samples, where float32 can no longer count them?"""

from spectrobench.errors import Unsupported, describe, is_out_of_memory
from spectrobench.worker.checks.refusals import refusable_probe
from spectrobench.worker.checks.trial import Answers, Trial

SAMPLES = 2**24 + 2**16 + 1
BYTES = 64  # for each framed sample, in the implementation and the oracle together


def huge_clip(trial: Trial) -> Answers:
    trial, label = trial.probed, f"a clip of {SAMPLES:,} samples"
    if (needed := BYTES * trial.transform.footprint(SAMPLES).inner) > trial.case.memory_limit / 2:
        raise Unsupported(f"{label} would take about {needed / 1e9:.0f} GB, over half of the memory limit")
    answers = trial.both_ways("huge_clip", label, trial.noise("huge", (1, SAMPLES)))
    try:
        yield from refusable_probe(label, answers, trial.case, "other_shapes")
    except Exception as error:
        if is_out_of_memory(error):
            raise Unsupported(f"{label} does not fit the device: {describe(error)}") from None
        raise
