"""Where no chain fits: finding the stage that differs, by measuring what it makes of the right input."""

from dataclasses import dataclass, field

import numpy as np

from spectrobench.diagnosis import probes
from spectrobench.diagnosis.observations import EXACT, Clips
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.diagnosis.relations import counted
from spectrobench.stages import Array, Frame, Stage, Window
from spectrobench.suite.modes import MODES

LEFT_OVER = 0.02  # of the error. A stage is blamed only if measuring it explains all but this
MOST_INPUTS = 2049  # of a projection that is measured
_NAMES = {"frame": "framing", "window": "window", "power": "power", "mel": "mel bank", "log": "log", "dct": "DCT"}


@dataclass(frozen=True)
class _MeasuredWindow(Window):
    values: tuple[float, ...] = field(default=(), repr=False)

    def forward(self, x: Array) -> Array:
        return x * self.values


def first_wrong_stage(box: probes.Box, recipe: Recipe) -> str | None:
    geometry = recipe.geometry
    inputs = min(MOST_INPUTS, geometry.n_fft // 2 + 1) if "mel" in recipe else 0
    clips = Clips([probes.noise((60 + 3 * inputs // 2) * geometry.hop_length + geometry.n_fft)])
    found, right = box(clips.audio[0]), clips.through(recipe.stages)[1][0]
    if found.shape != right.shape or not np.isfinite(found).all() or _error(found, right) < EXACT / 10:
        return None
    if said := _padding(box, recipe, clips.audio[0], np.abs(found - right).max(axis=1)):
        return said
    if "join_energy" in recipe:  # the measurements below take every value to come through the bands
        return None
    for role, measure in (("normalize", _spread), ("dct", _projection), ("log", _curve), ("mel", _projection)):
        if role not in recipe:
            continue
        port, (given,) = clips.through(_before(recipe, role))
        target = _before_the_log(found, recipe) if role == "mel" else found
        stage = next(each for (name, _), each in zip(recipe.steps, recipe.chain.stages) if name == role)
        if len(given) == len(target) and (how := measure(stage, given, target, right)) is not None:
            return _sentence(recipe, role, how)
    if "power" in recipe and "mel" not in recipe and recipe["fourier"].onesided:
        spectrum = np.abs(clips.through(_before(recipe, "power"))[1][0])
        if (how := _curve(recipe["power"], spectrum, found, right)) is not None:
            return _sentence(recipe, "power", how)
    return _window(box, recipe)


def _sentence(recipe: Recipe, role: str, how: str) -> str:
    *others, last = (_NAMES[name] for name, _ in recipe.steps[: len(_before(recipe, role))] if name in _NAMES)
    return f"{', '.join(others)} and {last} are right; the {_NAMES.get(role, 'normalisation')} differs{how}"


def _before(recipe: Recipe, role: str) -> tuple[Stage, ...]:
    return recipe.stages[: [name for name, _ in recipe.steps].index(role)]


def _error(found: Array, right: Array) -> float:
    """With each band counting alike."""
    return float(np.mean(np.abs(found - right) / (np.abs(right).std(axis=0) + 1e-6 * np.abs(right).mean())))


def _explains(model: Array, found: Array, right: Array) -> bool:
    return _error(model, found) < min(10 * EXACT, max(EXACT / 10, LEFT_OVER * _error(right, found)))


def _before_the_log(y: Array, recipe: Recipe) -> Array:
    if "log" not in recipe:
        return y
    return np.exp((y - recipe["affine"].shift) / recipe["affine"].scale / recipe["log"].factor) - recipe["log"].offset


def _padding(box: probes.Box, recipe: Recipe, x: Array, errors: Array) -> str | None:
    """Both ends are wrong, in frames that read padding, and are right once the clip's ends are silent."""
    geometry, wrong = recipe.geometry, np.flatnonzero(errors > 0.01 * errors.max())
    starts = wrong * geometry.hop_length - geometry.margins(geometry.center)[0]
    first, last = int((starts < 0).sum()), int((starts + geometry.frame.length > len(x)).sum())
    if not (first and last and first + last == len(wrong)):
        return None
    x = np.pad(x, geometry.n_fft)
    if np.abs(box(x) - Clips([x]).through(recipe.stages)[1][0]).max() > LEFT_OVER * errors.max():
        return None
    return (
        f"the padding differs: only the first {counted(first, 'frame')} and the last {counted(last, 'frame')} are wrong"
    )


def _spread(stage: Stage, given: Array, found: Array, right: Array) -> str | None:
    centred = given - given.mean(axis=0)
    model = found.mean(axis=0) + centred * (centred * found).sum(axis=0) / (np.square(centred).sum(axis=0) + 1e-30)
    if found.shape != given.shape or not _explains(model, found, right):
        return None
    mean, spread = np.median([found.mean(axis=0), found.std(axis=0)], axis=1)
    return f": a band's mean is typically {mean:.3g}, and its spread {spread:.4g}"


def _curve(stage: Stage, given: Array, found: Array, right: Array) -> str | None:
    """If the error is a smooth function of the stage's input alone."""
    if found.shape != given.shape:
        return None
    order = np.argsort(given, axis=None)
    errors = (found - right).flat[order]
    if np.abs(np.diff(errors)).mean() > LEFT_OVER * np.abs(errors).mean():
        return None
    at = order[len(order) // 2]
    return f": it turns {given.flat[at]:.6g} into {found.flat[at]:.6g}, where {right.flat[at]:.6g} is right"


def _projection(stage: Stage, given: Array, found: Array, right: Array) -> str | None:
    if given.shape[1] > MOST_INPUTS or not np.isfinite(given).all():
        return None
    gram = given.T @ given
    table = np.linalg.solve(gram + 1e-13 * np.diag(gram.diagonal()) + 1e-30 * np.eye(len(gram)), given.T @ found)
    if not _explains(given @ table, found, stage.forward(given)):
        return None
    return _other_bank(table, stage.table) if stage.word() == "mel" else ""  # type: ignore[attr-defined]


def _other_bank(found: Array, right: Array) -> str:
    found = np.where(np.abs(found) > 1e-5 * np.abs(found).max(axis=0), found, 0)
    off = np.abs(found - right).max(axis=0) / (right.max(axis=0) + 1e-3 * right.max())
    wrong = np.flatnonzero(off > 0.02 * off.max())
    if len(wrong) < len(off) / 4:
        return f", in band {wrong[0]}" if len(wrong) == 1 else f", in bands {wrong[0]} to {wrong[-1]} alone"
    for mode in sorted((mode for mode in MODES.values() if mode.autocasts), key=lambda mode: mode.eps):
        if mode.eps / 8 < off.max() < mode.eps and np.abs((found - right).sum()) < 0.2 * np.abs(found - right).sum():
            return f", its weights being about as precise as {mode.name}"
    bins, filled = np.arange(len(right)), (right.sum(axis=0) > 0) & (found.sum(axis=0) > 0)
    areas = found.sum(axis=0)[filled] / right.sum(axis=0)[filled]
    shifts = (bins @ found)[filled] / (bins @ right)[filled] / areas - 1
    low, shift, high = np.nanquantile(shifts, [0.25, 0.5, 0.75])
    if low * high > 0 and abs(shift) > 1e-4:
        about = "" if abs(high - low) < abs(shift) / 2 else "typically "
        return f", its peaks lying {about}{100 * abs(shift):.2g}% {'high' if shift > 0 else 'low'}"
    return f": its peaks lie right, and its bands weigh {areas.min():.3g} to {areas.max():.3g} times as much"


def _window(box: probes.Box, recipe: Recipe) -> str | None:
    """One impulse at each place of a frame gives the window. It is blamed if the chain then fits."""
    frame: Frame = recipe["frame"]
    spacing = (frame.length // frame.hop + 1) * frame.hop + 1
    impulses = np.zeros(spacing * (frame.hop + 2))
    impulses[spacing:-spacing:spacing] = probes.LOUD
    if "power" not in recipe or len(impulses) * frame.length > 2**24 * frame.hop:
        return None
    flat = recipe.set("window", name="rectangular", length=None, normalized=False, alpha=None, beta=None)
    clips = Clips([impulses])
    frames, found, unit = (
        clips.through(_before(recipe, "window"))[1][0],
        box(impulses),
        clips.through(flat.stages)[1][0],
    )
    if found.shape != unit.shape:
        return None
    hit = np.flatnonzero(frames[: len(found)].any(axis=1))
    heard, full = (_before_the_log(each[hit], recipe).sum(axis=1) for each in (found, unit))
    window = np.zeros(frame.length)
    window[np.abs(frames[hit]).argmax(axis=1)] = (heard / full).clip(min=0) ** (1 / recipe["power"].exponent)
    noise = Clips([probes.noise(40 * frame.hop + frame.length)])
    measured = recipe.put("window", _MeasuredWindow(values=tuple(window)))
    model, right = (noise.through(each.stages)[1][0] for each in (measured, recipe))
    if not _explains(model, box(noise.audio[0]), right):
        return None
    table = next(stage.table for stage in recipe.chain.stages if isinstance(stage, Window))
    worst = int(np.abs(window - table).argmax())
    how = f"most at sample {worst} of {frame.length}, where it is {window[worst]:.4g} and {table[worst]:.4g} is right"
    return f"the window differs, {how}; all else is right"
