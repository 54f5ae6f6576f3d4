"""This folder adapts asv to spectrobench. Nothing outside it touches asv's commands or files."""
