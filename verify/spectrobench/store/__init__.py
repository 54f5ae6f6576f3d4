"""The stored record of each run and gate: reading, joining, withdrawing and migrating it."""
