"""The reference: NumPy in float64, with derivatives worked out by hand. Imports no torch."""
