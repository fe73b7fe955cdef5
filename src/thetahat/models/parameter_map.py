"""The affine map from a model's internal parameters to those that users read."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats


class ParameterMap(NamedTuple):
    """The public parameters, called `names`, are `matrix @ theta + shift`."""

    names: tuple[str, ...]
    matrix: Floats
    shift: Floats

    @classmethod
    def build_identity(cls, names: Collection[str]) -> "ParameterMap":
        return cls(tuple(names), np.eye(len(names)), np.zeros(len(names)))

    def apply(self, theta: Floats) -> Floats:
        """Along the last axis. An infinite parameter affects only the results that depend on it."""
        with np.errstate(invalid="ignore"):
            products = np.where(self.matrix, self.matrix * theta[..., None, :], 0)
            return np.asarray(products.sum(axis=-1) + self.shift)
