"""Any chain as a stream, and the model for a stream of your own.

The chain is cut into steps, and each step keeps the little that it needs from earlier chunks. Four rules make it right:

- A step returns a position as soon as no later audio can change it.
- What a step keeps is a copy, because the caller may overwrite its chunk.
- A chunk may be empty, or too short to complete anything.
- Only `flush` knows where the clip ends, so only then is the right end padded.

Between steps, a tensor is (rows, time, width), as in `torch_stages`.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from spectrobench.builtin.chains import FrontEnd
from spectrobench.builtin.torch_stages import padded
from spectrobench.stages import Deltas, Frame, Istft, Pad, Preemphasis, Stack, Stage, Valid, lengths_through


class Clip(NamedTuple):
    """What is known of the clip so far."""

    samples: int
    has_ended: bool


class FrontEndStream(torch.nn.Module):
    """Each call takes the next chunk as (..., samples), and returns the frames that it completes, perhaps none.

    The stages describe the whole transform, so the suite's `params` are ignored.
    """

    def __init__(self, spectrobench_stages: Sequence[Stage], **params: object) -> None:
        super().__init__()
        for stage in spectrobench_stages:
            if stage.why_no_stream:
                raise ValueError(f"this chain has no stream: {stage.why_no_stream}")
        self.steps = list(_steps(tuple(spectrobench_stages)))
        self.offline = torch.nn.ModuleList(step.offline for step in self.steps)  # so that `to` moves their tables
        self.is_framed = spectrobench_stages[-1].output.is_framed
        self.reset()

    def reset(self) -> None:
        """Forget the clip, and be ready for a new one."""
        self.samples = 0
        self.empty_chunk = torch.empty(0)
        for step in self.steps:
            step.reset()

    def forward(self, chunk: Tensor) -> Tensor:
        if not self.samples:
            self.empty_chunk = chunk.new_empty(*chunk.shape[:-1], 0)
        self.samples += chunk.shape[-1]
        return self._push(chunk.detach(), has_ended=False)

    def flush(self) -> Tensor:
        """Return the frames that need the clip's end. The next chunk starts a new clip."""
        rest = self._push(self.empty_chunk, has_ended=True)
        self.reset()
        return rest

    def _push(self, chunk: Tensor, has_ended: bool) -> Tensor:
        leading = chunk.shape[:-1]
        clip = Clip(self.samples, has_ended)
        x = chunk.reshape(leading.numel(), chunk.shape[-1], 1)
        for step in self.steps:
            x = step.push(x, clip) if clip.samples else step.nothing(x)
        y = x.clone().view(*leading, *x.shape[1:])  # the caller may change it, so it shares no memory with a step
        return y.mT if self.is_framed else y.squeeze(-1)


class Step:
    """Stages that work on each frame alone, and so keep nothing. Its subclasses are the steps that do."""

    def __init__(self, *stages: Stage) -> None:
        self.offline = FrontEnd(stages)
        self.output = stages[-1].output

    def reset(self) -> None:
        self.kept: Tensor | None = None

    def push(self, x: Tensor, clip: Clip) -> Tensor:
        """Take the next positions of the input, and return the next positions of the output."""
        return self.apply(x)

    def apply(self, x: Tensor, clip_length: int = 0) -> Tensor:
        """Compute the stages as if x were a whole clip."""
        return self.offline.through_stages(x, clip_length) if x.shape[1] else self.nothing(x)

    def nothing(self, x: Tensor) -> Tensor:
        """Return an output with no positions in time."""
        dtype = x.dtype.to_complex() if self.output.is_complex else x.dtype.to_real()
        return x.new_empty(x.shape[0], 0, self.output.width, dtype=dtype)


class Frames(Step):
    """Keeps the samples from the start of the next frame on, or the frames from the start of the next stack."""

    def __init__(self, stage: Frame | Stack) -> None:
        super().__init__(stage)
        self.stage = stage.in_time if isinstance(stage, Stack) else stage

    def reset(self) -> None:
        super().reset()
        self.gap = 0  # samples to drop before the next frame starts, if the hop is longer than a frame

    def push(self, x: Tensor, clip: Clip) -> Tensor:
        if self.gap:
            dropped = min(self.gap, x.shape[1])
            x = x[:, dropped:]
            self.gap -= dropped
        x = _joined(self.kept, x)
        count = self.stage.output_length(x.shape[1])
        if count <= 0:
            self.kept = x
            return self.nothing(x)
        next_start = count * self.stage.hop
        self.kept = x[:, next_start:]
        self.gap = max(0, next_start - x.shape[1])
        return x.unfold(1, self.stage.length, self.stage.hop).mT.flatten(2)


class Neighbours(Step):
    """Keeps the neighbours of the next position, for a stage that reads `before` earlier and `after` later ones.

    It computes the stage over those too, and drops their outputs. Each input position gives `stride` outputs.
    """

    def __init__(self, stage: Stage, before: int, after: int = 0, stride: int = 1) -> None:
        super().__init__(stage)
        self.before = before
        self.after = after
        self.stride = stride

    def reset(self) -> None:
        super().reset()
        self.done = 0  # how many of the kept positions have had their output returned

    def push(self, x: Tensor, clip: Clip) -> Tensor:
        x = _joined(self.kept, x)
        if clip.has_ended:
            return self.apply(x)[:, self.done * self.stride :]
        start = self.done
        stop = max(start, x.shape[1] - self.after)
        self.done = min(stop, self.before)
        self.kept = x[:, stop - self.done :]
        return self.apply(x)[:, start * self.stride : stop * self.stride] if stop > start else self.nothing(x)


