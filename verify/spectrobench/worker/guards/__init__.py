"""Memory with guards around each tensor, for the check `memory`."""
