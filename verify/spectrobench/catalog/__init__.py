"""Modes, checks and passes as records, for the driver and the workers alike."""

from spectrobench.catalog.modes import MODES, PLAIN, Mode, unless_plain
from spectrobench.catalog.passes import ON_DEVICE, PASSES, YARDSTICK
from spectrobench.catalog.questions import ABOUT_THE_TIMED_CALL, ALL, FEATURES, QUESTIONS, Question, Tier, in_tier
