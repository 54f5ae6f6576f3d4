"""The order in which a search takes its steps."""

from spectrobench.diagnosis.conventions import (
    CONVENTIONS,
    Aspect,
    variants,
)
from spectrobench.diagnosis.search_steps.bank import (
    band_counts,
    band_counts_with_their_edges,
    band_edges,
    banks,
    edges_on_whole_bins,
    triangles_or_fft_size,
    usual_banks,
)
from spectrobench.diagnosis.search_steps.candidates import Step
from spectrobench.diagnosis.search_steps.energy import energy_floor, place_of_the_energy
from spectrobench.diagnosis.search_steps.floors import (
    all_numbers,
    both_epsilons,
    clamp_below_the_peak,
    deviation_epsilon,
    epsilon_of_either_power,
    epsilon_of_standardised_audio,
    floor_of_empty_bands,
    log1p,
    log_epsilon,
    offsets_behind_a_normalisation,
    power_epsilon,
    replaced_zeros,
)
from spectrobench.diagnosis.search_steps.frames import (
    centrings,
    filters,
    filters_with_what_they_hide,
    numbers_of_the_shape,
    preemphasis_after_the_padding,
    preemphasis_coefficient,
    sample_before_the_preemphasis,
    unusual_exponent_or_window,
    window_length,
    windows,
)
from spectrobench.diagnosis.search_steps.gains import (
    gains,
    gains_with_a_lifter,
    normalisation,
    numbers_of_the_gain,
    numbers_of_the_offset,
    offsets,
    standardised_audio,
    subtracted_peak,
)
from spectrobench.diagnosis.search_steps.rewriting import moved_gains, without_offsets


def _together(*names: str) -> Step:
    """Make the step that tries every combination of these conventions."""
    return lambda recipe: variants(recipe, *names)


def _from_the_table(aspect: Aspect, rare: bool = False) -> list[Step]:
    return [_together(name) for name, each in CONVENTIONS.items() if each.shows_in is aspect and each.is_rare == rare]


# For each aspect, groups of steps from the usual to the rare. A group is tried once none before it helps any more.
STEPS: dict[Aspect, list[list[Step]]] = {
    Aspect.SHAPE: [
        [centrings, *_from_the_table(Aspect.SHAPE), banks, windows, filters, band_counts],
        [place_of_the_energy, energy_floor, preemphasis_after_the_padding, sample_before_the_preemphasis, usual_banks],
        [preemphasis_coefficient, log1p, band_edges],
        [numbers_of_the_shape, normalisation, clamp_below_the_peak, edges_on_whole_bins],
        [triangles_or_fft_size, band_counts_with_their_edges],
        [filters_with_what_they_hide],
        [window_length],
        [unusual_exponent_or_window],
    ],
    Aspect.GAIN: [
        [gains, gains_with_a_lifter, normalisation, *_from_the_table(Aspect.GAIN)],
        [numbers_of_the_gain],
        [clamp_below_the_peak],
    ],
    Aspect.OFFSET: [
        [offsets, normalisation, standardised_audio, subtracted_peak, *_from_the_table(Aspect.OFFSET)],
        [numbers_of_the_offset],
        [clamp_below_the_peak, floor_of_empty_bands],
    ],
    Aspect.QUIET_CELLS: [
        [standardised_audio],  # on one loud clip, a subtracted peak and a shift can pass for it
        [replaced_zeros, epsilon_of_standardised_audio, log_epsilon, energy_floor, epsilon_of_either_power],
        [clamp_below_the_peak, deviation_epsilon],
        [power_epsilon, offsets_behind_a_normalisation, all_numbers],
        [both_epsilons],
        _from_the_table(Aspect.QUIET_CELLS),
    ],
}
for _aspect, _groups in STEPS.items():
    _groups.append(_from_the_table(_aspect, rare=True))

# These are taken only if the result does not change with the clip's level.
HIDING_THE_LEVEL = (normalisation, subtracted_peak, standardised_audio)

# Once a recipe fits, these may find a simpler way to write it. A second gain can move only after the first has.
SIMPLIFYING_STEPS: list[Step] = [offsets, without_offsets, moved_gains, moved_gains, all_numbers]
