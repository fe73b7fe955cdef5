"""`scipy.stats`, with distributions for the families that it lacks. Imported on first use, as SciPy is slow to load."""

from typing import Any

import numpy as np
from scipy import special, stats


def __getattr__(name: str) -> Any:
    return getattr(stats, name)


class _ZeroInflated(stats.rv_discrete):  # type: ignore[misc]
    """The mixture of `base` and a point mass at 0 with weight `zero`."""

    base: Any

    def _argcheck(self, zero: Any) -> Any:
        return (zero >= 0) & (zero <= 1)

    def _logpmf(self, k: Any, zero: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log(zero * (k == 0)), np.log1p(-zero) + self.base.logpmf(k))

    def _pmf(self, k: Any, zero: Any) -> Any:
        return np.exp(self._logpmf(k, zero))

    def _cdf(self, k: Any, zero: Any) -> Any:
        return zero + (1 - zero) * self.base.cdf(k)

    def _sf(self, k: Any, zero: Any) -> Any:
        return (1 - zero) * self.base.sf(k)

    def _ppf(self, q: Any, zero: Any) -> Any:
        return np.maximum(self.base.ppf(np.maximum(q - zero, 0) / (1 - zero)), 0)

    def _rvs(self, zero: Any, size: Any = None, random_state: Any = None) -> Any:
        return self.base.rvs(size=size, random_state=random_state) * (random_state.random(size) >= zero)

    def _stats(self, zero: Any) -> Any:
        mean, variance, skew = self.base.stats("mvs")
        third_moment = skew * variance**1.5 + zero * mean * (3 * variance + (2 * zero - 1) * mean**2)
        inflated_variance = (1 - zero) * (variance + zero * mean**2)
        return (1 - zero) * mean, inflated_variance, (1 - zero) * third_moment / inflated_variance**1.5, None


def build_zero_inflated(base: Any, zero: float) -> Any:
    # Freezing makes a new instance, so the base has to live on the class.
    return type("zero_inflated", (_ZeroInflated,), {"base": base})(name="zero_inflated")(zero)


class _Mirrored(stats.rv_continuous):  # type: ignore[misc]
    base: Any

    def _logpdf(self, x: Any) -> Any:
        return self.base.logpdf(-x)

    def _pdf(self, x: Any) -> Any:
        return self.base.pdf(-x)

    def _cdf(self, x: Any) -> Any:
        return self.base.sf(-x)

    def _sf(self, x: Any) -> Any:
        return self.base.cdf(-x)

    def _ppf(self, q: Any) -> Any:
        return -self.base.isf(q)

    def _stats(self) -> Any:
        return -self.base.mean(), self.base.var(), None, None


def build_mirrored(base: Any) -> Any:
    """The distribution of -X."""
    lower, upper = base.support()
    return type("mirrored", (_Mirrored,), {"base": base})(a=-upper, b=-lower, name="mirrored")()


class _Frechet(type(stats.invweibull)):  # type: ignore[misc]
    def _munp(self, order: Any, c: Any) -> Any:
        """SciPy continues the gamma function to the moments that are infinite."""
        return np.where(order < c, special.gamma(1 - order / c), np.inf)


invweibull = _Frechet(a=0.0, name="invweibull")


class _Kumaraswamy(stats.rv_continuous):  # type: ignore[misc]
    def _pdf(self, x: Any, a: Any, b: Any) -> Any:
        return a * b * x ** (a - 1) * np.exp(special.xlog1py(b - 1, -(x**a)))

    def _cdf(self, x: Any, a: Any, b: Any) -> Any:
        return -np.expm1(special.xlog1py(b, -(x**a)))

    def _sf(self, x: Any, a: Any, b: Any) -> Any:
        return np.exp(special.xlog1py(b, -(x**a)))

    def _ppf(self, q: Any, a: Any, b: Any) -> Any:
        return (-np.expm1(np.log1p(-q) / b)) ** (1 / a)

    def _munp(self, order: Any, a: Any, b: Any) -> Any:
        return np.exp(np.log(b) + special.betaln(1 + order / a, b))


kumaraswamy = _Kumaraswamy(a=0.0, b=1.0, name="kumaraswamy")


def wrap_distribution(distribution: Any, discrete: bool) -> Any:
    """A frozen SciPy distribution that delegates every method to a thetahat distribution."""

    def build_method(function: Any) -> Any:
        """Turn a function of a flat array into a method that accepts any shape."""
        return lambda _, x: function(np.asarray(x, np.float64).ravel()).reshape(np.shape(x))[()]

    methods = {
        "_pmf" if discrete else "_pdf": build_method(lambda x: np.exp(distribution.log_density(x))),
        "_logpmf" if discrete else "_logpdf": build_method(distribution.log_density),
        "_cdf": build_method(lambda x: np.exp(distribution.log_tail(x, False))),
        "_sf": build_method(lambda x: np.exp(distribution.log_tail(x, True))),
        "_ppf": build_method(distribution.quantile),
        "_rvs": lambda _, size, random_state: distribution.draw(int(np.prod(size)), random_state).reshape(size),
        "_stats": lambda _: (distribution.mean(), distribution.var(), None, None),
    }
    if distribution.parameterization.support.is_circular:
        # The density is periodic, and SciPy would set it to 0 outside [-π, π].
        methods |= {"pdf": methods["_pdf"], "logpdf": methods["_logpdf"]}
    base = stats.rv_discrete if discrete else stats.rv_continuous
    lower, upper = distribution.support_bounds
    return type("typed", (base,), methods)(a=lower, b=upper, name=distribution.parameterization.name)()
