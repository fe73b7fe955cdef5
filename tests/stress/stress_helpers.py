"""Data and helpers shared by the stress tests."""

import sys

import numpy as np
import pytest

import thetahat as th

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals and Linux's resource limits")


X = np.random.default_rng(0).weibull(2, 40)

TABLE = {"x": X, "z": np.linspace(-1, 1, 40)}


def fit_user_family(name):
    """Fit a user-defined family. With a new `name`, its kernels are read from the disk cache again."""
    family = th.Family("3 rate exp(-3 rate x)", "x > 0", ["rate > 0"], name=name)
    assert th.fit(family, X).params == pytest.approx({"rate": 1 / (3 * X.mean())})
