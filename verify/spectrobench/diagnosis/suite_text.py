"""Writing transforms as a suite has them, and saying which keys of a user's suite would give another transform."""

import functools
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

from spectrobench.diagnosis.recipe import (
    FRAMING,
    TERM,
    Change,
    Recipe,
    changes_between,
    paired_recipes,
    recipe_of,
)
from spectrobench.errors import printable
from spectrobench.stages import ArrayFile, Stage
from spectrobench.suite.case import Case
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.params import Naming, SpectrogramParams
from spectrobench.transforms.transform import Transform

_STFT_ROLES = ("centring", "frame", "window", "fourier")  # a suite's `stft` stands for these
_ALWAYS_WRITTEN = ("n_fft", "hop_length", "sample_rate", "n_mels")
# Where a stage's word does not tell its role, this does.
_PLACES = {
    "input_scale": "first",
    "clip_mean": "first",
    "dropped_samples": "after any pre-emphasis",
    "centring": "before `frame`",
    "padded_preemphasis": "between the padding and `frame`",
    "frame_mean": "after `frame`",
    "frame_preemphasis": "after `frame`",
    "raw_energy": "before any pre-emphasis and window",
    "frame_energy": "before `fourier`",
    "dropped_frames": "after the spectrum",
    "spectrum_energy": "after `power`",
    "late_dropped_frames": "last",
    "frame_padding": "last",
    "compression": "after `mel`",
    "power_scale": "before `log`",
}
_DECLARED_FLOORS = {"add": "add", "floor": "clamp"}  # keys of `power`, and their names in an implementation's `floor`
_type_hints = functools.cache(get_type_hints)


# Whole transforms


def inline_yaml(value: Any) -> str:
    """Write a value as YAML on one line."""
    if isinstance(value, ArrayFile):
        return inline_yaml(value.name)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline_yaml(key)}: {inline_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(inline_yaml, value))}]"
    if isinstance(value, float):
        return "e" if value == math.e else re.sub(r"(?<=e-)0|\.0$", "", repr(value))
    is_a_word = isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|yes|no|on|off|null)$)[a-zA-Z_]\w*", value)
    if is_a_word:
        return value
    # JSON would escape an emoji as two halves, which YAML does not join. YAML reads Python's escapes of the rest.
    return printable(json.dumps(value, default=repr, ensure_ascii=False))


def described(transform: Transform) -> tuple[str, ...]:
    """Write a line for each stage of a transform, or for each term of a loss."""
    if isinstance(transform, Loss):
        terms = (term for term in transform.terms if term.weight)
        return tuple(f"{term.weight:.3g} x {term.distance} of [{', '.join(described(term.of))}]" for term in terms)
    if not transform.chains:
        return (f"reference: {transform.reference}",)
    if recipe := recipe_of(transform.chains[0]):
        return written_front_end(recipe)
    return tuple(map(written_stage, transform.every_stage))


def written_front_end(recipe: Recipe) -> tuple[str, ...]:
    """Write a line for each stage, with `stft` where that can stand for several. Defaults are left out."""
    stft = _stft_keys(recipe)
    lines = []
    for role, stage in recipe.with_framing(recipe.framing).entries:
        if not stft or role not in _STFT_ROLES:
            lines.append(written_stage(stage))
        elif role == "frame":
            defaults = vars(SpectrogramParams(stft["n_fft"])) | {"wkwargs": {"periodic": True}}
            keys = {key: value for key, value in stft.items() if key in _ALWAYS_WRITTEN or value != defaults[key]}
            lines.append(f"stft: {inline_yaml(keys)}")
    return tuple(lines)


def written_stage(stage: Stage) -> str:
    defaults = {key.name: key.default for key in fields(stage)}
    if rate := stage.keys.get("sample_rate"):
        defaults["f_max"] = rate / 2
    if stage.keys.get("name") in ("povey", "rectangular"):  # periodicity does not change these windows
        defaults["periodic"] = stage.keys["periodic"]
    always = (*_ALWAYS_WRITTEN, *stage.required)
    keys = {key: value for key, value in stage.keys.items() if value != defaults[key] or (key in always and value)}
    return f"{stage.word()}: {inline_yaml(keys)}" if keys else stage.word()


def _stft_keys(recipe: Recipe) -> dict[str, Any] | None:
    """Return all keys of the `stft` that stands for the recipe's padding, frames, window and FFT, if one does."""
    if not recipe.has_spectrum or recipe.roles.index("fourier") != recipe.roles.index("frame") + 2:
        return None
    if "padded_preemphasis" in recipe:
        return None
    framing = recipe.framing
    window = recipe["window"]
    if window.name == "povey" or window.file or window.exponent != 1 or framing.frame_length:
        return None
    if framing.center not in (True, False, "same") or (framing.center and framing.pad_mode == "symmetric"):
        return None
    keys = {key: getattr(framing, key) for key in ("n_fft", "win_length", "hop_length", "center")}
    if framing.center:
        keys["pad_mode"] = framing.pad_mode
    keys["window_fn"] = window.name
    if window.name != "rectangular":
        keys["wkwargs"] = _window_options(window)
    return keys | {"normalized": window.normalized, "onesided": recipe["fourier"].onesided}