class Masking(Step):
    """Keeps the positions of which it is not yet known whether they are valid."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        mask = stage.output.mask or stage.given.mask
        assert mask
        self.mask = mask

    def reset(self) -> None:
        super().reset()
        self.returned = 0

    def push(self, x: Tensor, clip: Clip) -> Tensor:
        x = _joined(self.kept, x)
        clip_length = clip.samples - self.returned * self.mask.per  # of a clip that starts where x does
        ready = x.shape[1] if clip.has_ended else min(x.shape[1], max(0, self.mask.count(clip_length)))
        self.kept = x[:, ready:]
        self.returned += ready
        return self.apply(x[:, :ready], clip_length)


class Padding(Step):
    """Keeps what the padding at each end will copy, and any positions that may yet be cut from the right end.

    `chain` is all stages up to this one. It says how long the output would be if the clip ended now.
    """

    def __init__(self, stage: Pad, chain: Sequence[Stage]) -> None:
        super().__init__(stage)
        self.stage = stage
        self.chain = chain
        left = max(stage.left, 0)
        self.copied_on_the_left = {"constant": 0, "reflect": left + 1, "symmetric": left}.get(stage.mode, 1)
        widest_right = stage.to or stage.multiple or max(stage.right, 0)
        self.copied_on_the_right = {"constant": 0, "replicate": 1}.get(stage.mode, widest_right + 1)

    def reset(self) -> None:
        super().reset()
        self.position = min(self.stage.left, 0)  # in the output, of the first kept position. Below 0 it is cut
        self.needs_left_end = self.stage.left > 0
        self.edge: Tensor | None = None  # the input that the right end will copy

    def push(self, x: Tensor, clip: Clip) -> Tensor:
        if self.copied_on_the_right:
            self.edge = self._edge_after(x)
        x = _joined(self.kept, x)
        if self.needs_left_end:
            if x.shape[1] < self.copied_on_the_left and not (clip.has_ended and x.shape[1]):
                self.kept = x
                return self.nothing(x)
            x = padded(Pad(self.stage.left, 0, self.stage.mode, self.stage.value), x)
            self.needs_left_end = False

        room = max(0, lengths_through(self.chain, clip.samples)[-1] - self.position)
        if clip.has_ended and room > x.shape[1]:
            x = torch.cat([x, self._right_end(x, room - x.shape[1])], 1)
        ready = min(room, x.shape[1])
        cut = max(0, -self.position)
        self.position += ready
        self.kept = None if self.stage.to else x[:, ready:]  # a fixed length never makes more room
        return x[:, cut:ready]

    def _edge_after(self, x: Tensor) -> Tensor:
        edge = _joined(self.edge, x)
        count = self.copied_on_the_right
        return edge[:, :count] if self.stage.mode == "circular" else edge[:, -count:]

    def _right_end(self, x: Tensor, count: int) -> Tensor:
        edge = x[:, :0] if self.edge is None else self.edge
        if self.copied_on_the_right and not edge.shape[1]:  # the clip was too short to give this stage any input
            return edge
        return padded(Pad(0, count, self.stage.mode, self.stage.value), edge)[:, -count:]


def _joined(kept: Tensor | None, x: Tensor) -> Tensor:
    """Return what was kept followed by x, in new memory."""
    return x.clone() if kept is None else torch.cat([kept, x], 1)


def _steps(stages: tuple[Stage, ...]) -> Iterator[Step]:
    """Cut the chain into steps. Neighbouring stages that keep nothing share one."""
    done = 0
    for keeps_nothing, group in itertools.groupby(stages, _keeps_nothing):
        run = list(group)
        if keeps_nothing:
            yield Step(*run)
        else:
            for count, stage in enumerate(run, done + 1):
                yield from _steps_with_state(stage, stages[:count])
        done += len(run)


def _keeps_nothing(stage: Stage) -> bool:
    return stage.is_local and not isinstance(stage, Frame | Pad)


def _steps_with_state(stage: Stage, chain: Sequence[Stage]) -> list[Step]:
    match stage:
        case Pad():
            return [Padding(stage, chain)]
        case Frame() | Stack():
            return [Frames(stage)]
        case Preemphasis():
            return [Neighbours(stage, before=1)]
        case Deltas():
            return [Neighbours(stage, before=stage.padding.left, after=stage.padding.right)]
        case Istft():
            uncut = replace(stage, center=False, length=None)
            cut = Pad(-stage.margin, to=stage.length if isinstance(stage.length, int) else None)
            return [Neighbours(uncut, before=stage.overlap - 1, stride=stage.hop), Padding(cut, chain)]
        case _ if isinstance(stage, Valid) or stage.given.mask:
            return [Masking(stage)]
    raise NotImplementedError(f"the built-in stream has no step for `{stage.word()}`")
