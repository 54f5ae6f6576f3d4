"""Comparing an oracle's derivatives with central differences of its own values."""

import numpy as np
import pytest


def error(found, expected):
    return np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1)


def assert_derivatives_match_differences(oracle, x, g, v, about=None):
    """Any one step will do: a long one may cross a kink, and a short one cancels where the output barely moves."""
    found = oracle.evaluate(x, g, v)
    assert found["gradient"] @ v == pytest.approx(np.vdot(g, found["tangent"]).real, rel=1e-9), f"adjoint of {about}"
    errors = {"tangent": [], "curvature": []}
    for step in (1e-5, 1e-7, 1e-9):
        above, below = oracle.evaluate(x + step * v, g), oracle.evaluate(x - step * v, g)
        for slope, of in (("tangent", "value"), ("curvature", "gradient")):
            errors[slope].append(error(found[slope], (above[of] - below[of]) / (2 * step)))
        if all(min(by_step) < 1e-5 for by_step in errors.values()):
            return
    wrong = {slope: by_step for slope, by_step in errors.items() if not min(by_step) < 1e-5}
    raise AssertionError(f"no step agrees, and the errors by step are {wrong}, in {about or oracle}")
