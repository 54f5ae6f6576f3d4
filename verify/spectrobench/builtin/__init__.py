"""Implementations in plain torch. They are verified and timed like any user's."""

from spectrobench.builtin.chains import FrontEnd, SpectralLoss
from spectrobench.builtin.spectrogram import MelSpectrogram, Spectrogram
from spectrobench.builtin.stream import FrontEndStream

__all__ = ["FrontEnd", "FrontEndStream", "MelSpectrogram", "SpectralLoss", "Spectrogram"]
