"""A case's callable, inputs and device: the one source for both checks and timers."""
