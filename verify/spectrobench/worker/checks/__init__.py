"""The checks, and what they share.

A check is a function that takes a `Trial` and yields one `Check` for each thing that it measured. Its row in
`suite/checks.py` gives its name and its file. `asking.py` runs the checks, and `probes.py` names their results.
"""