def _window_options(stage: Stage) -> dict[str, Any]:
    """Return the `wkwargs` of a `window` or an `istft`."""
    return {key: stage.keys[key] for key in ("periodic", "alpha", "beta") if stage.keys[key] is not None}


# Differences between transforms


def suite_keys(case: Case, wanted: Transform) -> list[str]:
    """Say what to write in the case's suite to get the wanted chain or loss.

    A named transform's own parameters are used as far as they go. What is left is said in the keys of stages and terms.
    """
    settings, reached = _nearest_by_parameters(case, wanted)
    said = [_parameter(case.definition.naming, key, value) for key, value in settings.items()]
    is_named = bool(case.definition.params)
    if isinstance(wanted, Loss) and isinstance(reached, Loss):
        suffix = " of a written loss" if is_named else ""
        return said + [text + suffix for text in _keys_of_terms(wanted, reached)] + _weights(wanted, reached)

    ((new, old),) = paired_recipes(wanted, reached)
    if not is_named:
        return [text for _, text in _keys_of_stages(new, old)]
    floors = {key: value for role, key, value in new.changes_from(old) if role == "power" and key in _DECLARED_FLOORS}
    if any(floors.values()):
        power = new["power"].keys
        declared = {name: power[key] for key, name in _DECLARED_FLOORS.items() if power[key]}
        said.append(f"`floor: {inline_yaml(declared)}` on the implementation")
        old = old.with_keys("power", **floors)
    for role, text in _keys_of_stages(new, old):
        is_a_key_of_the_benchmark = role == "log" and case.definition.log
        said.append(text if is_a_key_of_the_benchmark else f"{text} of a chain")
    return said


def terms_named(loss: Loss, chosen: Sequence[int]) -> str:
    """Name the terms at these indices by what they have in common, if no others have it, or else by number."""
    names = {
        index: ("every term", f"the `{term.distance}` terms", f"the terms at n_fft {term.of.n_fft}")
        for index, term in enumerate(loss.terms)
        if term.weight
    }
    if len(chosen) > 1 or len(names) == 1:
        for name in names[chosen[0]]:
            if [index for index in names if name in names[index]] == list(chosen):
                return name
    numbers = {index: number for number, index in enumerate(names, 1)}
    return ", ".join(f"term {numbers[index]} (`{loss.terms[index].distance}`)" for index in chosen)


def _nearest_by_parameters(case: Case, wanted: Transform) -> tuple[dict[str, Any], Transform]:
    """Set one parameter after another while that leaves fewer differences. Return them with their transform."""
    settings: dict[str, Any] = {}
    reached = case.definition.build(case.keywords, case.implementation.as_declared)
    while case.definition.params:
        fewest = _count_differences(wanted, reached)
        best = None
        for setting in _settings_to_try(case, wanted, reached):
            if fewest == 0:
                break
            transform = _built(case, settings | setting)
            if transform is None or transform == reached:
                continue
            count = _count_differences(wanted, transform)
            if count < fewest:
                fewest = count
                best = (settings | setting, transform)
        if best is None:
            break
        settings, reached = best
    return settings, reached


def _built(case: Case, settings: dict[str, Any]) -> Transform | None:
    """Build the case's transform with these parameters changed, if its suite could state them."""
    keywords = case.keywords | settings
    if not case.definition.can_state(keywords):
        return None
    try:
        return case.definition.build(keywords, case.implementation.as_declared)
    except (TypeError, ValueError, ArithmeticError, LookupError, AttributeError):
        return None


def _count_differences(wanted: Transform, other: Transform) -> int:
    return len(changes_between(wanted, other)) + len(_weight_factors(wanted, other))


