"""What is measured of a stream alone: the time of one chunk's call, and the delay of its frames."""

import statistics
import time

import numpy as np

from spectrobench.results import Measures
from spectrobench.worker.sampling.timed_pass import StreamPass

# Whole passes are timed until they have given this many chunks, of which ten lie above the 99th percentile, or until
# they have taken this many seconds.
ENOUGH_CHUNKS = 1000
CHUNK_SECONDS = 3.0
CHUNKS_FOR_A_PERCENTILE = 100  # with fewer, not even one lies above it
NO_DELAY = "the delay is not measured: a reference does not say which samples each frame needs"


def measure_stream(timed: StreamPass) -> Measures:
    """Measure a stream that has been warmed up."""
    seconds = timed.time_chunks()
    end = time.perf_counter() + CHUNK_SECONDS
    while len(seconds) < ENOUGH_CHUNKS and time.perf_counter() < end:
        seconds += timed.time_chunks()
    figures = {"chunk_median": statistics.median(seconds)}
    notes = []
    if len(seconds) >= CHUNKS_FOR_A_PERCENTILE:
        figures["chunk_p99"] = float(np.percentile(seconds, 99))
    else:
        few = f"it takes {CHUNKS_FOR_A_PERCENTILE} chunks, and {CHUNK_SECONDS:g} s were enough for only {len(seconds)}"
        notes.append(f"a chunk's time has no 99th percentile: {few}")
    delay = read_delay(timed)
    if delay is None:
        notes.append(NO_DELAY)
    else:
        figures["delay"] = delay
    return Measures({timed.name: figures}, tuple(notes))


def read_delay(timed: StreamPass) -> float | None:
    """Return the longest that a frame of the last pass waited, in seconds of audio, or None if that cannot be known.

    A frame waits from the arrival of the last sample that it needs to the end of the chunk whose call delivers it.
    """
    case = timed.workload.case
    last_needed = timed.workload.transform.last_samples(case.samples)
    if last_needed is None:
        return None
    # How many samples have arrived when each chunk is fed, and then when `flush` is called.
    arrived = [*range(case.chunk, case.samples, case.chunk), case.samples, case.samples]
    last_arrived = np.repeat(arrived, [frames.shape[-1] for frames in timed.delivered_frames()]) - 1
    # If frames are missing or too many, the check after timing fails the case.
    waits = [int(had - needed) for had, needed in zip(last_arrived, last_needed)]
    # Where the window ends in zeros, a frame may rightly come before its last sample.
    return max([0, *waits]) / case.sample_rate
