"""Saying how a measured bank or window differs from the nearest formula."""

from dataclasses import replace

import numpy as np

from spectrobench.diagnosis.band_levels import linked_stage
from spectrobench.diagnosis.conventions import PLAIN_WINDOW
from spectrobench.diagnosis.first_wrong_stage import how_the_bank_differs, how_the_window_differs
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.diagnosis.search_steps.frames import windows
from spectrobench.diagnosis.suite_text import written_stage
from spectrobench.stages import Array, Mel


def bank_in_words(recipe: Recipe, formula: Mel) -> str:
    """Say how the measured bank differs from the formula, under whichever norm lies nearer."""
    stage = linked_stage(recipe, "bank")
    if kept := _kept_bins_in_words(stage.table):
        return kept
    formulas = [replace(formula, given=stage.given, norm=norm) for norm in (None, "slaney")]
    nearest = min(formulas, key=lambda each: np.abs(each.table - stage.table).sum() / each.table.sum())
    return f"It differs from `{written_stage(nearest)}`{how_the_bank_differs(stage.table, nearest.table)}"


def guessed_bank_in_words(recipe: Recipe) -> dict[str, str]:
    """Describe the bank of a first guess that leaves out a bin. It has to be saved like a measured one."""
    kept = _kept_bins_in_words(recipe["bank"].file.values) if "bank" in recipe else None
    return {"bank": kept} if kept else {}


def _kept_bins_in_words(table: Array) -> str | None:
    """Describe a bank that only passes on a run of bins. Return None for any other."""
    bins, bands = table.shape
    first = int(table[:, 0].argmax())
    if not np.allclose(table, np.eye(bins, bands, -first), rtol=0, atol=1e-4):
        return None
    return f"It only keeps bins {first:,} to {first + bands - 1:,}, of {bins:,}"


def gains_in_words(gains: Array) -> str:
    usual = float(np.median(gains))
    if np.allclose(gains[1:-1], usual, rtol=1e-4, atol=0):  # as in a one-sided density
        ends = f"the first by {gains[0] / usual:.3g} and the last by {gains[-1] / usual:.3g} times as much"
        return f"It only weights the bins: by {usual:.6g}, but {ends}"
    return f"It only weights the bins, by {gains.min():.3g} to {gains.max():.3g}"


def window_in_words(recipe: Recipe, with_formulas: Recipe) -> str:
    stage = linked_stage(recipe, "window")
    length = min(with_formulas.framing.win_length, stage.given.width)
    plain = recipe.with_keys("window", **PLAIN_WINDOW, length=length if length < stage.given.width else None)
    formulas = [linked_stage(each, "window") for each in windows(plain)]
    nearest = min(formulas, key=lambda each: np.abs(each.table - stage.table / stage.table.max()).sum())
    kind = f"a {'periodic' if nearest.periodic else 'symmetric'} {nearest.name} window of {length:,} samples"
    power = f" to the power {nearest.exponent:g}" if nearest.exponent != 1 else ""
    return f"It differs from {kind}{power}, {how_the_window_differs(stage.table, nearest.table)}"
