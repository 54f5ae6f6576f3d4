"""The smallest chunking on which a stream fails, and what happened at the boundary between its chunks."""

import itertools
from dataclasses import dataclass
from typing import Literal

BoundaryEvent = Literal[
    "raised",  # a call raised, or returned something that cannot be read as frames
    "lost",  # `count` frames are missing, from `frame` on
    "repeated",  # `count` frames came twice, from `frame` on
    "extra",  # `count` frames came after the clip's last
    "shifted",  # the frames are those of audio that lies `shift` samples later
    "carried",  # `count` frames are wrong, from `frame` on, although the uncut clip gives the right ones
    "wrong",  # the same, but no cut was shown to be the reason
    "early",  # `frame` is wrong and came before `flush`, in a chain that needs the whole clip
]
SHOWN_SIZES = 8  # of a chunking, where a run of equal sizes counts as one


@dataclass(frozen=True)
class Boundary:
    """Frames, samples and chunks are counted from 0."""

    chunks: tuple[int, ...]  # the size of each
    event: BoundaryEvent
    chunk: int | None = None  # the one whose call raised, or gave the first wrong frame. None stands for the end
    frame: int = 0
    count: int = 0
    shift: int = 0
    cut: int | None = None  # the first sample after the cut at which it goes wrong, if a cut is the reason
    found_frames: int = 0
    expected_frames: int = 0
    has_flush: bool = True
    why_no_stream: str = ""  # which stage needs the whole clip

    @property
    def chunking(self) -> str:
        """Describe the chunks, as in "a clip of 130 samples in chunks of 128, 1 (2 times)"."""
        clip = f"a clip of {_counted(sum(self.chunks), 'sample')}"
        if len(self.chunks) == 1:
            return f"{clip} in one chunk"
        runs = [(size, len(list(equal))) for size, equal in itertools.groupby(self.chunks)]
        sizes = [f"{size} ({times} times)" if times > 2 else ", ".join([str(size)] * times) for size, times in runs]
        more = ", ..." if len(sizes) > SHOWN_SIZES else ""
        return f"{clip} in chunks of {', '.join(sizes[:SHOWN_SIZES])}{more}"

    @property
    def cause(self) -> str:
        at_the_cut = "" if self.cut is None else f" at the cut before sample {self.cut:,}"
        match self.event:
            case "raised":
                return f"it fails in {self._call}"
            case "lost":
                return self._lost_frames(at_the_cut)
            case "repeated":
                return f"frames are repeated{at_the_cut}: {self._frames} came twice"
            case "extra":
                expected = _counted(self.expected_frames, "frame")
                return f"it gives {self.count:,} more than the clip's {expected}, starting in {self._call}"
            case "shifted":
                return self._shifted_frames(at_the_cut)
            case "carried":
                return (
                    f"samples are carried wrongly{at_the_cut}: that spoils {self._frames}, and the uncut clip is right"
                )
            case "wrong":
                return f"{self._call} gets {self._frames} wrong"
            case "early":
                return (
                    f"{self.why_no_stream}, so no frame can be right before the clip ends, but {self._call} gave frame "
                    f"{self.frame:,}. Hold all frames until `flush`, or stream a chain without that stage"
                )

    def _lost_frames(self, at_the_cut: str) -> str:
        missing = f"{self._frames} of {self.expected_frames:,} never came"
        if at_the_cut or self.frame + self.count < self.expected_frames:
            return f"frames are lost{at_the_cut}: {missing}"
        return f"frames are lost at the end: {missing}" + ("" if self.has_flush else ", and the stream has no `flush`")

    def _shifted_frames(self, at_the_cut: str) -> str:
        samples = _counted(abs(self.shift), "sample")
        way, fate = ("late", "dropped") if self.shift > 0 else ("early", "inserted")
        text = f"frames are shifted{at_the_cut}: later ones start {samples} too {way}, as if audio had been {fate}"
        missing = self.expected_frames - self.found_frames
        return f"{text}. This clip has lost {_counted(missing, 'frame')} by it" if missing > 0 else text

    @property
    def _frames(self) -> str:
        last = self.frame + self.count - 1
        return f"frame {self.frame:,}" if last == self.frame else f"frames {self.frame:,} to {last:,}"

    @property
    def _call(self) -> str:
        if self.chunk is None:
            return "`flush`"
        size = self.chunks[self.chunk]
        return f"chunk {self.chunk:,} ({_counted(size, 'sample') if size else 'empty'})"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
