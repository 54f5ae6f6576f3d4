"""One measurement against its limit, and the evidence that a verified case leaves."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

CheckStatus = Literal["pass", "fail", "known", "undecided", "unsupported"]


@dataclass(frozen=True)
class Check:
    """One measurement, or the worst of a check's measurements. Infinite errors are stored as None."""

    status: CheckStatus
    error: float | None = None
    limit: float | None = None
    probe: str = ""  # what was compared, on which input
    detail: str = ""  # where the error lies, or why there is no answer
    notes: tuple[str, ...] = ()
    name: str = ""
    probes: "tuple[Check, ...]" = ()  # each failing measurement, where there are several
    decided: float | None = None  # the share of a probe's cells that rounding lets it judge; of several, the least
    cause: str = ""  # why it failed, where that has been shown
    frames: tuple[str, ...] = ()  # of the user's code, if it raised
    missing_feature: str = ""  # what to declare unsupported, if the failure is by design
    refused: tuple[str, ...] = ()  # the probes that the implementation refused, without the suite saying so

    @classmethod
    def measured(cls, error: float, limit: float, probe: str, detail: str = "") -> "Check":
        if error <= limit:  # false for NaN
            return cls("pass", float(error), float(limit), probe)
        return cls("fail", float(error) if error < math.inf else None, float(limit), probe, detail)

    @property
    def passed(self) -> bool | None:
        return {"pass": True, "fail": False, "known": False}.get(self.status)

    @property
    def failures(self) -> "tuple[Check, ...]":
        return self.probes or ((self,) if self.passed is False else ())

    @property
    def share(self) -> float:
        """How much of its limit the error uses."""
        if self.error is None or not self.limit:
            return math.inf if self.passed is False else 0.0
        return self.error / self.limit

    @property
    def summary(self) -> str:
        figures = "" if self.error is None else f"error {self.error:.1e}, limit {self.limit:.1e}"
        return f"{self.name}: " + (", ".join(filter(None, [figures, self.probe])) or self.detail)


def worst(name: str, parts: Iterable[Check]) -> Check:
    """A failure if there is one, else the narrowest pass. Parts without an answer become notes."""
    parts = list(parts)
    rank = {"fail": 4, "known": 3, "pass": 2, "undecided": 1}
    chosen = max(parts, key=lambda part: (rank.get(part.status, 0), part.share))
    notes = [note for part in parts for note in part.notes]
    notes += [f"{p.probe}: {p.detail}" for p in parts if p.passed is None and p is not chosen]
    failures = sorted((each for part in parts for each in part.failures), key=lambda each: each.share)
    probes = {each.probe: replace(each, name=name, notes=()) for each in failures}  # the worst of each
    several = tuple(reversed(probes.values())) if len(probes) > 1 else ()
    decided = min((part.decided for part in parts if part.decided is not None), default=None)
    refused = tuple(dict.fromkeys(label for part in parts for label in part.refused))
    return replace(
        chosen, name=name, notes=tuple(dict.fromkeys(notes)), probes=several, decided=decided, refused=refused
    )


@dataclass(frozen=True)
class Evidence:
    """Small stand-ins for verified results, to compare with those of another process."""

    checksums: frozenset[str] = frozenset()
    sketches: dict[str, tuple[float, ...]] = field(default_factory=dict)

    def distances(self, other: "Evidence") -> dict[str, float]:
        """How far value and gradient lie from the other's, in relative L2."""
        pairs = {name: (self.sketches[name], b) for name, b in other.sketches.items() if name in self.sketches}
        found = {name: math.dist(a, b) / (math.hypot(*b) or 1.0) for name, (a, b) in pairs.items()}
        return {name: math.inf if math.isnan(distance) else distance for name, distance in found.items()}
