"""Timing verified cases from the driver: one scheduler of fresh processes, and the statistics over them."""
