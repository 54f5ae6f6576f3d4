"""All that runs beside the implementation. Its environment may hold only torch and NumPy."""
