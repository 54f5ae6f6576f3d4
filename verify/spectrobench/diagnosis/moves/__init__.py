"""The ways in which real front ends differ. Each function in this folder offers the alternatives for one convention."""

from spectrobench.diagnosis.moves import energy, gains, guards, rewritings, shape
from spectrobench.diagnosis.moves.offers import Convention
from spectrobench.diagnosis.observations import View
from spectrobench.diagnosis.recipe import ROLES

# For each view, in tiers from the usual to the rare. A tier is tried once none before it helps any more.
CONVENTIONS: dict[View, list[list[Convention]]] = {
    View.SHAPE: [
        [shape.usual_edges, shape.centring, shape.bank, shape.window, shape.exponent, shape.filters, shape.padding],
        [energy.placement, energy.floor],
        [shape.band_edges],
        [shape.shape_numbers, gains.normalisation, guards.peak],
        [shape.bank_and_edges, shape.band_count],
        [shape.filters_and_others],
        [shape.window_length],
        [shape.unusual_shapes],
    ],
    View.GAIN: [[gains.gain, gains.lifter, gains.normalisation], [gains.gain_numbers], [guards.peak]],
    View.WHOLE: [[gains.offset, gains.normalisation], [gains.offset_numbers], [guards.peak, guards.loud_guards]],
    View.LEVELS: [
        [guards.log_guard, energy.floor],
        [guards.peak, guards.spread_guard],
        [guards.power_guard, guards.hidden_gains, rewritings.all_numbers],
        [guards.both_guards],
    ],
}
# Once it fits, these may find a simpler way to say the same.
REWRITINGS: list[Convention] = [
    gains.offset,
    rewritings.without_gains,
    rewritings.same_function,
    rewritings.same_function,
    rewritings.all_numbers,
]
NEUTRAL = {role: ROLES[role] for role in ("scale", "compression", "affine")}
