"""YAML to frozen cases. Imports no torch."""
