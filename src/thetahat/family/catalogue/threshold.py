"""Families that start at an unknown threshold. Their likelihood is unbounded at the smallest value."""

from typing import Any

import numpy as np

from thetahat.core.domains import POSITIVE, REAL
from thetahat.family.catalogue import limiting_families, real_line
from thetahat.family.catalogue.formula_builders import (
    Z,
    build_gamma_formulas,
    build_gumbel_min_formulas,
    build_normal_formulas,
)
from thetahat.family.declaration import Family, FitHints, Irregularity, Limit, SummaryStatistics

_THRESHOLD_IRREGULARITY = Irregularity(
    lambda params: params["shape"] <= 2,
    ("loc",),
    "with shape <= 2 the threshold's estimate does not follow the usual normal theory",
)


def _estimate_mean_excess(sample: SummaryStatistics) -> Any:
    """The mean minus the initial value of the threshold."""
    return sample.mean - sample.min + sample.robust_scale


WEIBULL3 = Family(
    name="weibull3",
    description="the three-parameter Weibull distribution",
    params={"shape": POSITIVE, "scale": POSITIVE, "loc": REAL},
    lower_end="loc",
    **build_gumbel_min_formulas(f"shape*log({Z})", f"log(shape/scale) - log({Z})"),
    hints=FitHints(
        initial_values=lambda sample: (
            _estimate_mean_excess(sample) / sample.sd,
            _estimate_mean_excess(sample),
            sample.min - sample.robust_scale,
        ),
        limits=(
            Limit(
                limiting_families.GUMBEL_FOR_MINIMA,
                lambda t, loc, scale: {"shape": 2 * t, "scale": 2 * t * scale, "loc": loc - 2 * t * scale},
            ),
        ),
        irregularity=_THRESHOLD_IRREGULARITY,
        unbounded_below={"shape": 1.0},
    ),
    scipy_factory=lambda stats, shape, scale, loc: stats.weibull_min(shape, loc, scale),
)

GAMMA3 = Family(
    name="gamma3",
    description="the three-parameter gamma, or Pearson type III, distribution",
    params={"shape": POSITIVE, "rate": POSITIVE, "loc": REAL},
    lower_end="loc",
    **build_gamma_formulas("shape", "(x - loc)*rate/shape", "log(rate/shape) - log((x - loc)*rate/shape)"),
    ridge=("shape", "rate"),
    hints=FitHints(
        initial_values=lambda sample: (
            (_estimate_mean_excess(sample) / sample.sd) ** 2,
            _estimate_mean_excess(sample) / sample.sd**2,
            sample.min - sample.robust_scale,
        ),
        limits=(
            Limit(real_line.NORMAL, lambda t, mu, sigma: {"shape": t**2, "rate": t / sigma, "loc": mu - t * sigma}),
        ),
        irregularity=_THRESHOLD_IRREGULARITY,
        unbounded_below={"shape": 1.0},
    ),
    scipy_factory=lambda stats, shape, rate, loc: stats.gamma(shape, loc, 1 / rate),
)

LOGNORMAL3 = Family(
    name="lognormal3",
    description="the three-parameter lognormal distribution",
    params={"mu": REAL, "sigma": POSITIVE, "loc": REAL},
    lower_end="loc",
    **build_normal_formulas("(log(x - loc) - mu)/sigma", "-log(sigma) - log(x - loc)"),
    hints=FitHints(
        initial_values=lambda sample: (
            np.log(_estimate_mean_excess(sample)),
            sample.sd / _estimate_mean_excess(sample),
            sample.min - sample.robust_scale,
        ),
        limits=(
            Limit(
                real_line.NORMAL, lambda t, mu, sigma: {"mu": np.log(t * sigma), "sigma": 1 / t, "loc": mu - t * sigma}
            ),
        ),
    ),
    scipy_factory=lambda stats, mu, sigma, loc: stats.lognorm(sigma, loc, np.exp(mu)),
)
