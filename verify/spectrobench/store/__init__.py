"""This folder keeps the record of each run and gate: it reads, joins and migrates them."""
