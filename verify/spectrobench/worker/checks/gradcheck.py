"""Does torch's own gradcheck agree?"""

import torch

from spectrobench.worker.checks.torchs_checks import ask_torch
from spectrobench.worker.checks.trial import Answers, Trial


def gradcheck(trial: Trial) -> Answers:
    return ask_torch(trial, torch.autograd.gradcheck)
