"""The host that spectrobench runs on: its terminal, signals, files, cores and memory."""

VERSION = "0.1.0"  # of spectrobench. It is here so that every folder may import it
