"""Recipes, and changes between them, as a suite writes them."""

import json
import math
import re
from dataclasses import fields
from typing import Any

from spectrobench.diagnosis.recipe import GEOMETRY, Change, Recipe
from spectrobench.stages import Stage
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.params import Naming, SpectrogramParams
from spectrobench.transforms.transform import Transform

Entry = tuple[str, dict[str, Any]]  # a stage's word and keys

_IN_STFT = ("centre", "frame", "window", "fourier")
_ALWAYS = ("n_fft", "hop_length", "sample_rate", "n_mels")


def flow(value: Any) -> str:
    """In YAML, on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, float):
        return "e" if value == math.e else re.sub(r"(?<=e-)0|\.0$", "", repr(value))
    is_a_word = isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|yes|no|on|off|null)$)[a-zA-Z_]\w*", value)
    return value if is_a_word else json.dumps(value, default=repr)


def parameter(naming: Naming, key: str, value: Any) -> str:
    """Spell one setting under `params` with the names that the suite uses."""
    *outer, name = naming.path(key)
    setting = f"`{name}: {flow(value)}`"
    return f"{setting} in `{outer[0]}`" if outer else setting


def written(entry: Entry) -> str:
    word, keys = entry
    return f"{word}: {flow(keys)}" if keys else word


def described(transform: Transform) -> tuple[str, ...]:
    """A line for each stage, or for each term of a loss."""
    if isinstance(transform, Loss):
        terms = (term for term in transform.terms if term.weight)
        return tuple(f"{term.weight:.3g} x {term.distance} of [{', '.join(described(term.of))}]" for term in terms)
    if not transform.chains:
        return (f"reference: {transform.reference}",)
    recipe = Recipe.of(transform.chains[0])
    return tuple(map(written, entries(recipe) if recipe else map(_entry, transform.every_stage)))


def entries(recipe: Recipe) -> list[Entry]:
    """Without the keys that are at their defaults."""
    recipe, stft, found = recipe.framed(recipe.geometry), _as_stft(recipe), []
    for role, stage in recipe.steps:
        if not (stft and role in _IN_STFT):
            found.append(_entry(stage))
        elif role == "frame":
            usual = vars(SpectrogramParams(stft["n_fft"])) | {"wkwargs": {"periodic": True}}
            found.append(("stft", {key: each for key, each in stft.items() if key in _ALWAYS or each != usual[key]}))
    return found


def differences(ours: Recipe, theirs: Recipe) -> list[str]:
    """What to write in their chain to get ours."""
    changes, said = ours.changes_from(theirs), []
    new, old = _as_stft(ours), theirs["window"].length and _as_stft(theirs)  # `stft` always gives its window a length
    if new and old:
        said = [f"`{key}: {flow(value)}` in `stft`" for key, value in new.items() if value != old.get(key)]
        changes = [change for change in changes if change.role not in (GEOMETRY, *_IN_STFT)]
    elif any(change.role == GEOMETRY for change in changes):
        changes = [*_of_geometry(ours, theirs), *(change for change in changes if change.role != GEOMETRY)]
    for role, key, value in changes:
        if key:
            said.append(f"`{key}: {flow(value)}` in {_called(ours[role], role)}")
        else:
            said.append(
                f"an added `{written(_entry(value))}`{_place(role)}" if value else f"no {_called(theirs[role], role)}"
            )
    return said


def _of_geometry(ours: Recipe, theirs: Recipe) -> list[Change]:
    ours, theirs = (each.framed(each.geometry) for each in (ours, theirs))
    keys = [("frame", "length"), ("frame", "hop"), ("window", "length"), ("fourier", "n_fft")]
    whole = [] if ours["centre"] == theirs["centre"] else [Change("centre", None, ours.geometry.pad)]
    if "centre" in ours and "centre" in theirs:
        keys, whole = [("centre", "left"), ("centre", "right"), ("centre", "mode"), *keys], []
    differing = ((role, key) for role, key in keys if ours[role].keys[key] != theirs[role].keys[key])
    return whole + [Change(role, key, ours[role].keys[key]) for role, key in differing]


def _called(stage: Stage, role: str) -> str:
    return f"`{stage.word()}`{_place(role)}"


def _place(role: str) -> str:
    """Where a stage may stand in several."""
    places = {"scale": "first", "clip_mean": "first", "centre": "before `frame`", "cut": "after the spectrum"}
    places |= {"compression": "after `mel`", "raw_energy": "before any pre-emphasis and window"}
    places |= {"frame_energy": "before `fourier`"}
    places |= dict.fromkeys(("frame_mean", "frame_preemphasis"), "after `frame`")
    return f" ({places[role]})" if role in places else ""


def _entry(stage: Stage) -> Entry:
    usual = {key.name: key.default for key in fields(stage)}
    if rate := stage.keys.get("sample_rate"):
        usual["f_max"] = rate / 2
    if stage.keys.get("name") in ("povey", "rectangular"):
        usual["periodic"] = stage.keys["periodic"]
    kept = (*_ALWAYS, *stage.required)
    return stage.word(), {
        key: value for key, value in stage.keys.items() if value != usual[key] or (key in kept and value)
    }


def _as_stft(recipe: Recipe) -> dict[str, Any] | None:
    """All keys of the `stft` that stands for its padding, frames, window and FFT, if one does."""
    geometry, window, roles = recipe.geometry, recipe["window"], [role for role, _ in recipe.steps]
    is_plain = window.name != "povey" and window.exponent == 1 and roles.index("fourier") == roles.index("frame") + 2
    if not is_plain or geometry.frame_length or geometry.center not in (True, False, "same"):
        return None
    if geometry.center and geometry.pad_mode == "symmetric":
        return None
    options = {key: window.keys[key] for key in ("periodic", "alpha", "beta") if window.keys[key] is not None}
    keys = {key: getattr(geometry, key) for key in ("n_fft", "win_length", "hop_length", "center")}
    keys |= {"pad_mode": geometry.pad_mode} if geometry.center else {}
    keys |= {"window_fn": window.name} | ({} if window.name == "rectangular" else {"wkwargs": options})
    return keys | {"normalized": window.normalized, "onesided": recipe["fourier"].onesided}
