"""Does torch's own gradgradcheck agree?"""

import torch

from spectrobench.worker.checks.torchs_checks import ask_torch
from spectrobench.worker.checks.trial import Answers, Trial


def gradgradcheck(trial: Trial) -> Answers:
    return ask_torch(trial, torch.autograd.gradgradcheck)
