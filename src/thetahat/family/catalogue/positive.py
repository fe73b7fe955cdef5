"""Families for lifetimes, sizes and losses."""

import numpy as np

from thetahat.core.domains import NONNEGATIVE_REALS, POSITIVE, POSITIVE_REALS, REAL
from thetahat.family.catalogue import limiting_families
from thetahat.family.catalogue.formula_builders import (
    LOG_SQRT_2PI,
    build_gamma_formulas,
    build_gumbel_min_formulas,
    build_hazard_formulas,
    build_logistic_formulas,
    build_normal_formulas,
    estimate_gamma_shape,
    estimate_weibull_params,
    replace_zero,
    swap_tails,
)
from thetahat.family.declaration import Family, FitHints, Limit, Modality

EXPONENTIAL = Family(
    name="exponential",
    description="the exponential distribution",
    params={"rate": POSITIVE},
    support=NONNEGATIVE_REALS,
    **build_hazard_formulas("rate*x", "log(rate)"),
    hints=FitHints(
        initial_values=lambda sample: (1 / replace_zero(sample.mean, 1),),
        modality=Modality.UNIMODAL,
        regression_modality={"rate": Modality.UNIMODAL},
    ),
    scipy_factory=lambda stats, rate: stats.expon(scale=1 / rate),
)

