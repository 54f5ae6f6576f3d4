"""A training step, as a function from one row of weights to one number.

A small network predicts audio. The loss is the `l2` distance between a front end's features of that prediction and
its features of a noise target.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spectrobench.stages import Array, Port, Reach, Rounding
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.loss_oracle import Term
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Derivatives, Footprint, Oracle, Row, Transform

Layer = tuple[Array, Array]  # an (inputs, outputs) matrix, and a bias


@dataclass(frozen=True)
class Network:
    """Dense layers with a ReLU between them. All weights and biases lie in one vector."""

    widths: tuple[int, ...]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each layer's matrix, followed by that of its bias."""
        return [shape for a, b in itertools.pairwise(self.widths) for shape in ((a, b), (b,))]

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    @property
    def port(self) -> Port:
        names = (f"layer {n}, {part}" for n in range(1, len(self.widths)) for part in ("weight", "bias"))
        return Port("weights", parts=tuple(zip(names, self.sizes)))

    def layers(self, weights: Array) -> list[Layer]:
        """Split the vector of weights into layers. They are views, so writing to one changes the vector."""
        parts = np.split(weights, np.cumsum(self.sizes)[:-1])
        views = [part.reshape(shape) for part, shape in zip(parts, self.shapes)]
        return list(zip(views[::2], views[1::2]))

    def blocks(self, audio: Array) -> Array:
        """Cut each clip into blocks of the network's input width, and fill the last one up with zeros."""
        return np.pad(audio, ((0, 0), (0, -audio.shape[1] % self.widths[0]))).reshape(-1, self.widths[0])

    def weights(self, signals: Signals, draw: int) -> Array:
        """Draw random weights, and move the biases so that rounding cannot push any ReLU across its kink."""
        weights = signals.noise(f"weights {draw}", (sum(self.sizes),))
        layers = self.layers(weights)
        h = self.blocks(signals.audio(0)).astype(float)
        for w, b in layers:
            w /= math.sqrt(len(w))
            b /= 10
        for w, b in layers[:-1]:
            a = h @ w + b
            b -= [_widest_gap_near_zero(unit) for unit in a.T]
            h = np.maximum(h @ w + b, 0)
        return weights


def _widest_gap_near_zero(values: Array, distance: float = 0.05) -> float:
    near = np.sort(np.append(values[np.abs(values) < distance], [-distance, distance]))
    index = np.diff(near).argmax()
    return (near[index] + near[index + 1]) / 2


@dataclass(frozen=True)
class TrainingStep(Transform):
    network: Network
    front_end: Chain

    output = Port("scalar")
    reach = Reach.BATCH
    upset_by_rounded_products = "flips ReLUs near zero, so the weight gradients have no reference"

    @property
    def input(self) -> Port:
        return self.network.port

    @property
    def chains(self) -> tuple[Chain]:
        return (self.front_end,)

    def output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return 1, 1

    def summands(self, samples: int) -> Array:
        """A weight's gradient draws on every sample."""
        return self.front_end.summands(samples).max(keepdims=True)

    def footprint(self, samples: int) -> Footprint:
        chain = self.front_end.footprint(samples)
        widths = self.network.widths
        activations = samples // widths[0] * sum(widths)
        return Footprint(chain.inner + activations, chain.ends, chain.constants + sum(self.network.sizes[::2]))

    def sample(self, signals: Signals, draw: int) -> Array:
        return self.network.weights(signals, draw)[None]

    def label(self, signals: Signals, draw: int) -> str:
        return "the training step with other weights" if draw else "the training step"

    def oracle(self, signals: Signals, rounding: Rounding | None = None) -> Oracle:
        loss = Loss((Term("l2", 1.0, self.front_end),)).oracle(signals, rounding)
        return TrainingOracle(self.network, loss, signals.audio(0), self.target(signals, signals.shape))


def front_end_of(transform: Transform) -> Transform:
    """Return the part of a transform that takes audio of any length and level. Only a training step has more."""
    return transform.front_end if isinstance(transform, TrainingStep) else transform


class TrainingOracle(Oracle):
    def __init__(self, network: Network, loss: Oracle, audio: Array, target: Array) -> None:
        self.network = network
        self.loss = loss
        self.target = target
        self.shape = audio.shape
        self.blocks = network.blocks(audio.astype(float))

    def of_batch(self, rows: Sequence[Row]) -> list[Derivatives]:
        return [self._step(row.x, row.g, row.v) for row in rows]

    def _step(self, x: Array, g: Array | None, v: Array | None) -> Derivatives:
        """Run the network forward and backward for the weights x.

        A name that starts with d is the derivative of the rest of that name along the direction v. Without a
        direction these are zero, and they are left out of the result.
        """
        layers = self.network.layers(x.astype(float))
        changes = self.network.layers(np.zeros(len(x)) if v is None else v.astype(float))
        h, dh = self.blocks, np.zeros_like(self.blocks)
        tape = []  # for each layer: its input, that input's derivative, and which of its units are active
        for index, ((w, b), (dw, db)) in enumerate(zip(layers, changes)):
            # a = h W + b, and h' = max(a, 0) in all layers but the last
            a, da = h @ w + b, dh @ w + h @ dw + db
            active = (a > 0) | (index == len(layers) - 1)
            tape.append((h, dh, active))
            h, dh = np.where(active, a, 0), np.where(active, da, 0)
        prediction = self._as_audio(h)
        directions = [None] * len(prediction) if v is None else list(self._as_audio(dh))
        rows = self.loss.of_batch([Row(p, g, d, target=t) for p, d, t in zip(prediction, directions, self.target)])
        found = dict(rows[0])
        if g is not None:
            e, de = self._as_blocks(rows, "gradient"), self._as_blocks(rows, "curvature")
            gradients: list[Array] = []
            curvatures: list[Array] = []
            for (w, _), (dw, _), (h, dh, active) in reversed(list(zip(layers, changes, tape))):
                # dloss/dW = h^T e, dloss/db = sum e, and the layer below gets e W^T
                e, de = np.where(active, e, 0), np.where(active, de, 0)
                gradients[:0] = [(h.T @ e).ravel(), e.sum(0)]
                curvatures[:0] = [(dh.T @ e + h.T @ de).ravel(), de.sum(0)]
                e, de = e @ w.T, de @ w.T + e @ dw.T
            found |= {"gradient": np.concatenate(gradients), "curvature": np.concatenate(curvatures)}
        return {name: a for name, a in found.items() if v is not None or name in ("value", "gradient")}

    def _as_audio(self, blocks: Array) -> Array:
        batch, samples = self.shape
        return blocks.reshape(batch, -1)[:, :samples]

    def _as_blocks(self, rows: list[Derivatives], quantity: str) -> Array:
        zeros = np.zeros(self.shape[1])
        return self.network.blocks(np.array([row.get(quantity, zeros) for row in rows]))
