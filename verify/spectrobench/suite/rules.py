"""Combinations of valid values that make no transform, and cases too large to run."""

import itertools
from collections.abc import Iterator

from spectrobench.suite.case import Case
from spectrobench.suite.document import Location
from spectrobench.suite.schema import MEL_KEYS, BenchmarkSection

Problems = Iterator[tuple[Location, str]]

_WINDOW_OPTIONS = {"hamming": {"periodic", "alpha", "beta"}, "kaiser": {"periodic", "beta"}, "rectangular": set()}


def benchmark_problems(section: BenchmarkSection) -> Problems:
    given = section.params.model_fields_set if section.params else set()
    has_log = section.transform in ("log_mel", "spectral_loss")
    if section.transform == "spectrogram":
        for key in given.intersection(MEL_KEYS):
            yield ("params", key), "a spectrogram takes no such key. Remove it, or use mel_spectrogram."
    if section.log and not has_log:
        yield ("log",), "only log_mel and spectral_loss take a logarithm. Remove it, or use log_mel."
    if section.log and section.log.offset == 0 and not section.log.floor:
        yield ("log",), "the log of silence would be infinite. Give a positive offset or floor."
    if section.layers and section.transform != "spectral_loss":
        yield ("layers",), "only spectral_loss has a network. Remove it."
    if section.layers and section.layers[0] != section.layers[-1]:
        yield ("layers",), "the network maps audio to audio. Make the first and last widths equal."
    for name, implementation in (section.implementations or {}).items():
        if implementation.takes_log and not has_log:
            yield ("implementations", name, "takes_log"), f"{section.transform} has no log. Use log_mel."


def case_problems(case: Case) -> Problems:
    p = case.params
    if not 1 <= p.win_length <= p.n_fft:
        yield (
            ("params", "win_length"),
            (
                f"win_length {p.win_length} must lie between 1 and n_fft {p.n_fft}. Change it, or write "
                "{n_fft_ratio: 1}."
            ),
        )
    if p.hop_length < 1:
        yield ("params", "hop_length"), f"hop_length comes to 0 at n_fft {p.n_fft}. Give 1 or more."
    for option in set(p.wkwargs or ()) - _WINDOW_OPTIONS.get(p.window_fn, {"periodic"}):
        yield ("params", "wkwargs"), f"the {p.window_fn} window takes no {option}. Remove it."
    shortest = {"reflect": p.n_fft // 2 + 1, "circular": p.n_fft // 2}.get(p.pad_mode, 1) if p.center else p.n_fft
    if case.samples + 2 * p.pad < shortest:
        need = f"{p.pad_mode} padding" if p.center else "one frame"
        yield (
            ("input", "samples"),
            (
                f"{case.samples} samples are too short for {need} at n_fft {p.n_fft}. "
                f"Give at least {shortest - 2 * p.pad}."
            ),
        )
    if case.has_mel:
        yield from _mel_problems(case)
    if (needed := memory_estimate(case)) > case.memory_limit:
        yield (
            ("input",),
            (
                f"{case.id} needs about {needed / 1e9:,.1f} GB of memory; the limit is "
                f"{case.memory_limit / 1e9:,.1f} GB. Lower batch or samples, or raise hop_length."
            ),
        )


def _mel_problems(case: Case) -> Problems:
    p = case.params
    if p.power is None:
        yield ("params", "power"), "mel bands need a real spectrogram. Give a positive power."
    if not p.onesided:
        yield ("params", "onesided"), "mel bands need a one-sided spectrogram. Remove it."
    if p.f_max > p.sample_rate / 2:
        yield (
            ("params", "f_max"),
            (
                f"f_max {p.f_max:g} is above the Nyquist frequency, {p.sample_rate / 2:g} Hz. "
                "Lower it, or raise sample_rate."
            ),
        )
    if p.f_min >= p.f_max:
        yield ("params", "f_min"), f"f_min {p.f_min:g} is not below f_max {p.f_max:g}. Lower it."


def memory_estimate(case: Case) -> int:
    """Bytes that verification holds at its peak, the second-order check.

    Measured with torchaudio: about 10 framed copies in the case's dtype, and 3 float64 copies each of
    input and output.
    """
    p = case.params
    size = 8 if case.dtype == "float64" else 4
    framed = p.frames(case.samples) * p.n_fft
    outputs = p.frames(case.samples) * (p.n_mels if case.has_mel else p.n_fft)
    bank = p.n_mels * p.n_fft // 2 if case.has_mel else 0
    weights = sum(a * b for a, b in itertools.pairwise(case.layers))
    activations = case.samples // case.layers[0] * sum(case.layers) if case.layers else 0
    row = 10 * size * (framed + activations) + 24 * (case.samples + 2 * p.margin + outputs)
    return case.batch * row + 64 * (bank + weights)
