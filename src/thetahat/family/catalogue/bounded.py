"""Families on an interval or on the circle."""

import numpy as np

from thetahat.core.domains import CIRCLE, POSITIVE, REAL, UNIT_INTERVAL
from thetahat.family.catalogue import limiting_families
from thetahat.family.catalogue.formula_builders import build_hazard_formulas
from thetahat.family.declaration import Family, FitHints, Limit, Modality, SummaryStatistics

UNIFORM = Family(
    name="uniform",
    description="the uniform distribution",
    params={"lower": REAL, "upper": REAL},
    lower_end="lower",
    upper_end="upper",
    log_pdf="-log(upper - lower)",
    log_sf="log(upper - x) - log(upper - lower)",
    log_cdf="log(x - lower) - log(upper - lower)",
    hints=FitHints(
        initial_values=lambda sample: (sample.min, sample.max),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, lower, upper: stats.uniform(lower, upper - lower),
)


def _estimate_beta_params(sample: SummaryStatistics) -> tuple[float, float]:
    """The moment estimates of a and b."""
    concentration = np.maximum(sample.mean * (1 - sample.mean) / sample.sd**2 - 1, 0.05)
    return concentration * sample.mean, concentration * (1 - sample.mean)


_LOG_ODDS = "(log(x*b/a) - log(1 - x))"

BETA = Family(
    name="beta",
    description="the beta distribution",
    params={"a": POSITIVE, "b": POSITIVE},
    support=UNIT_INTERVAL,
    log_pdf=(
        "log(a) - log1p(a/b) + stirling(a + b) - stirling(a) - stirling(b) - log(x) - log(1 - x)"
        " - a*deviance(x*(1 + b/a)) - b*deviance((1 - x)*(1 + a/b))"
    ),
    log_sf=f"log_beta_tail(b, a, -{_LOG_ODDS})",
    log_cdf=f"log_beta_tail(a, b, {_LOG_ODDS})",
    ridge=("a", "b"),
    hints=FitHints(
        initial_values=_estimate_beta_params,
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, a, b: stats.beta(a, b),
)

KUMARASWAMY = Family(
    name="kumaraswamy",
    description="the Kumaraswamy distribution",
    params={"a": POSITIVE, "b": POSITIVE},
    support=UNIT_INTERVAL,
    **build_hazard_formulas("(-b*log1mexp(a*log(x)))", "log(a*b) + (a - 1)*log(x) - log1mexp(a*log(x))"),
    hints=FitHints(
        initial_values=lambda sample: (1 / np.maximum(sample.log_sd, -sample.log_mean / 8), 1.0),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, a, b: stats.kumaraswamy(a, b),
)

VON_MISES = Family(
    name="von_mises",
    description="the von Mises distribution of angles, in radians",
    params={"mu": REAL, "kappa": POSITIVE},
    support=CIRCLE,
    log_pdf="-kappa*versin(x - mu) - log_i0e(kappa) - log(2*pi)",
    quadrature_location_scale=("wrap(mu)", "1/sqrt(1 + kappa)"),
    hints=FitHints(
        initial_values=lambda sample: (sample.mean_direction, 1 / sample.sd**2),
        modality=Modality.UNIMODAL_IF_COMPLETE,
        profile_grids={"mu": (-2.8, -2, -1.2, -0.4, 0.4, 1.2, 2, 2.8), "kappa": (0.3, 1, 3, 10, 30, 100)},
        limits=(Limit(limiting_families.UNIFORM_CIRCLE, lambda t: {"mu": 0 * t, "kappa": 1 / t}),),
    ),
    scipy_factory=lambda stats, mu, kappa: stats.vonmises(kappa, mu),
)
