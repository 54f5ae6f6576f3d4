"""Finding the stage that differs where no convention fits, by measuring what each stage makes of the right input.

Each `_measure_` function fits a general form of one stage, such as any matrix in place of the mel bank. If that
explains the error, it returns the end of a sentence that says how the stage differs. Otherwise it returns None.
"""

import numpy as np

from spectrobench.diagnosis.band_levels import linked_stage, stages_before
from spectrobench.diagnosis.conventions import PLAIN_WINDOW
from spectrobench.diagnosis.observations import EXACT, LOUD, Box, Clips, noise
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.diagnosis.relations import counted
from spectrobench.stages import Array, ArrayFile, Frame, Mel, Stage, Window
from spectrobench.suite.modes import MODES

UNEXPLAINED_FRACTION = 0.02  # a stage is blamed only if measuring it explains all but this much of the error
MOST_INPUTS = 2049  # of a matrix that is measured
HALF_PRECISIONS = sorted((mode for mode in MODES.values() if mode.autocasts), key=lambda mode: mode.eps)
_NAMES = {"frame": "framing", "window": "window", "power": "power", "mel": "mel bank", "log": "log", "dct": "DCT"}


def first_wrong_stage(box: Box, recipe: Recipe) -> str | None:
    """Say which stage of the box differs from the recipe's, and how."""
    framing = recipe.framing
    bins = min(MOST_INPUTS, framing.n_fft // 2 + 1) if "mel" in recipe else 0
    x = noise((60 + 3 * bins // 2) * framing.hop_length + framing.n_fft)  # enough frames to solve for a bank
    clips = Clips([x])
    found = box(clips.audio[0])
    (right,) = clips.through(recipe.stages)
    if found.shape != right.shape or not np.isfinite(found).all() or _error(found, right) < EXACT / 10:
        return None
    if said := _wrong_padding(box, recipe, clips.audio[0], np.abs(found - right).max(axis=1)):
        return said
    if "join_energy" in recipe:  # the measurements below take every value to come through the bands
        return None

    from_the_last = {"normalize": _measure_gains, "dct": _measure_matrix, "log": _measure_curve, "mel": _measure_matrix}
    for role, measure in from_the_last.items():
        if role not in recipe:
            continue
        (given,) = clips.through(stages_before(recipe, role))
        output = _before_the_log(found, recipe) if role == "mel" else found
        how = measure(linked_stage(recipe, role), given, output, right) if len(given) == len(output) else None
        if how is not None:
            return _sentence(recipe, role, how)
    if "power" in recipe and "mel" not in recipe and recipe["fourier"].onesided:
        (spectrum,) = clips.through(stages_before(recipe, "power"))
        if how := _measure_curve(recipe["power"], np.abs(spectrum), found, right):
            return _sentence(recipe, "power", how)
    return _wrong_window(box, recipe)


def _sentence(recipe: Recipe, role: str, how: str) -> str:
    *others, last = (_NAMES[earlier] for earlier in recipe.roles[: recipe.roles.index(role)] if earlier in _NAMES)
    return f"{', '.join(others)} and {last} are right; the {_NAMES.get(role, 'normalisation')} differs{how}"


def _error(found: Array, right: Array) -> float:
    """Return the mean error, with each band counting alike."""
    return float(np.mean(np.abs(found - right) / (np.abs(right).std(axis=0) + 1e-6 * np.abs(right).mean())))


def _explains(model: Array, found: Array, right: Array) -> bool:
    return _error(model, found) < min(10 * EXACT, max(EXACT / 10, UNEXPLAINED_FRACTION * _error(right, found)))


def _before_the_log(y: Array, recipe: Recipe) -> Array:
    if "log" not in recipe:
        return y
    return np.exp((y - recipe["affine"].shift) / recipe["affine"].scale / recipe["log"].factor) - recipe["log"].offset


def _wrong_padding(box: Box, recipe: Recipe, x: Array, frame_errors: Array) -> str | None:
    """Blame the padding if just the frames that read it are wrong, and are right once the clip's ends are silent."""
    framing = recipe.framing
    wrong = np.flatnonzero(frame_errors > 0.01 * frame_errors.max())
    starts = wrong * framing.hop_length - framing.margins[0]
    first = int((starts < 0).sum())
    last = int((starts + framing.frame.length > len(x)).sum())
    if first + last != len(wrong):
        return None
    silent_ends = np.pad(x, framing.n_fft)
    (right,) = Clips([silent_ends]).through(recipe.stages)
    if np.abs(box(silent_ends) - right).max() > UNEXPLAINED_FRACTION * frame_errors.max():
        return None
    ends = [f"the {end} {counted(count, 'frame')}" for end, count in (("first", first), ("last", last)) if count]
    return f"the padding differs: only {' and '.join(ends)} {'is' if len(wrong) == 1 else 'are'} wrong"


def _measure_gains(stage: Stage, given: Array, found: Array, right: Array) -> str | None:
    """Fit a gain and an offset to each band."""
    centred = given - given.mean(axis=0)
    model = found.mean(axis=0) + centred * (centred * found).sum(axis=0) / (np.square(centred).sum(axis=0) + 1e-30)
    if found.shape != given.shape or not _explains(model, found, right):
        return None
    mean, deviation = np.median([found.mean(axis=0), found.std(axis=0)], axis=1)
    return f": a band's mean is typically {mean:.3g}, and its spread {deviation:.4g}"


def _measure_curve(stage: Stage, given: Array, found: Array, right: Array) -> str | None:
    """See whether the error is a smooth function of the stage's input alone."""
    if found.shape != given.shape:
        return None
    order = np.argsort(given, axis=None)
    errors = (found - right).flat[order]
    if np.abs(np.diff(errors)).mean() > UNEXPLAINED_FRACTION * np.abs(errors - errors.mean()).mean():
        return None
    middle = order[len(order) // 2]
    return f": it turns {given.flat[middle]:.6g} into {found.flat[middle]:.6g}, where {right.flat[middle]:.6g} is right"


def _measure_matrix(stage: Stage, given: Array, found: Array, right: Array) -> str | None:
    """Fit any matrix by least squares."""
    if given.shape[1] > MOST_INPUTS or not np.isfinite(given).all():
        return None
    gram = given.T @ given
    matrix = np.linalg.solve(gram + 1e-13 * np.diag(gram.diagonal()) + 1e-30 * np.eye(len(gram)), given.T @ found)
    if not _explains(given @ matrix, found, stage.forward(given)):
        return None
    factors = (given @ matrix).sum(axis=1) / stage.forward(given).sum(axis=1)
    if _error(given @ matrix, np.median(factors) * stage.forward(given)) < EXACT:  # any earlier stage could give that
        return None
    return how_the_bank_differs(matrix, stage.table) if isinstance(stage, Mel) else ""


def how_the_bank_differs(found: Array, right: Array) -> str:
    """Both banks are matrices of (bins, bands)."""
    found = np.where(np.abs(found) > 1e-5 * np.abs(found).max(axis=0), found, 0)
    band_errors = np.abs(found - right).max(axis=0) / (right.max(axis=0) + 1e-3 * right.max())
    wrong = np.flatnonzero(band_errors > 0.02 * band_errors.max())
    if len(wrong) < len(band_errors) / 4:
        return f", in band {wrong[0]}" if len(wrong) == 1 else f", in bands {wrong[0]} to {wrong[-1]} alone"

    is_unbiased = np.abs((found - right).sum()) < 0.2 * np.abs(found - right).sum()
    for mode in HALF_PRECISIONS:
        if is_unbiased and mode.eps / 8 < band_errors.max() < mode.eps:
            return f", its weights being about as precise as {mode.name}"

    bins = np.arange(len(right))
    filled = (right.sum(axis=0) > 0) & (found.sum(axis=0) > 0)
    area_ratios = found.sum(axis=0)[filled] / right.sum(axis=0)[filled]
    centroid_shifts = (bins @ found)[filled] / (bins @ right)[filled] / area_ratios - 1
    low, shift, high = np.nanquantile(centroid_shifts, [0.25, 0.5, 0.75])
    if low * high > 0 and abs(shift) > 1e-4:
        typically = "" if abs(high - low) < abs(shift) / 2 else "typically "
        return f", its peaks lying {typically}{float(f'{100 * abs(shift):.2g}'):g}% {'high' if shift > 0 else 'low'}"
    if low < -1e-3 and high > 1e-3:
        return f", with some of its peaks at least {-low:.1%} low, and others at least {high:.1%} high"
    return (
        f": its peaks lie right, and its bands weigh {area_ratios.min():.3g} to {area_ratios.max():.3g} times as much"
    )


def _wrong_window(box: Box, recipe: Recipe) -> str | None:
    """Blame the window if the chain fits with the one that impulses show."""
    window = _window_from_impulses(box, recipe)
    if window is None:
        return None
    frame: Frame = recipe["frame"]
    clips = Clips([noise(40 * frame.hop + frame.length)])
    (model,) = clips.through(recipe.with_stage("window", Window(file=ArrayFile.of("", window))).stages)
    (right,) = clips.through(recipe.stages)
    if not _explains(model, box(clips.audio[0]), right):
        return None
    return (
        f"the window differs, {how_the_window_differs(window, linked_stage(recipe, 'window').table)}; all else is right"
    )


def how_the_window_differs(found: Array, right: Array) -> str:
    worst = int(np.abs(found - right).argmax())
    return f"most at sample {worst} of {len(right)}, where it is {found[worst]:.4g} and not {right[worst]:.4g}"


def _window_from_impulses(box: Box, recipe: Recipe) -> Array | None:
    """Put an impulse at each place of a frame, and compare the result with that of a rectangular window."""
    frame: Frame = recipe["frame"]
    spacing = (frame.length // frame.hop + 1) * frame.hop + 1  # no frame holds two, and each lies one sample further in
    impulses = np.zeros(spacing * (frame.hop + 2))
    impulses[spacing:-spacing:spacing] = LOUD
    is_too_large = len(impulses) * frame.length > 2**24 * frame.hop
    if "power" not in recipe or is_too_large:
        return None
    rectangular = recipe.with_keys("window", name="rectangular", length=None, normalized=False, **PLAIN_WINDOW)
    clips = Clips([impulses])
    (frames,) = clips.through(stages_before(recipe, "window"))
    (unwindowed,) = clips.through(rectangular.stages)
    found = box(impulses)
    if found.shape != unwindowed.shape:
        return None
    hit = np.flatnonzero(frames[: len(found)].any(axis=1))
    ratios = _before_the_log(found[hit], recipe).sum(axis=1) / _before_the_log(unwindowed[hit], recipe).sum(axis=1)
    window = np.zeros(frame.length)
    window[np.abs(frames[hit]).argmax(axis=1)] = ratios.clip(min=0) ** (1 / recipe["power"].exponent)
    return window
