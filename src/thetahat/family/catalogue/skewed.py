"""Skewed families on the whole real line."""

import numpy as np

from thetahat.core.domains import POSITIVE, REAL
from thetahat.family.catalogue import limiting_families, real_line, threshold
from thetahat.family.catalogue.formula_builders import LOG_SQRT_2PI, Z, build_normal_formulas, swap_tails
from thetahat.family.declaration import Family, FitHints, Limit, SummaryStatistics


def _estimate_skew_normal_params(sample: SummaryStatistics) -> tuple[float, float, float]:
    skew_sign = 2.0 * (sample.mean > sample.median) - 1
    return sample.mean - skew_sign * sample.sd, 1.4 * sample.sd, 2 * skew_sign


SKEW_NORMAL = Family(
    name="skew_normal",
    description="Azzalini's skew-normal distribution",
    params={"loc": REAL, "scale": POSITIVE, "shape": REAL},
    log_pdf=f"log(2/scale) - {Z}**2/2 - {LOG_SQRT_2PI} + log_ndtr(shape*{Z})",
    quadrature_location_scale=("loc", "scale/sqrt(1 + shape**2)"),
    hints=FitHints(
        initial_values=_estimate_skew_normal_params,
        profile_grids={"shape": (-25, -8, -3, -1.5, -0.6, 0.6, 1.5, 3, 8, 25)},
        limits=(
            Limit(
                limiting_families.HALF_NORMAL_ABOVE,
                lambda t, loc, scale: {"shape": 10 * t},
                retained_names={"loc": "loc", "scale": "scale"},
            ),
            Limit(
                limiting_families.HALF_NORMAL_BELOW,
                lambda t, loc, scale: {"shape": -10 * t},
                retained_names={"loc": "loc", "scale": "scale"},
            ),
        ),
    ),
    scipy_factory=lambda stats, loc, scale, shape: stats.skewnorm(shape, loc, scale),
)

_LOGNORMAL_BELOW = Family(
    name="lognormal_below",
    description="a mirrored lognormal that ends at loc",
    params={"mu": REAL, "sigma": POSITIVE, "loc": REAL},
    upper_end="loc",
    **swap_tails(build_normal_formulas("(log(loc - x) - mu)/sigma", "-log(sigma) - log(loc - x)")),
    hints=FitHints(
        initial_values=lambda sample: (
            np.log(sample.max + sample.sd - sample.mean),
            sample.sd / (sample.max + sample.sd - sample.mean),
            sample.max + sample.sd,
        ),
        limits=(
            Limit(
                real_line.NORMAL, lambda t, mu, sigma: {"mu": np.log(t * sigma), "sigma": 1 / t, "loc": mu + t * sigma}
            ),
        ),
    ),
    scipy_factory=lambda stats, mu, sigma, loc: stats.build_mirrored(stats.lognorm(sigma, -loc, np.exp(mu))),
)


def _build_lognormal_limit(model: Family, sign: int) -> Limit[Family]:
    """The limit of Johnson's SU as `a` tends to infinity with this `sign`."""
    return Limit(
        model,
        lambda t, mu, sigma, loc: {
            "a": sign * (np.log(2 * t) + sigma * 3) / sigma,
            "b": 1 / sigma,
            "scale": np.exp(mu - sigma * 3) / t,
        },
        retained_names={"loc": "loc"},
    )


JOHNSON_SU = Family(
    name="johnson_su",
    description="Johnson's SU distribution",
    params={"a": REAL, "b": POSITIVE, "loc": REAL, "scale": POSITIVE},
    **build_normal_formulas(f"a + b*asinh({Z})", f"log(b/scale) - log1p({Z}**2)/2"),
    hints=FitHints(
        initial_values=lambda sample: (0.0, 1.3, sample.median, 1.8 * sample.robust_scale),
        profile_grids={"b": (0.2, 0.4, 0.8, 1.6, 3, 6), "loc": None},
        limits=(
            Limit(
                real_line.NORMAL,
                lambda t, mu, sigma: {"a": 0, "b": t**0.5, "scale": sigma * t**0.5},
                retained_names={"loc": "mu"},
            ),
            _build_lognormal_limit(threshold.LOGNORMAL3, -1),
            _build_lognormal_limit(_LOGNORMAL_BELOW, 1),
        ),
    ),
    scipy_factory=lambda stats, a, b, loc, scale: stats.johnsonsu(a, b, loc, scale),
)
