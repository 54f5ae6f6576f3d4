"""The shipped suites, and the adapters that `libraries.yaml` names."""
