"""Timing a call inside a worker: one timed call and one clock."""
