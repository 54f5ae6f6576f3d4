"""The verify stage, as the driver runs it: fork servers and their workers, and scheduling the checks over them."""
