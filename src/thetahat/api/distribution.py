"""`Distribution`: a family at given parameter values."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thetahat.api.arguments import Seed
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, ModelError
from thetahat.models.model import Model

_INT64_LIMIT = 2**63


@suppress_float_warnings
class Distribution:
    """A probability distribution with known parameters. Its methods take a number or an array, and return the same."""

    @suppress_float_warnings
    def __init__(self, model: Model, params: Mapping[str, float]) -> None:
        self._model = model
        self._distribution = model.build_distribution(params)
        self._support = self._distribution.parameterization.support

    def __repr__(self) -> str:
        return f"{self.family}({', '.join(f'{name}={value:.6g}' for name, value in self.params.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution, (self._model, self._distribution.params)

    @property
    def family(self) -> str:
        """The name of the family."""
        return self._distribution.parameterization.name

    @property
    def params(self) -> dict[str, float]:
        """The value of every parameter."""
        internal_params = self._distribution.params
        trials = {name: value for name, value in internal_params.items() if name == self._model.trials_name}
        theta = np.array([internal_params[name] for name in self._model.params])
        return trials | self._model.to_public_parameters(theta)

    def logpdf(self, x: ArrayLike) -> Any:
        """The log of the probability density function."""
        if self._support.is_discrete:
            raise ModelError(f"{self.family} is for counts, so it has a pmf and no pdf.")
        return _apply_elementwise(self._distribution.log_density, x)

    def logpmf(self, x: ArrayLike) -> Any:
        """The log of the probability mass function."""
        if not self._support.is_discrete:
            raise ModelError(f"{self.family} is continuous, so it has a pdf and no pmf.")
        return _apply_elementwise(self._distribution.log_density, x)

    def pdf(self, x: ArrayLike) -> Any:
        """The probability density function."""
        return _apply_elementwise(np.exp, self.logpdf(x))

    def pmf(self, x: ArrayLike) -> Any:
        """The probability mass function, P(X = x)."""
        return _apply_elementwise(np.exp, self.logpmf(x))

    def logcdf(self, x: ArrayLike) -> Any:
        """log P(X <= x)."""
        return _apply_elementwise(lambda points: self._distribution.log_tail(points, upper=False), x)

    def logsf(self, x: ArrayLike) -> Any:
        """log P(X > x)."""
        return _apply_elementwise(lambda points: self._distribution.log_tail(points, upper=True), x)

    def cdf(self, x: ArrayLike) -> Any:
        """The cumulative distribution function, P(X <= x)."""
        return _apply_elementwise(np.exp, self.logcdf(x))

    def sf(self, x: ArrayLike) -> Any:
        """The survival function, P(X > x)."""
        return _apply_elementwise(np.exp, self.logsf(x))

    def ppf(self, q: ArrayLike) -> Any:
        """The quantile function: the smallest x with P(X <= x) >= q."""
        if np.any((np.asarray(q) < 0) | (np.asarray(q) > 1)):
            raise DataError("A probability must lie between 0 and 1.")
        return _apply_elementwise(self._distribution.quantile, q)

    def rvs(self, size: int | tuple[int, ...] | None = None, seed: Seed = None) -> Any:
        """Random variates: an array of shape `size`, or one number if that is None. Counts are integers."""
        if size is None:
            shape: tuple[int, ...] = ()
        else:
            shape = size if isinstance(size, tuple) else (size,)
        x = self._distribution.draw(math.prod(shape), np.random.default_rng(seed)).reshape(shape)
        if self._support.is_discrete and np.all(np.abs(x) < _INT64_LIMIT):
            x = x.astype(np.int64)
        return x if shape else x.item()

    def mean(self) -> float:
        """The expected value. For a circular distribution, the mean direction."""
        return self._distribution.mean()

    def var(self) -> float:
        """The variance."""
        return self._distribution.var()

    def to_scipy(self) -> Any:
        """The equivalent frozen `scipy.stats` distribution."""
        if self._support.is_circular:  # SciPy's circular CDF starts opposite the mode, whereas this one starts at -π.
            from thetahat.family.catalogue import scipy_adapters  # Loads SciPy.

            return scipy_adapters.wrap_distribution(self._distribution, discrete=False)
        return self._distribution.scipy_distribution


def _apply_elementwise(function: Callable[[Floats], Floats], x: ArrayLike) -> Any:
    """Apply a function of a one-dimensional array to `x` of any shape. A scalar gives a float."""
    points = np.asarray(x, np.float64)
    values = function(points.ravel())
    return values.reshape(points.shape) if points.ndim else float(values[0])
