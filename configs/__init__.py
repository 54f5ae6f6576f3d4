"""The shipped suites, and the adapters and references that they name."""
