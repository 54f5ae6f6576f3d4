"""Paired comparison with a baseline, and the release decision."""
