"""Saying in a user's words what a front end does differently, where the suite's keys alone would not."""

from collections.abc import Iterator

from spectrobench.diagnosis.measured_frames import MeasuredFrames
from spectrobench.diagnosis.recipe import Recipe

_FACTORS = {2.0: "doubled", 0.5: "halved"}


def differences_in_words(found: Recipe, expected: Recipe) -> list[str]:
    return [*_centring(found, expected), *_order_of_stages(found, expected), *_scales(found, expected)]


def measured_differences(measured: MeasuredFrames, expected: Recipe) -> list[str]:
    """Say how the measured hop and frames differ from the recipe's. A window's ends are too small to be measured."""
    framing = expected.framing
    said = []
    if measured.hop != framing.hop_length:
        said.append(f"its hop is {measured.hop:,} samples, where the suite has {framing.hop_length:,}")
    slack = 4 + framing.win_length // 20
    if abs(measured.extent - framing.win_length) > slack:
        reach = f"a frame reads about {measured.extent:,} samples, where the suite has {framing.win_length:,}"
        said.append(
            reach + (" (a filter before the framing can do that too)" if measured.extent > framing.n_fft else "")
        )
    if abs((measured.first + measured.last - framing.win_length) / 2 - framing.window_start) > slack / 2:
        where = f"its first frame starts near sample {measured.first:,}, and not at {framing.window_start:,}"
        said.append(f"frames are not centred: {where}" if framing.center and measured.first >= 0 else where)
    return said


def _centring(found: Recipe, expected: Recipe) -> Iterator[str]:
    before, after = found.framing.margins
    if found.framing.center == expected.framing.center:
        return
    late = found.framing.window_start - expected.framing.window_start
    if late and 2 * late == expected.framing.win_length - expected.framing.frame.length:
        yield "the window lies at the start of each frame, and not in its middle"
    elif expected.framing.center and not (before and after):
        side = "right" if after else "left"
        where = f" (all {before + after:,} samples of padding are at the {side})" if before or after else ""
        yield f"frames are not centred{where}"
    elif found.framing.center is True and not expected.framing.center:
        yield "frames are centred"


def _order_of_stages(found: Recipe, expected: Recipe) -> Iterator[str]:
    def has_moved(role: str, to: str) -> bool:
        return role in expected and role not in found and to in found and to not in expected

    if has_moved("clip_padding", to="frame_padding"):
        yield "the features are padded, and not the audio"
    if has_moved("dropped_frames", to="late_dropped_frames"):
        which = "last" if expected["dropped_frames"].right else "first"
        step = "peak is taken" if "below_peak" in found else "normalisation"
        yield f"the {which} frame is dropped after the {step}, and not before"
    if found["dropped_frames"].left < 0 and expected["dropped_frames"].right < 0 == found["dropped_frames"].right:
        yield "the first frame is dropped, and not the last"
    if has_moved("preemphasis", to="padded_preemphasis"):
        yield "the pre-emphasis comes after the padding, and not before"


def _scales(found: Recipe, expected: Recipe) -> Iterator[str]:
    power = "power" if found["power"].exponent == 2 else "magnitude"
    for role, name in (("input_scale", "audio"), ("power_scale", power)):
        factor = found[role].scale / expected[role].scale
        if factor != 1:
            yield f"the {name} is {_FACTORS.get(factor, f'multiplied by {factor:,.6g}')}"
