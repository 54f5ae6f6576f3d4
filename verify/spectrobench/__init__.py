"""Verify spectrogram and mel transforms from Python. The command line does the same, and times them."""

from spectrobench.api import VerificationError, assert_suite_passes, assert_verified, verify
from spectrobench.errors import SuiteError
from spectrobench.results import Check, Report, Verdict
from spectrobench.system import VERSION

__version__ = VERSION

__all__ = [
    "Check",
    "Report",
    "SuiteError",
    "Verdict",
    "VerificationError",
    "assert_suite_passes",
    "assert_verified",
    "verify",
]