def _settings_to_try(case: Case, wanted: Transform, reached: Transform) -> Iterator[dict[str, Any]]:
    """Give each parameter the values that its type lists, and those of the remaining changes that fit its type."""
    values: list[Any] = []
    for _, key, value in changes_between(wanted, reached):
        is_an_added_stage = key is None and value is not None
        values += value.keys.values() if is_an_added_stage else [value]
    words = [each for each in values if isinstance(each, str)]
    numbers = [each for each in values if type(each) in (int, float)]
    lengths = [each for each in numbers if isinstance(each, int)]
    seconds = [each / case.sample_rate for each in lengths]
    milliseconds = [1000 * each / case.sample_rate for each in lengths]
    factors = _weight_factors(wanted, reached).values()
    recipe = Recipe.of(wanted.chains[0])
    current = case.definition.values(case.keywords)

    for name, hint in _type_hints(case.definition.params).items():
        types = (hint, *get_args(hint))
        choices = [choice for each in types if get_origin(each) is Literal for choice in get_args(each)]
        if bool in types:
            choices += [True, False]
        if type(None) in types:
            choices.append(None)
        if str in types:
            choices += words
        if float in types:
            choices += [*numbers, 0, 1, *milliseconds]
            if name in case.keywords:  # else a parameter in samples is preferred
                choices += seconds
            if isinstance(current[name], int | float):
                choices += [factor * current[name] for factor in factors]
        if int in types or hint is Any:
            choices += [*lengths, 0, 1]
        yield from ({name: choice} for choice in dict.fromkeys(choices))
        if name == "wkwargs":
            yield {name: _window_options(recipe["istft" if "istft" in recipe else "window"])}


def _parameter(naming: Naming, key: str, value: Any) -> str:
    """Write one setting under `params` with the names that the suite uses."""
    *outer, name = naming.path(key)
    setting = f"`{name}: {inline_yaml(value)}`"
    return f"{setting} in `{outer[0]}`" if outer else setting


def _keys_of_terms(new: Loss, old: Loss) -> list[str]:
    said = [text for ours, theirs in paired_recipes(new, old) for _, text in _keys_of_stages(ours, theirs)]
    said += [f"`{key}: {value}`" for role, key, value in changes_between(new, old) if role == TERM]
    return list(dict.fromkeys(said))


def _weight_factors(new: Transform, old: Transform) -> dict[int, float]:
    """Map the index of each term whose weight differs to the ratio of its weights. A chain has no terms."""
    if not (isinstance(new, Loss) and isinstance(old, Loss)):
        return {}
    return {
        index: float(f"{ours.weight / theirs.weight:.12g}") if theirs.weight else math.inf
        for index, (ours, theirs) in enumerate(zip(new.terms, old.terms))
        if not math.isclose(ours.weight, theirs.weight)
    }


def _weights(new: Loss, old: Loss) -> list[str]:
    """Say how the weights differ. Terms with the same distance and factor are named together."""
    groups: dict[tuple[str, float], list[int]] = {}
    for index, factor in _weight_factors(new, old).items():
        groups.setdefault((old.terms[index].distance, factor), []).append(index)
    return [f"{factor:.4g} times the `weight` of {terms_named(old, terms)}" for (_, factor), terms in groups.items()]


def _keys_of_stages(new: Recipe, old: Recipe) -> list[tuple[str | None, str]]:
    """Say what to write in the old chain to get the new one. Each text has its role, or None for an added stage."""
    changes = new.changes_from(old)
    said: list[tuple[str | None, str]] = []
    new_stft = _stft_keys(new)
    old_stft = _stft_keys(old) if old["window"].length else None  # a written `stft` always gives its window a length
    if new_stft and old_stft:
        for name, value in new_stft.items():
            if value != old_stft.get(name):
                said.append((FRAMING, f"`{name}: {inline_yaml(value)}` in `stft`"))
        changes = [change for change in changes if change.role not in (FRAMING, *_STFT_ROLES)]
    elif any(change.role == FRAMING for change in changes):
        changes = _framing_by_stages(new, old) + [change for change in changes if change.role != FRAMING]
    for role, key, value in changes:
        place = f" ({_PLACES[role]})" if role in _PLACES else ""
        if key:
            said.append((role, f"`{key}: {inline_yaml(value)}` in `{new[role].word()}`{place}"))
        elif value:
            said.append((None, f"{'' if role in old else 'an added '}`{written_stage(value)}`{place}"))
        else:
            said.append((role, f"no `{old[role].word()}`{place}"))
    return said


def _framing_by_stages(new: Recipe, old: Recipe) -> list[Change]:
    """List the differences in framing as changes to the stages that it spans."""
    new = new.with_framing(new.framing)
    old = old.with_framing(old.framing)
    changes = []
    keys = [("frame", "length"), ("frame", "hop"), ("window", "length"), ("fourier", "n_fft")]
    is_one_sided = "centring" in new and 0 in new.framing.margins
    if "centring" in new and "centring" in old and not is_one_sided:
        keys = [("centring", "left"), ("centring", "right"), ("centring", "mode"), *keys]
    elif new["centring"] != old["centring"]:
        changes.append(Change("centring", None, new.framing.pad))
    for role, key in keys:
        if new[role].keys[key] != old[role].keys[key]:
            changes.append(Change(role, key, new[role].keys[key]))
    return changes
