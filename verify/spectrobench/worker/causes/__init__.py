"""Asking why: of a case that failed or is slow, and of a front end that nobody has described."""
