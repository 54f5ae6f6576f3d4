"""What is timed for each case."""

PASSES = ("forward", "backward", "forward_backward")
YARDSTICK = 1  # its version. Ratios to two yardsticks are never compared
ON_DEVICE = "_on_device"  # after a pass's name: its device time, in place of its wall time
