"""Families outside the catalogue that are limits of families in it, on a boundary of the parameter space."""

import math

from thetahat.core.domains import CIRCLE, COUNTS, POSITIVE, POSITIVE_REALS, REAL
from thetahat.family.catalogue.formula_builders import (
    EULER_GAMMA,
    LOG_SQRT_2PI,
    Z,
    build_gamma_formulas,
    build_gumbel_min_formulas,
    swap_tails,
)
from thetahat.family.declaration import Family, FitHints, Modality


def _build_point_mass(name: str, value: str, trials_name: str | None = None) -> Family:
    is_below = f"sign(ramp({value} - x))"
    return Family(
        name=name,
        description=f"a point mass at {value}",
        params={},
        trials_name=trials_name,
        support=COUNTS,
        log_pdf=f"log1p(-sign(abs(x - {value})))",
        log_sf=f"log1p({is_below} - 1)",
        log_cdf=f"log1p(-{is_below})",
        hints=FitHints(
            initial_values=lambda sample: (),
            modality=Modality.UNIMODAL,
        ),
        scipy_factory=lambda stats, *trials: stats.binom(trials[0] if trials else int(value), 1),
    )


ALWAYS_ZERO = _build_point_mass("always_zero", "0")
ALWAYS_ONE = _build_point_mass("always_one", "1")
ALWAYS_TRIALS = _build_point_mass("always_trials", "trials", trials_name="trials")

_HALF_NORMAL_LOG_PDF = f"log(2/scale) - {Z}**2/2 - {LOG_SQRT_2PI}"
_HALF_NORMAL_LOG_CDF = f"log_gamma_lower(1/2, log({Z}**2))"

HALF_NORMAL_ABOVE = Family(
    name="half_normal_above",
    description="a half-normal that starts at loc",
    params={"loc": REAL, "scale": POSITIVE},
    lower_end="loc",
    log_pdf=_HALF_NORMAL_LOG_PDF,
    log_sf=f"log(2) + log_ndtr(-{Z})",
    log_cdf=_HALF_NORMAL_LOG_CDF,
    hints=FitHints(
        initial_values=lambda sample: (sample.min, sample.sd),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, loc, scale: stats.halfnorm(loc, scale),
)

HALF_NORMAL_BELOW = Family(
    name="half_normal_below",
    description="a half-normal that ends at loc",
    params={"loc": REAL, "scale": POSITIVE},
    upper_end="loc",
    log_pdf=_HALF_NORMAL_LOG_PDF,
    log_sf=_HALF_NORMAL_LOG_CDF,
    log_cdf=f"log(2) + log_ndtr({Z})",
    hints=FitHints(
        initial_values=lambda sample: (sample.max, sample.sd),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, loc, scale: stats.build_mirrored(stats.halfnorm(-loc, scale)),
)

GUMBEL_FOR_MINIMA = Family(
    name="gumbel_for_minima",
    description="the Gumbel distribution for minima",
    params={"loc": REAL, "scale": POSITIVE},
    **build_gumbel_min_formulas(Z, "-log(scale)"),
    hints=FitHints(
        initial_values=lambda sample: (sample.mean + EULER_GAMMA * 0.78 * sample.sd, 0.78 * sample.sd),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, loc, scale: stats.gumbel_l(loc, scale),
)

LEVY = Family(
    name="levy",
    description="the Lévy distribution",
    params={"scale": POSITIVE},
    support=POSITIVE_REALS,
    **swap_tails(build_gamma_formulas("1/2", "scale/x", "-log(x)")),
    hints=FitHints(
        initial_values=lambda sample: (sample.median / 2,),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, scale: stats.levy(scale=scale),
)

UNIFORM_CIRCLE = Family(
    name="uniform_circle",
    description="the uniform distribution on the circle",
    params={},
    support=CIRCLE,
    log_pdf="-log(2*pi)",
    log_sf="log1p(-(x + pi)/(2*pi))",
    log_cdf="log1p((x - pi)/(2*pi))",
    hints=FitHints(
        initial_values=lambda sample: (),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats: stats.uniform(-math.pi, 2 * math.pi),
)
