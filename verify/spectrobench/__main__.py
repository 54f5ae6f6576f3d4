"""Runs the command line, as `python -m spectrobench`."""

from spectrobench.cli import main

raise SystemExit(main())