PARETO = Family(
    name="pareto",
    description="the Pareto distribution",
    params={"shape": POSITIVE, "scale": POSITIVE},
    support=POSITIVE_REALS,
    lower_end="scale",
    **build_hazard_formulas("shape*log(x/scale)", "log(shape) - log(x)"),
    hints=FitHints(
        initial_values=lambda sample: (1 / sample.log_sd, sample.min),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, shape, scale: stats.pareto(shape, scale=scale),
)

# Above a truncation point, a family with a power tail becomes a Pareto as its scale tends to zero.
PARETO_TAIL_LIMIT = Limit(
    PARETO,
    lambda t, shape, scale: {"scale": scale / t ** (1 / np.minimum(shape, 1))},
    retained_names={"shape": "shape"},
    requires_truncation=True,
    truncation_parameter="scale",
)

GAMMA = Family(
    name="gamma",
    description="the gamma distribution",
    params={"shape": POSITIVE, "rate": POSITIVE},
    support=POSITIVE_REALS,
    **build_gamma_formulas("shape", "x*rate/shape", "-log(x)"),
    ridge=("shape", "rate"),
    hints=FitHints(
        initial_values=lambda sample: (
            estimate_gamma_shape(sample.log_sd),
            estimate_gamma_shape(sample.log_sd) / sample.mean,
        ),
        modality=Modality.UNIMODAL,
        regression_modality={"rate": Modality.UNIMODAL_IF_COMPLETE},
    ),
    scipy_factory=lambda stats, shape, rate: stats.gamma(shape, scale=1 / rate),
)

WEIBULL = Family(
    name="weibull",
    description="the Weibull distribution",
    params={"shape": POSITIVE, "scale": POSITIVE},
    support=POSITIVE_REALS,
    **build_gumbel_min_formulas("shape*log(x/scale)", "log(shape) - log(x)"),
    hints=FitHints(
        initial_values=lambda sample: estimate_weibull_params(sample.log_mean, sample.log_sd),
        modality=Modality.UNIMODAL,
        regression_modality={"scale": Modality.UNIMODAL},
        limits=(
            Limit(
                PARETO,
                lambda t, shape, scale: {
                    "shape": shape / (5 * np.log(t)),
                    "scale": scale * (5 * np.log(t)) ** (-5 * np.log(t) / shape),
                },
                requires_truncation=True,
                truncation_parameter="scale",
            ),
        ),
    ),
    scipy_factory=lambda stats, shape, scale: stats.weibull_min(shape, scale=scale),
)

LOGNORMAL = Family(
    name="lognormal",
    description="the lognormal distribution",
    params={"mu": REAL, "sigma": POSITIVE},
    support=POSITIVE_REALS,
    **build_normal_formulas("(log(x) - mu)/sigma", "-log(sigma) - log(x)"),
    hints=FitHints(
        initial_values=lambda sample: (sample.log_mean, sample.log_sd),
        modality=Modality.UNIMODAL,
        regression_modality={"mu": Modality.UNIMODAL},
        limits=(
            Limit(
                PARETO,
                lambda t, shape, scale: {"mu": np.log(scale) - t / shape, "sigma": t**0.5 / shape},
                requires_truncation=True,
                truncation_parameter="scale",
            ),
        ),
    ),
    scipy_factory=lambda stats, mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
)

LOGLOGISTIC = Family(
    name="loglogistic",
    description="the log-logistic distribution",
    params={"shape": POSITIVE, "scale": POSITIVE},
    support=POSITIVE_REALS,
    **build_logistic_formulas("shape*log(x/scale)", "log(shape) - log(x)"),
    hints=FitHints(
        initial_values=lambda sample: (1.8 / sample.log_sd, np.exp(sample.log_mean)),
        modality=Modality.UNIMODAL,
        regression_modality={"scale": Modality.UNIMODAL},
        limits=(PARETO_TAIL_LIMIT,),
    ),
    scipy_factory=lambda stats, shape, scale: stats.fisk(shape, scale=scale),
)

RAYLEIGH = Family(
    name="rayleigh",
    description="the Rayleigh distribution",
    params={"scale": POSITIVE},
    support=POSITIVE_REALS,
    **build_hazard_formulas("(x/scale)**2/2", "log(x) - 2*log(scale)"),
    hints=FitHints(
        initial_values=lambda sample: (0.8 * sample.mean,),
        modality=Modality.UNIMODAL,
        regression_modality={"scale": Modality.UNIMODAL},
    ),
    scipy_factory=lambda stats, scale: stats.rayleigh(scale=scale),
)

HALF_NORMAL = Family(
    name="half_normal",
    description="the half-normal distribution",
    params={"scale": POSITIVE},
    support=NONNEGATIVE_REALS,
    log_pdf=f"log(2/scale) - (x/scale)**2/2 - {LOG_SQRT_2PI}",
    log_sf="log(2) + log_ndtr(-x/scale)",
    log_cdf="log_gamma_lower(1/2, 2*log(x/scale))",
    hints=FitHints(
        initial_values=lambda sample: (np.hypot(sample.mean, sample.sd),),
        modality=Modality.UNIMODAL,
        regression_modality={"scale": Modality.UNIMODAL},
    ),
    scipy_factory=lambda stats, scale: stats.halfnorm(scale=scale),
)

_Z_MINUS = "(sqrt(shape/x)*(x - mean)/mean)"
_Z_PLUS = "(sqrt(shape/x)*(x + mean)/mean)"

INVERSE_GAUSSIAN = Family(
    name="inverse_gaussian",
    description="the inverse Gaussian, or Wald, distribution",
    params={"mean": POSITIVE, "shape": POSITIVE},
    support=POSITIVE_REALS,
    log_pdf=f"log(shape)/2 - 3/2*log(x) - shape*(x - mean)**2/(2*mean**2*x) - {LOG_SQRT_2PI}",
    log_sf=f"log_ndtr(-{_Z_MINUS}) + log1mexp(log_mills({_Z_PLUS}) - log_mills({_Z_MINUS}))",
    log_cdf=f"log_ndtr({_Z_MINUS}) + softplus(log_mills({_Z_PLUS}) - log_mills(-{_Z_MINUS}))",
    hints=FitHints(
        initial_values=lambda sample: (sample.mean, np.exp(sample.log_mean) / sample.log_sd**2),
        modality=Modality.UNIMODAL,
        limits=(
            Limit(limiting_families.LEVY, lambda t, scale: {"mean": scale * t**2}, retained_names={"shape": "scale"}),
        ),
    ),
    scipy_factory=lambda stats, mean, shape: stats.invgauss(mean / shape, scale=shape),
)

INVERSE_GAMMA = Family(
    name="inverse_gamma",
    description="the inverse gamma distribution",
    params={"shape": POSITIVE, "scale": POSITIVE},
    support=POSITIVE_REALS,
    **swap_tails(build_gamma_formulas("shape", "scale/(shape*x)", "-log(x)")),
    ridge=("shape", "scale"),
    hints=FitHints(
        initial_values=lambda sample: (
            estimate_gamma_shape(sample.log_sd),
            estimate_gamma_shape(sample.log_sd) * np.exp(sample.log_mean),
        ),
        modality=Modality.UNIMODAL,
        limits=(PARETO_TAIL_LIMIT,),
    ),
    scipy_factory=lambda stats, shape, scale: stats.invgamma(shape, scale=scale),
)

LOMAX = Family(
    name="lomax",
    description="the Lomax, or Pareto type II, distribution",
    params={"shape": POSITIVE, "scale": POSITIVE},
    support=NONNEGATIVE_REALS,
    **build_hazard_formulas("shape*log1p(x/scale)", "log(shape/scale) - log1p(x/scale)"),
    ridge=("shape", "scale"),
    hints=FitHints(
        initial_values=lambda sample: (2.0, 2.4 * replace_zero(sample.median, sample.sd)),
        profile_grids={"shape": (0.04, 0.1, 0.2, 0.4, 0.8, 2, 6, 30)},
        limits=(Limit(EXPONENTIAL, lambda t, rate: {"shape": 3 * t, "scale": 3 * t / rate}), PARETO_TAIL_LIMIT),
    ),
    scipy_factory=lambda stats, shape, scale: stats.lomax(shape, scale=scale),
)

_BURR_LOG_POWER = "c*log(x/scale)"

BURR = Family(
    name="burr",
    description="the Burr type XII distribution",
    params={"c": POSITIVE, "k": POSITIVE, "scale": POSITIVE},
    support=POSITIVE_REALS,
    **build_hazard_formulas(f"k*softplus({_BURR_LOG_POWER})", f"log(c*k) - log(x) - softplus(-{_BURR_LOG_POWER})"),
    hints=FitHints(
        initial_values=lambda sample: (1.8 / sample.log_sd, 1.0, np.exp(sample.log_mean)),
        profile_grids={"k": (0.01, 0.03, 0.1, 0.3, 1, 3, 12)},
        limits=(
            Limit(
                WEIBULL,
                lambda t, shape, scale: {"k": 3 * t, "scale": scale * (3 * t) ** (1 / shape)},
                retained_names={"c": "shape"},
            ),
            Limit(
                PARETO, lambda t, shape, scale: {"c": shape * 10 * t, "k": 0.1 / t}, retained_names={"scale": "scale"}
            ),
        ),
    ),
    scipy_factory=lambda stats, c, k, scale: stats.burr12(c, k, scale=scale),
)

GOMPERTZ = Family(
    name="gompertz",
    description="the Gompertz distribution, with hazard rate*exp(shape*x)",
    params={"shape": POSITIVE, "rate": POSITIVE},
    support=NONNEGATIVE_REALS,
    **build_hazard_formulas("rate*expm1(shape*x)/shape", "log(rate) + shape*x"),
    hints=FitHints(
        initial_values=lambda sample: (
            1 / sample.sd,
            np.exp(-np.minimum(sample.mean / sample.sd + 0.5, 600)) / sample.sd,
        ),
        modality=Modality.UNIMODAL,
        limits=(Limit(EXPONENTIAL, lambda t, rate: {"shape": rate / t}, retained_names={"rate": "rate"}),),
    ),
    scipy_factory=lambda stats, shape, rate: stats.gompertz(rate / shape, scale=1 / shape),
)

NAKAGAMI = Family(
    name="nakagami",
    description="the Nakagami distribution",
    params={"m": POSITIVE, "omega": POSITIVE},
    support=POSITIVE_REALS,
    **build_gamma_formulas("m", "x**2/omega", "log(2) - log(x)"),
    hints=FitHints(
        initial_values=lambda sample: (estimate_gamma_shape(2 * sample.log_sd), sample.mean**2 + sample.sd**2),
        modality=Modality.UNIMODAL,
    ),
    scipy_factory=lambda stats, m, omega: stats.nakagami(m, scale=np.sqrt(omega)),
)

RICE = Family(
    name="rice",
    description="the Rice distribution",
    params={"nu": POSITIVE, "sigma": POSITIVE},
    support=POSITIVE_REALS,
    log_pdf="log(x) - 2*log(sigma) - ((x - nu)/sigma)**2/2 + log_i0e(x*nu/sigma**2)",
    quadrature_location_scale=("nu", "sigma"),
    hints=FitHints(
        initial_values=lambda sample: (sample.mean, sample.sd),
        modality=Modality.UNIMODAL_IF_COMPLETE,
        limits=(Limit(RAYLEIGH, lambda t, scale: {"nu": 3 * scale / t**0.7}, retained_names={"sigma": "scale"}),),
    ),
    scipy_factory=lambda stats, nu, sigma: stats.rice(nu / sigma, scale=sigma),
)

BIRNBAUM_SAUNDERS = Family(
    name="birnbaum_saunders",
    description="the Birnbaum-Saunders, or fatigue-life, distribution",
    params={"shape": POSITIVE, "scale": POSITIVE},
    support=POSITIVE_REALS,
    **build_normal_formulas(
        "(x - scale)/(sqrt(x)*sqrt(scale)*shape)", "log1p(x/scale) + log(scale)/2 - log(2*shape) - 3/2*log(x)"
    ),
    hints=FitHints(
        initial_values=lambda sample: (2 * np.sinh(sample.log_sd / 2), np.exp(sample.log_mean)),
        modality=Modality.UNIMODAL_IF_COMPLETE,
        profile_grids={"scale": None},
    ),
    scipy_factory=lambda stats, shape, scale: stats.fatiguelife(shape, scale=scale),
)
