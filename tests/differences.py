"""Comparing an oracle's derivatives with central differences of its own values."""

import numpy as np
import pytest


def error(found, expected):
    return np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1)


def assert_derivatives_match_differences(oracle, x, g, v):
    """Either step will do: the long one may cross a kink, and the short one cancels where the output barely moves."""
    found = oracle.evaluate(x, g, v)
    assert found["gradient"] @ v == pytest.approx(np.vdot(g, found["tangent"]).real, rel=1e-9), "adjoint"
    ends = {step: (oracle.evaluate(x + step * v, g), oracle.evaluate(x - step * v, g)) for step in (1e-5, 1e-7)}
    for slope, of in (("tangent", "value"), ("curvature", "gradient")):
        errors = [error(found[slope], (above[of] - below[of]) / (2 * step)) for step, (above, below) in ends.items()]
        assert min(errors) < 1e-5, slope
