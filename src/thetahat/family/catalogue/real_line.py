"""Symmetric families on the whole real line."""

import math

from thetahat.core.domains import POSITIVE, REAL
from thetahat.family.catalogue.formula_builders import LOG_SQRT_2PI, Z, build_logistic_formulas, build_normal_formulas
from thetahat.family.declaration import Family, FitHints, Limit, Modality

NORMAL = Family(
    name="normal",
    description="the normal distribution",
    params={"mu": REAL, "sigma": POSITIVE},
    **build_normal_formulas("(x - mu)/sigma", "-log(sigma)"),
    hints=FitHints(
        initial_values=lambda sample: (sample.mean, sample.sd),
        modality=Modality.UNIMODAL,
        regression_modality={"mu": Modality.UNIMODAL},
    ),
    scipy_factory=lambda stats, mu, sigma: stats.norm(mu, sigma),
)

LOGISTIC = Family(
    name="logistic",
    description="the logistic distribution",
    params={"loc": REAL, "scale": POSITIVE},
    **build_logistic_formulas(Z, "-log(scale)"),
    hints=FitHints(
        initial_values=lambda sample: (sample.mean, sample.sd * math.sqrt(3) / math.pi),
        modality=Modality.UNIMODAL,
        regression_modality={"loc": Modality.UNIMODAL},
    ),
    scipy_factory=lambda stats, loc, scale: stats.logistic(loc, scale),
)

LAPLACE = Family(
    name="laplace",
    description="the Laplace, or double exponential, distribution",
    params={"loc": REAL, "scale": POSITIVE},
    log_pdf="-log(2*scale) - abs(x - loc)/scale",
    log_sf=f"log1p(-exp(-ramp(-{Z}))/2) - ramp({Z})",
    log_cdf=f"log1p(-exp(-ramp({Z}))/2) - ramp(-{Z})",
    hints=FitHints(
        initial_values=lambda sample: (sample.median, sample.sd / math.sqrt(2)),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, loc, scale: stats.laplace(loc, scale),
)

CAUCHY = Family(
    name="cauchy",
    description="the Cauchy distribution",
    params={"loc": REAL, "scale": POSITIVE},
    log_pdf=f"-log(pi*scale) - log1p({Z}**2)",
    log_sf=f"log(arccot({Z})/pi)",
    log_cdf=f"log(arccot(-{Z})/pi)",
    hints=FitHints(
        initial_values=lambda sample: (sample.median, sample.robust_scale),
        modality=Modality.UNIMODAL_IF_COMPLETE,
        profile_grids={"loc": None},
    ),
    scipy_factory=lambda stats, loc, scale: stats.cauchy(loc, scale),
)

STUDENT_T = Family(
    name="student_t",
    description="Student's t distribution",
    params={"df": POSITIVE, "loc": REAL, "scale": POSITIVE},
    log_pdf=(
        f"stirling((df + 1)/2) - stirling(df/2) + (df - 1)/2*log1p(1/df) - 1/2 - {LOG_SQRT_2PI}"
        f" - log(scale) - (df + 1)/2*log1p({Z}**2/df)"
    ),
    log_sf=f"log_student_tail(df/2, {Z})",
    log_cdf=f"log_student_tail(df/2, -{Z})",
    hints=FitHints(
        initial_values=lambda sample: (4.0, sample.median, 1.3 * sample.robust_scale),
        profile_grids={"df": (0.15, 0.3, 0.6, 1.2, 2.5, 6, 20), "loc": None},
        limits=(Limit(NORMAL, lambda t, mu, sigma: {"df": 3 * t}, retained_names={"loc": "mu", "scale": "sigma"}),),
    ),
    scipy_factory=lambda stats, df, loc, scale: stats.t(df, loc, scale),
)
