"""Finding the chain that fits a result, and saying why a result is wrong. It sees code as a function of arrays."""
