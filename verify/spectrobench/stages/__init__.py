"""The steps of a transform, in NumPy and float64, with derivatives worked out by hand. Imports no torch."""

from spectrobench.stages.array_file import ArrayFile
from spectrobench.stages.energy import FrameEnergy, JoinEnergy, branch_refusal, open_branch
from spectrobench.stages.filters import Deltas, Preemphasis
from spectrobench.stages.fourier import Fourier
from spectrobench.stages.framing import Frame, Pad, Stack, TorchPadMode, Valid
from spectrobench.stages.istft import Istft
from spectrobench.stages.normalize import Normalize
from spectrobench.stages.peak import BelowPeak, PeakOver
from spectrobench.stages.pointwise import Affine, Log, Power
from spectrobench.stages.port import WAVEFORM, Array, Port, Reach
from spectrobench.stages.projections import Bank, Corners, Dct, Mel
from spectrobench.stages.rounding import PHASE_SHIFTS, Rounding
from spectrobench.stages.stage import Amount, Count, Length, Positive, Problems, Size, Stage, Whole, lengths_through
from spectrobench.stages.window import Normalisation, TorchWindow, Window

# The stages that a chain in a suite can name. The tests build random chains of these.
STAGES: tuple[type[Stage], ...] = (
    Pad, Preemphasis, Frame, Window, Fourier, Power, Mel, Log, Affine, BelowPeak, Valid, Normalize, Dct, Deltas,
    Istft, FrameEnergy, JoinEnergy, Bank, Stack,
)  # fmt: skip
