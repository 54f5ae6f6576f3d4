"""asv's `version` of a benchmark. A history continues for as long as it stays the same.

The hashed text is a stored format. It is spelled out here, so that no renaming elsewhere can cut a user's history.
"""

import hashlib
import json

from spectrobench.suite.case import Case, Convention


def version_hash(case: Case, fixed: dict[str, str]) -> str:
    """`fixed` labels the settings that are not axes. The values of axes are asv parameters instead."""
    log, network = case.definition.log, case.definition.network
    # These are written only where they are used, so that a suite without them keeps its hashes.
    optional = {
        "input.lengths": "ragged" if case.ragged else "",
        "parameter_gradients": "true" if case.parameter_gradients else "",
        "params.together": " ".join(sorted(case.together)),
        "implementation.call": _call(case.implementation.convention),
    }
    fixed = fixed | {key: text for key, text in optional.items() if text}
    settings = ", ".join(f"({key!r}, {label!r})" for key, label in sorted(fixed.items()))
    benchmark = [
        repr(case.definition.name),
        f"[{settings}]",
        f"[{', '.join(map(repr, sorted(case.axes)))}]",
        str(case.seed),
        repr(case.recording.digest) if case.recording else "None",
        f"{{'offset': {log.offset!r}, 'floor': {log.floor!r}, 'base': {log.base!r}}}" if log else "None",
        f"({', '.join(map(str, network.widths))})" if network else "()",
        repr(case.l2_cache),
    ]
    text = f"(({', '.join(benchmark)}), {case.implementation.factory!r}, {case.dtype!r}, {case.mode.name!r})"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _call(c: Convention) -> str:
    parts = [c.is_function, c.keywords, c.layout, c.select, c.one_clip, c.channel_axis, c.arrays]
    return "" if c == Convention() else json.dumps(parts, sort_keys=True, default=repr)
