"""The stage that subtracts a mean, and may divide by a standard deviation."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from spectrobench.stages.port import Array, Reach
from spectrobench.stages.stage import Amount, Problems, Stage, Whole

# An epsilon counts as active where what it is added to is below this many times the epsilon. A probe that went any
# nearer to the epsilon itself would be swamped by rounding.
NOTICEABLE = 500


class Moments(NamedTuple):
    """The terms in the formula of `Normalize`."""

    c: Array  # x less its mean
    r: Array  # the root
    s: Array  # the divisor
    k: Array  # 1 / (m r), so that dr = k <c, dc>. It is 0 where the root is, and there y moves by dc / s


@dataclass(frozen=True)
class Normalize(Stage):
    """y = c / s, with c = x - mean x, s = r + eps_outside, r = sqrt(<c, c> / m + eps_inside) and m = n - ddof

    Straight after `valid`, it uses and changes the valid positions only.
    """

    over: Literal["time", "frame", "clip"] = "time"
    std: bool = False
    ddof: Whole = 0
    eps_inside: Amount = 0.0
    eps_outside: Amount = 0.0

    cancels = True

    @property
    def reach(self) -> Reach:
        return Reach.FRAME if self.over == "frame" else Reach.CLIP

    @property
    def is_local(self) -> bool:
        return self.over == "frame" and not self.given.mask

    @property
    def from_whole_clip(self) -> str | None:
        if self.over == "frame":
            return None
        return "its mean and standard deviation" if self.std else "its mean"

    def forward(self, x: Array) -> Array:
        if not self.std:
            return self._joined(self._centred(x), x)
        c, _, s, _ = self._moments(x)
        return self._joined(c / s, x)

    def adjoint(self, x: Array, g: Array) -> Array:
        """The Jacobian is symmetric, so this is the tangent too."""
        centred = self._centred(g)
        if not self.std:
            return self._joined(centred, g)
        c, _, s, k = self._moments(x)
        return self._joined(centred / s - c * (k * self._sum(centred * c) / s**2), g)

    tangent = adjoint

    def curvature(self, x: Array, dx: Array, g: Array) -> Array | float:
        if not self.std:
            return 0.0
        c, r, s, k = self._moments(x)
        dc = self._centred(dx)
        dr = k * self._sum(c * dc)
        centred = self._centred(g)
        along = self._sum(centred * c)
        # The adjoint is centred / s - c k along / s^2, and dk = -k dr / r.
        factor = self._sum(centred * dc) - along * dr * (_inverse(r) + 2 / s)
        return self._joined(-(centred * dr + dc * (k * along) + c * (k * factor)) / s**2, np.zeros_like(x))

    def shortest(self, wanted: int) -> int:
        return max(wanted, self._fewest_positions)

    @property
    def shortest_clip(self) -> int:
        mask = self.given.mask
        return self._fewest_positions * mask.per - mask.add if mask else 1

    @property
    def guard(self) -> str | None:
        return "the epsilon of normalize" if self.eps_inside or self.eps_outside else None

    def guarded(self, x: Array) -> Array:
        r = self._moments(x).r
        return (r**2 < NOTICEABLE * self.eps_inside) | (r < NOTICEABLE * self.eps_outside)

    def kink(self, order: int) -> str | None:
        if order == 2 and self.std and not self.eps_inside:
            return "a standard deviation has no second derivative at silence"
        return None

    def problems(self) -> Problems:
        if self.over == "frame" and not self.given.is_framed:
            yield "over", "a waveform has no frames yet. Put `frame` before it, or normalize over the clip."
        if self.over == "frame" and self.ddof >= self.given.width:
            yield "ddof", f"a frame has only {self.given.width} values. Lower it."
        for key in ("ddof", "eps_inside", "eps_outside"):
            if self.keys[key] and not self.std:
                yield key, f"{key} has no effect without `std: true`. Add that, or remove this."

    @property
    def _fewest_positions(self) -> int:
        """The fewest positions in time that hold more than `ddof` values for each mean."""
        return {"time": self.ddof + 1, "clip": self.ddof // self.given.width + 1, "frame": 1}[self.over]

    def _sum(self, x: Array) -> Array:
        return x.sum({"time": 0, "frame": 1, "clip": None}[self.over], keepdims=True)

    def _centred(self, x: Array) -> Array:
        """Return the valid positions less their mean."""
        if self.given.mask:
            x = x[: self.given.mask.count(self.clip_length)]
        # Subtracting the first value beforehand makes a constant come out as exactly zero.
        first = {"time": x[:1], "frame": x[..., :1], "clip": x.flat[0]}[self.over]
        shifted = x - first
        total = self._sum(shifted)
        mean = total * (total.size / x.size)
        if self.rounding:  # a long sum is off by more than its terms
            mean = mean + 2 * self.rounding.element * (first + mean)
        return shifted - mean

    def _moments(self, x: Array) -> Moments:
        c = self._centred(x)
        squares = self._sum(c * c)
        m = c.size // squares.size - self.ddof
        r = np.sqrt(squares / m + self.eps_inside)
        return Moments(c, r, r + self.eps_outside, _inverse(r) / m)

    def _joined(self, valid: Array, whole: Array) -> Array:
        """Append the positions of `whole` that are not valid."""
        return np.concatenate([valid, whole[len(valid) :]]) if self.given.mask else valid


def _inverse(r: Array) -> Array:
    return np.divide(1, r, out=np.zeros_like(r), where=r > 0)
