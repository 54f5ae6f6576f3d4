"""One measurement against its limit, and the evidence that a verified case leaves."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

CheckStatus = Literal["pass", "fail", "known", "undecided", "unsupported"]
# What happened on a probe. Code reads this, and people read `probe` and `detail`.
CheckKind = Literal[
    "comparison",  # a result was measured against what it should be
    "non_finite",  # a result holds NaN or infinity where it should not
    "malformed",  # a result has the wrong type, shape, dtype or device
    "exception",  # the implementation raised
    "refusal",  # the implementation deliberately declined the probe
]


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
    advice: str = ""  # what to try next. It is not shown once the cause is known
    cause: str = ""  # why it failed, where that has been shown
    frames: tuple[str, ...] = ()  # of the user's code, if it raised
    missing_feature: str = ""  # what to declare unsupported, if the failure is by design
    refused: tuple[str, ...] = ()  # the probes that the implementation refused, without the suite saying so
    kind: CheckKind = "comparison"
    quantity: str = ""  # what was compared with the oracle, such as "value" or "gradient"
    probe_id: str = ""  # names the probe's input. Unlike `probe`, it stays the same whatever happened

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
    def fraction_of_limit(self) -> float:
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
    chosen = max(parts, key=lambda part: (rank.get(part.status, 0), part.fraction_of_limit))
    notes = [note for part in parts for note in part.notes]
    notes += [f"{p.probe}: {p.detail}" for p in parts if p.passed is None and p is not chosen]
    failures = sorted((each for part in parts for each in part.failures), key=lambda each: each.fraction_of_limit)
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


LEVELS = 255  # of a cell. The one above them marks a value that is not finite
ERROR_RANGE = 60  # dB below the largest error


@dataclass(frozen=True)
class Picture:
    title: str
    axes: tuple[str, str]  # what lies across, and what upwards
    shape: tuple[int, int]  # of each panel: rows, the lowest first, and columns
    cells: str  # base64 of a byte each: expected, found and error
    scale: str  # what the levels of the first two span
    largest_error: str
