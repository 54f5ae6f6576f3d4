"""asv finds here the benchmarks of the suite that its configuration names."""

from spectrobench.benchmarks import generate

globals().update(generate())
