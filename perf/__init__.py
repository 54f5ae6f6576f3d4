"""Benchmarks of spectrobench itself. Each module is a command: `python -m perf.NAME`."""
