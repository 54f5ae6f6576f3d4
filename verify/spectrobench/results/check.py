"""The result of a check, and the evidence and pictures that verifying a case leaves."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from spectrobench.results.boundary import Boundary
from spectrobench.results.memory_fault import MemoryFault
from spectrobench.suite.checks import CHECKS

CheckStatus = Literal["pass", "fail", "known", "undecided", "unsupported"]
# What happened on a probe. Code reads this, and people read `probe` and `detail`.
CheckKind = Literal[
    "comparison",  # a result was measured against what it should be
    "non_finite",  # a result holds NaN or infinity where it should not
    "malformed",  # a result has the wrong type, shape, dtype or device, or is missing
    "side_effect",  # the implementation changed or kept something that is not its own
    "memory",  # it left its tensors, or read memory that was never written
    "exception",  # the implementation raised
    "refusal",  # the implementation deliberately declined the probe
    "not_run",  # the probe does not apply to this case, or has no right answer to compare with
]
NOT_FINITE: CheckKind = "non_finite"


@dataclass(frozen=True)
class Check:
    """The result of one probe, or the worst result of all of a check's probes. An infinite error is stored as None."""

    status: CheckStatus
    error: float | None = None
    limit: float | None = None
    probe: str = ""  # in words, what was compared, on which input
    detail: str = ""  # where the error lies, or why there is no answer
    notes: tuple[str, ...] = ()
    name: str = ""
    probes: "tuple[Check, ...]" = ()  # the result of each failing probe, where there are several
    decided: float | None = None  # the fraction of the cells that rounding lets it judge; of several probes, the least
    advice: str = ""  # what to try next
    cause: str = ""  # why it failed, where that has been shown
    frames: tuple[str, ...] = ()  # the traceback through the user's code, if that raised
    missing_feature: str = ""  # what to declare unsupported, if the failure is by design
    refused: tuple[str, ...] = ()  # the labels of the probes that were refused without a declaration in the suite
    kind: CheckKind = "comparison"
    quantity: str = ""  # which result was compared, such as "value" or "gradient". Empty if the call gave none
    probe_id: str = ""  # names the probe's input. Unlike `probe`, it stays the same whatever happened
    boundary: Boundary | None = None  # of a stream: the smallest chunking that fails, and what happened on it
    memory_fault: MemoryFault | None = None
    is_absolute: bool = False  # error and limit are relative, unless the right answer is zero

    @classmethod
    def measured(cls, error: float, limit: float, probe: str, detail: str = "", quantity: str = "") -> "Check":
        """Pass if the error is within the limit. Only a failure keeps its detail."""
        if error <= limit:  # false for NaN
            return cls("pass", float(error), float(limit), probe, quantity=quantity)
        finite_error = float(error) if error < math.inf else None
        return cls("fail", finite_error, float(limit), probe, detail, quantity=quantity)

    @classmethod
    def not_run(cls, probe: str, reason: str) -> "Check":
        return cls("unsupported", probe=probe, detail=reason, kind="not_run")

    @property
    def passed(self) -> bool | None:
        """This is None if the check neither passed nor failed."""
        return {"pass": True, "fail": False, "known": False}.get(self.status)

    @property
    def is_not_finite(self) -> bool:
        return self.kind == NOT_FINITE

    @property
    def failures(self) -> "tuple[Check, ...]":
        """The result of each probe that failed, waived or not."""
        if self.probes:
            return self.probes
        return (self,) if self.passed is False else ()

    @property
    def fraction_of_limit(self) -> float:
        """How much of its limit the error uses."""
        if self.error is None or not self.limit:
            return math.inf if self.passed is False else 0.0
        return self.error / self.limit

    @property
    def summary(self) -> str:
        return f"{self.name}: " + (", ".join(filter(None, [self.figures, self.probe])) or self.detail)

    @property
    def figures(self) -> str:
        if self.error is None:
            return ""
        return f"error {self.error:.1e}, limit {self.limit:.1e} (both {'absolute' if self.is_absolute else 'relative'})"


def probe_id_for(label: str) -> str:
    """Make a probe's id from the label of its input, so that "a clip of 4,096 samples" gives "clip_of_4096_samples"."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=\d),(?=\d)", "", label.lower()))
    return "_".join(word for word in words if word not in ("a", "an", "the"))


def features_shown_missing(check: Check) -> set[str]:
    """Collect the features that the code refused, and those whose absence a wrong result shows.

    Code that gives another count of frames for a clip does take that clip. Its chain may be wrong.
    """
    failures = [each for each in (check, *check.probes) if each.status == "fail"]
    features = {
        each.missing_feature for each in failures if (each.kind, each.missing_feature) != ("malformed", "other_shapes")
    }
    if check.status == "fail":
        features.add(CHECKS[check.name].silently_lacked)
    return features - {""}


_SEVERITY = {"fail": 4, "known": 3, "pass": 2, "undecided": 1, "unsupported": 0}


def _how_telling(result: Check) -> tuple[bool, bool]:
    """Rank equally bad results. A NaN in the value says more than one in the gradient, which may follow from it."""
    return bool(result.cause), result.is_not_finite and result.quantity == "value"


def worst(name: str, parts: Iterable[Check]) -> Check:
    """Join the results of several probes into one: a failure if there is one, or else the narrowest pass.

    The probes that neither passed nor failed become notes.
    """
    parts = list(parts)
    chosen = max(parts, key=lambda part: (_SEVERITY[part.status], part.fraction_of_limit, _how_telling(part)))
    notes = [note for part in parts for note in part.notes]
    notes += [f"{part.probe}: {part.detail}" for part in parts if part.passed is None and part is not chosen]
    failures = sorted((each for part in parts for each in part.failures), key=lambda each: each.fraction_of_limit)
    worst_by_probe = {each.probe: replace(each, name=name, notes=()) for each in failures}
    return replace(
        chosen,
        name=name,
        notes=tuple(dict.fromkeys(notes)),
        probes=tuple(reversed(worst_by_probe.values())) if len(worst_by_probe) > 1 else (),
        decided=min((part.decided for part in parts if part.decided is not None), default=None),
        refused=tuple(dict.fromkeys(label for part in parts for label in part.refused)),
    )


@dataclass(frozen=True)
class Evidence:
    """Small summaries of verified results, which another process can compare with its own."""

    checksums: frozenset[str] = frozenset()
    sketches: dict[str, tuple[float, ...]] = field(default_factory=dict)  # by quantity. They preserve L2 distances

    def distances(self, other: "Evidence") -> dict[str, float]:
        """Return how far each quantity that both have lies from the other's, as a relative L2 distance."""
        found = {}
        for quantity, theirs in other.sketches.items():
            if quantity in self.sketches:
                distance = math.dist(self.sketches[quantity], theirs) / (math.hypot(*theirs) or 1.0)
                found[quantity] = math.inf if math.isnan(distance) else distance
        return found


LEVELS = 255  # that a cell of a picture can have. The one above them marks a value that is not finite
ERROR_RANGE = 60  # how many dB below the largest error a picture still shows


@dataclass(frozen=True)
class Picture:
    """Three panels of one row of a result: what was expected, what was found, and the error."""

    title: str
    axes: tuple[str, str]  # what lies across, and what upwards
    shape: tuple[int, int]  # of each panel: rows, the lowest first, and columns
    cells: str  # the three panels, one byte a cell, in base64
    scale: str  # what the levels of the first two panels span
    largest_error: str
