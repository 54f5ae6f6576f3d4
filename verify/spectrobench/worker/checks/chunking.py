"""Does a stream give the frames of the whole clip, however that is cut into chunks?"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from spectrobench.results import Check
from spectrobench.worker.checks.boundary import explained
from spectrobench.worker.checks.chunked_clip import ChunkedClip, in_chunks_of
from spectrobench.worker.checks.layout import LONG_CLIP, LONG_CLIP_BUDGET
from spectrobench.worker.checks.probes import Findings, named
from spectrobench.worker.checks.shrinking import Sizes
from spectrobench.worker.checks.stream_state import stream_state
from spectrobench.worker.checks.trial import Trial

Probes = Iterator[tuple[str, Iterable[Sizes]]]  # each has a label and some chunkings

MOST_SINGLE_SAMPLES = 4_200  # they wrap a ring buffer of 4,096. Frames too long for that get more
CHUNKS_OF_ONE_SIZE = 32
RANDOM_CHUNKINGS = 3
RANDOM_CLIP = 20_000  # samples, which wrap a ring buffer of one second at 16 kHz
FRAME_COUNTS = (17, 18, 19, 20)  # they leave every remainder in a stream that works on two or four frames at once
TIMED_CHUNK_COUNTS = (1, 2, 3, 4, 5)
# Where each new length is compiled, a probe has only this many chunkings, and each of those this many cuts.
FEW_CHUNKINGS = 3
FEW_CUTS = 4
QUIET = 1e-6  # 120 dB down, which is below any usual floor under the peak


def chunking(trial: Trial) -> Findings:
    if not trial.case.chunk:
        return
    results = list(_every_chunking(trial))
    yield from results
    if not any(result.failures for result in results):  # otherwise its probes would show the same fault again
        yield from stream_state(trial)


def _every_chunking(trial: Trial) -> Findings:
    clip = ChunkedClip(trial, _noise(trial))
    if reason := trial.lacks("other_chunks"):
        yield named("other chunk sizes", Check.not_run("other chunk sizes", reason))
    for label, chunkings in (*_ends(clip), *_cuts(clip)):
        yield from _probe(clip, label, chunkings)
    if trial.transform.why_no_stream:
        yield from _loud_at_the_end(clip)


def _noise(trial: Trial) -> np.ndarray:
    """Return the longest clip that is asked for. Every other is a beginning of it."""
    case, transform = trial.case, trial.transform
    # Each row of a `one_clip` stream is another stream, so a second row would only double the cost.
    rows, samples = trial.probe_shape(1 if trial.subject.convention.one_clip else 2)
    if trial.has("other_shapes"):
        wanted = max(LONG_CLIP, case.samples)
        affordable = wanted * LONG_CLIP_BUDGET // transform.footprint(wanted).inner
        frames = max(transform.lengths_with(2 * CHUNKS_OF_ONE_SIZE), default=0)
        samples = max(samples, frames, min(wanted, affordable), max(TIMED_CHUNK_COUNTS) * min(case.chunk, case.samples))
    return trial.noise_input("chunking", (rows, samples))


def _probe(clip: ChunkedClip, label: str, chunkings: Iterable[Sizes]) -> Findings:
    """Try the chunkings that the stream can be asked, up to the first that fails."""
    askable = [sizes for sizes in dict.fromkeys(chunkings) if clip.can_ask(sizes)]
    if clip.trial.lacks("many_lengths"):
        askable = askable[:FEW_CHUNKINGS]
    for sizes in askable:
        result = explained(clip, clip.attempt(sizes, label), label)
        yield result
        if result.passed is False:
            return


def _cuts(clip: ChunkedClip) -> Probes:
    """Yield ways to cut a clip into chunks of other sizes than the timed one."""
    trial = clip.trial
    frame, hop = clip.frame_length, clip.hop
    longest = clip.audio.shape[-1]
    several_frames = min(4 * (frame + hop), max(MOST_SINGLE_SAMPLES, 2 * (frame + hop)))
    # It is a whole number of hops, so that a stream which refuses anything else is still tried on those.
    medium = math.ceil(max(several_frames, CHUNKS_OF_ONE_SIZE * hop) / hop) * hop

    yield "the whole clip at once", [_fitted(clip, (medium,))]
    yield "one sample at a time", [_fitted(clip, (1,) * several_frames)]
    sizes_tried = {1}
    lengths = {"a hop": hop, "a frame": frame}
    if trial.has("many_lengths"):
        lengths |= {"half a frame": frame // 2, "an overlap": frame - hop}
    for name, length in lengths.items():
        for size, change in ((length, ""), (length - 1, " less one"), (length + 1, " plus one")):
            if size > 0 and size not in sizes_tried:
                sizes_tried.add(size)
                samples = min(medium, CHUNKS_OF_ONE_SIZE * max(size, several_frames // CHUNKS_OF_ONE_SIZE))
                yield f"chunks of {name}{change}", [_fitted(clip, in_chunks_of(size, samples))]

    # One comes first, one last, and two follow each other.
    with_empty = [size for each in _fitted(clip, (1, hop, frame, hop + 1, 2 * frame)) for size in (0, each)]
    yield "empty chunks", [(*with_empty[:-1], 0, with_empty[-1], 0)]

    generator = trial.signals.generator("chunk sizes")
    draws = [_random_sizes(generator, 2 * hop, medium)]
    largest = max(4 * frame, 2 * trial.case.chunk)
    draws += [_random_sizes(generator, largest, RANDOM_CLIP) for _ in range(RANDOM_CHUNKINGS)]
    yield "chunks of random sizes", [_fitted(clip, sizes) for sizes in draws]

    between_short_ones = (frame + 1, longest - 2 * frame - 1, frame) if longest > 3 * frame else (longest,)
    yield "a very long chunk", [(longest,), between_short_ones]


def _fitted(clip: ChunkedClip, sizes: Sizes) -> Sizes:
    """Drop what lies past the audio, or add one chunk that makes the clip as long as it must be."""
    trial = clip.trial
    longest = clip.audio.shape[-1]
    shortest = longest if trial.lacks("other_shapes") else trial.transform.shortest()
    ends = np.cumsum(sizes)
    if trial.lacks("many_lengths"):  # keep the cuts around the end of the second frame
        first = max(0, int(np.searchsorted(ends, trial.transform.shortest(2))) - FEW_CUTS // 2)
        ends = ends[first : first + FEW_CUTS + 1]
    ends = np.unique(np.minimum([*ends, max(ends[-1], shortest)], longest))
    return tuple(np.diff(ends, prepend=0).tolist())


def _random_sizes(generator: np.random.Generator, largest: int, samples: int) -> Sizes:
    """Draw sizes that add up to `samples`. Half are uniform, and half uniform in their logarithm, so often tiny."""
    sizes = []
    while samples:
        fraction = generator.random()
        size = math.ceil(largest**fraction if generator.random() < 0.5 else 1 + (largest - 1) * fraction)
        sizes.append(min(size, samples))
        samples -= sizes[-1]
    return tuple(sizes)


def _ends(clip: ChunkedClip) -> Probes:
    """Yield clips that end on each kind of boundary and beside it, since each leaves `flush` something else to do."""
    transform, chunk = clip.trial.transform, clip.trial.case.chunk
    frame, hop = clip.frame_length, clip.hop
    past_the_shortest = math.ceil(transform.shortest() / chunk) - 1  # whole chunks
    boundaries = {
        "a clip that ends with a frame": [each for count in FRAME_COUNTS for each in transform.lengths_with(count)],
        "a clip that ends with a hop": [(transform.shortest() // hop + min(FRAME_COUNTS)) * hop],
        "a clip that ends with a chunk": [(past_the_shortest + count) * chunk for count in TIMED_CHUNK_COUNTS],
        "a very short clip": [transform.shortest(), frame, *transform.lengths_with(2)],
    }
    for label, lengths in boundaries.items():
        beside = [length + change for length in lengths for change in (0, -1, 1) if length + change > 1]
        in_timed_chunks = [in_chunks_of(chunk, samples) for samples in beside]
        with_the_last_sample_alone = [(samples - 1, 1) for samples in lengths if samples > 1]
        yield label, in_timed_chunks + with_the_last_sample_alone


def _loud_at_the_end(clip: ChunkedClip) -> Findings:
    """Catch a stream that takes the peak so far for the clip's peak. On steady noise, the two give the same frames."""
    chunk = clip.trial.case.chunk
    samples = clip.audio.shape[-1]
    if clip.trial.has("other_shapes"):
        samples -= samples % chunk
    audio = clip.audio[:, :samples].copy()
    audio[:, : samples * 3 // 4] *= QUIET
    yield from _probe(ChunkedClip(clip.trial, audio), "a quiet clip that ends loud", [in_chunks_of(chunk, samples)])
