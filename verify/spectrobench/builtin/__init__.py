"""Implementations in plain torch. They are verified and timed like any user's."""

from spectrobench.builtin.front_end import FrontEnd
from spectrobench.builtin.loss import SpectralLoss
from spectrobench.builtin.spectrogram import MelSpectrogram, Spectrogram

__all__ = ["FrontEnd", "MelSpectrogram", "SpectralLoss", "Spectrogram"]
