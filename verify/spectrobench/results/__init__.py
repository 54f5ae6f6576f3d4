"""What was found, as plain values: a check's result, a verdict, a timing, a comparison and a run."""

from spectrobench.results.check import Check, Evidence, Picture, worst
from spectrobench.results.measurements import (
    RATIOS,
    WITHOUT_EVIDENCE,
    Card,
    Comparison,
    Delays,
    GpuState,
    Interval,
    Measures,
    Ratio,
    Speed,
    Timing,
    worst_state,
)
from spectrobench.results.run import WORKING_TREE, Baseline, Report, cpu_model, machine_name, versions
from spectrobench.results.selection import Selection
from spectrobench.results.sources import Imported, Sources, fingerprint
from spectrobench.results.verdict import CaseInfo, Failure, Links, RunInfo, Verdict, VerdictKind
