"""What was found, as values, and the records that store it."""

from spectrobench.results.check import Check, Evidence, worst
from spectrobench.results.measurements import (
    RATIOS,
    WITHOUT_EVIDENCE,
    Card,
    Comparison,
    GpuState,
    Interval,
    Measures,
    Ratio,
    Timing,
    worst_state,
)
from spectrobench.results.run import WORKING_TREE, Baseline, Report, cpu_model, machine_name, versions
from spectrobench.results.selection import Selection
from spectrobench.results.sources import Imported, Sources, fingerprint
from spectrobench.results.verdict import Verdict
