"""Probability papers: the axes of probability plots, on which one family's distribution function is a straight line."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats

_STANDARD_NORMAL = NormalDist()


class ProbabilityScale(NamedTuple):
    """The quantile function of a standardized distribution, and its inverse."""

    quantile: Callable[[Floats], Floats]
    cdf: Callable[[Floats], Floats]


class ProbabilityPaper(NamedTuple):
    """A probability axis, and a linear or logarithmic axis for the values."""

    title: str
    probability_scale: ProbabilityScale
    has_log_axis: bool = False


_PROBIT = ProbabilityScale(
    quantile=np.vectorize(_STANDARD_NORMAL.inv_cdf, otypes=[float]),
    cdf=np.vectorize(_STANDARD_NORMAL.cdf, otypes=[float]),
)
_LOGIT = ProbabilityScale(quantile=lambda p: np.log(p) - np.log1p(-p), cdf=lambda z: np.exp(-np.logaddexp(0, -z)))
_GUMBEL_MIN = ProbabilityScale(quantile=lambda p: np.log(-np.log1p(-p)), cdf=lambda z: -np.expm1(-np.exp(z)))
_GUMBEL_MAX = ProbabilityScale(quantile=lambda p: -np.log(-np.log(p)), cdf=lambda z: np.exp(-np.exp(-z)))
_EXPONENTIAL = ProbabilityScale(quantile=lambda p: -np.log1p(-p), cdf=lambda z: -np.expm1(-z))

PROBABILITY_PAPERS = {
    "normal": ProbabilityPaper("Normal", _PROBIT),
    "lognormal": ProbabilityPaper("Lognormal", _PROBIT, has_log_axis=True),
    "weibull": ProbabilityPaper("Weibull", _GUMBEL_MIN, has_log_axis=True),
    "gumbel": ProbabilityPaper("Gumbel", _GUMBEL_MAX),
    "frechet": ProbabilityPaper("Fréchet", _GUMBEL_MAX, has_log_axis=True),
    "logistic": ProbabilityPaper("Logistic", _LOGIT),
    "loglogistic": ProbabilityPaper("Log-logistic", _LOGIT, has_log_axis=True),
    "exponential": ProbabilityPaper("Exponential", _EXPONENTIAL),
}
