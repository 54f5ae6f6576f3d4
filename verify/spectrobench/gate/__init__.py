"""The release decision: the candidate, which is the working tree, against a baseline."""
