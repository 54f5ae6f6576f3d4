"""The reference training step: weights to a mean squared distance between log-mel spectra."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from spectrobench.oracle.rounding import Rounding
from spectrobench.oracle.stages import Array
from spectrobench.oracle.transform import Derivatives, Transform
from spectrobench.suite.case import Case


def weight_shapes(widths: Sequence[int]) -> list[tuple[int, ...]]:
    """One flat vector holds each layer's (inputs, outputs) matrix, then its bias."""
    return [shape for a, b in itertools.pairwise(widths) for shape in ((a, b), (b,))]


def split_layers(weights: Array, widths: Sequence[int]) -> list[tuple[Array, Array]]:
    shapes = weight_shapes(widths)
    parts = np.split(weights, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    views = [part.reshape(shape) for part, shape in zip(parts, shapes)]
    return list(zip(views[::2], views[1::2]))


def to_blocks(audio: Array, width: int) -> Array:
    """The network sees each clip in blocks of its input width, the last one filled up with zeros."""
    return np.pad(audio, ((0, 0), (0, -audio.shape[1] % width))).reshape(-1, width)


class TrainingStep:
    def __init__(self, case: Case, audio: Array, target: Array, rounding: Rounding | None = None) -> None:
        self.widths, self.shape = case.layers, audio.shape
        self.front_end = Transform(case, rounding)
        self.blocks = to_blocks(audio.astype(float), case.layers[0])
        self.targets = np.array([self.front_end.evaluate(row)["value"] for row in target])

    def evaluate(self, x: Array, g: Array | None = None, v: Array | None = None) -> Derivatives:
        """x holds the weights. Tangents are zero, and left out of the result, without a direction v."""
        layers = split_layers(x.astype(float), self.widths)
        changes = split_layers(np.zeros(len(x)) if v is None else v.astype(float), self.widths)
        h, dh, tape = self.blocks, np.zeros_like(self.blocks), []
        for index, ((w, b), (dw, db)) in enumerate(zip(layers, changes)):
            # a = h W + b, and h' = max(a, 0) in all layers but the last
            a, da = h @ w + b, dh @ w + h @ dw + db
            active = (a > 0) | (index == len(layers) - 1)
            tape.append((h, dh, active))
            h, dh = a * active, da * active
        prediction, direction = (a.reshape(self.shape[0], -1)[:, : self.shape[1]] for a in (h, dh))
        directions = [None] * len(prediction) if v is None else list(direction)
        spectra = [self.front_end.evaluate(row, None, d) for row, d in zip(prediction, directions)]
        # loss = mean(r^2), r = spectrum - target
        r = np.array([each["value"] for each in spectra]) - self.targets
        dr = np.array([each.get("tangent", np.zeros_like(r[0])) for each in spectra])
        found = {"value": np.mean(r**2).reshape(1), "tangent": np.mean(2 * r * dr).reshape(1)}
        if g is not None:
            scale = 2 * float(g[0]) / r.size
            rows = [self.front_end.evaluate(*row) for row in zip(prediction, scale * r, directions, scale * dr)]
            e, de = (
                to_blocks(np.array([row.get(name, np.zeros(self.shape[1])) for row in rows]), self.widths[0])
                for name in ("gradient", "curvature")
            )
            gradients: list[Array] = []
            curvatures: list[Array] = []
            for (w, _), (dw, _), (h, dh, active) in reversed(list(zip(layers, changes, tape))):
                # dloss/dW = h^T e, dloss/db = sum e, and the layer below gets e W^T
                e, de = e * active, de * active
                gradients[:0] = [(h.T @ e).ravel(), e.sum(0)]
                curvatures[:0] = [(dh.T @ e + h.T @ de).ravel(), de.sum(0)]
                e, de = e @ w.T, de @ w.T + e @ dw.T
            found |= {"gradient": np.concatenate(gradients), "curvature": np.concatenate(curvatures)}
        return {name: a for name, a in found.items() if v is not None or name in ("value", "gradient")}
