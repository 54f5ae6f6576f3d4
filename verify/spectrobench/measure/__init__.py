"""Timing two processes in turns, and the intervals that follow."""
