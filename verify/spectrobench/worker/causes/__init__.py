"""Calling an implementation to find out why it failed (`diagnose`, `replay`) or what it computes (`black_box`)."""
