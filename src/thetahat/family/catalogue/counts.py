"""Families for counts. Masses are written with deviances, which keep their precision at any count."""

from typing import Any

import numpy as np

from thetahat.core.domains import COUNTS, POSITIVE, POSITIVE_COUNTS, PROBABILITY, Domain, Support
from thetahat.family.catalogue import limiting_families
from thetahat.family.catalogue.formula_builders import Formulas, build_survival_formulas, clip, replace_zero
from thetahat.family.declaration import Family, FitHints, Limit, Modality, SummaryStatistics

_ZERO_PROBABILITY_LIMIT = Limit(limiting_families.ALWAYS_ZERO, lambda t: {"p": 1 / t})


def _estimate_probability(sample: SummaryStatistics) -> Any:
    return clip(sample.mean / replace_zero(sample.trials, 1), 0.01, 0.99)


def _estimate_size(sample: SummaryStatistics) -> Any:
    """The moment estimate of the negative binomial's size, kept finite for underdispersed data."""
    return (sample.mean + 0.1) ** 2 / np.maximum(sample.sd**2 - sample.mean, 0.1 * sample.mean + 0.01)


def _build_zero_inflated_formulas(base: Formulas, base_log_zero: str) -> Formulas:
    """The mixture of `base` and a point mass at 0 with weight `zero`. `base_log_zero` is log P(0) under `base`."""
    log_zero_mass = f"log(zero) + softplus({base_log_zero} + log1p(-zero) - log(zero))"
    log_pdf = f"sign(x)*(log1p(-zero) + {base['log_pdf']}) + (1 - sign(x))*({log_zero_mass})"
    return build_survival_formulas(log_pdf, f"log1p(-zero) + {base['log_sf']}")


BERNOULLI = Family(
    name="bernoulli",
    description="the Bernoulli distribution",
    params={"p": PROBABILITY},
    support=Support(0.0, 1.0, is_closed=True, is_discrete=True),
    log_pdf="x*log(p) + (1 - x)*log1p(-p)",
    log_sf="log(p)",
    log_cdf="log1p(-p)",
    hints=FitHints(
        initial_values=lambda sample: (clip(sample.mean, 0.01, 0.99),),
        modality=Modality.UNIMODAL,
        regression_modality={"p": Modality.UNIMODAL},
        limits=(_ZERO_PROBABILITY_LIMIT, Limit(limiting_families.ALWAYS_ONE, lambda t: {"p": 1 - 1 / t})),
    ),
    scipy_factory=lambda stats, p: stats.bernoulli(p),
)

_BINOMIAL_STIRLING_TERMS = "stirling(trials) - stirling(x) - stirling(trials - x)"
_BINOMIAL_LOG_ODDS = "log(p*(trials - x)/((1 - p)*(x + 1)))"

BINOMIAL = Family(
    name="binomial",
    description="the binomial distribution",
    params={"p": PROBABILITY},
    trials_name="trials",
    support=COUNTS,
    log_pdf=(
        f"{_BINOMIAL_STIRLING_TERMS} - poisson_deviance(x, trials*p) - poisson_deviance(trials - x, trials*(1 - p))"
    ),
    log_sf=f"log_beta_tail(x + 1, trials - x, {_BINOMIAL_LOG_ODDS})",
    log_cdf=f"log_beta_tail(trials - x, x + 1, -{_BINOMIAL_LOG_ODDS})",
    hints=FitHints(
        initial_values=lambda sample: (_estimate_probability(sample),),
        modality=Modality.UNIMODAL,
        regression_modality={"p": Modality.UNIMODAL},
        limits=(_ZERO_PROBABILITY_LIMIT, Limit(limiting_families.ALWAYS_TRIALS, lambda t: {"p": 1 - 1 / t})),
    ),
    scipy_factory=lambda stats, trials, p: stats.binom(trials, p),
)

_POISSON: Formulas = {
    "log_pdf": "-poisson_deviance(x, rate) - stirling(x)",
    "log_sf": "log_gamma_lower(x + 1, log(rate/(x + 1)))",
    "log_cdf": "log_gamma_upper(x + 1, log(rate/(x + 1)))",
}

POISSON = Family(
    name="poisson",
    description="the Poisson distribution",
    params={"rate": POSITIVE},
    support=COUNTS,
    **_POISSON,
    hints=FitHints(
        initial_values=lambda sample: (sample.mean + 0.1,),
        modality=Modality.UNIMODAL,
        regression_modality={"rate": Modality.UNIMODAL},
        limits=(Limit(limiting_families.ALWAYS_ZERO, lambda t: {"rate": 1 / t}),),
    ),
    scipy_factory=lambda stats, rate: stats.poisson(rate),
)

GEOMETRIC = Family(
    name="geometric",
    description="the geometric distribution of the trials up to a success",
    params={"p": PROBABILITY},
    support=POSITIVE_COUNTS,
    **build_survival_formulas("log(p) + (x - 1)*log1p(-p)", "x*log1p(-p)"),
    hints=FitHints(
        initial_values=lambda sample: (1 / (sample.mean + 0.1),),
        modality=Modality.UNIMODAL,
        regression_modality={"p": Modality.UNIMODAL},
        limits=(Limit(limiting_families.ALWAYS_ONE, lambda t: {"p": 1 - 1 / t}),),
    ),
    scipy_factory=lambda stats, p: stats.geom(p),
    zero_advice="If the data count the failures before a success, use geometric_failures.",
)

GEOMETRIC_FAILURES = Family(
    name="geometric_failures",
    description="the geometric distribution of the failures before a success",
    params={"p": PROBABILITY},
    support=COUNTS,
    **build_survival_formulas("log(p) + x*log1p(-p)", "(x + 1)*log1p(-p)"),
    hints=FitHints(
        initial_values=lambda sample: (1 / (sample.mean + 1.1),),
        modality=Modality.UNIMODAL,
        regression_modality={"p": Modality.UNIMODAL},
        limits=(Limit(limiting_families.ALWAYS_ZERO, lambda t: {"p": 1 - 1 / t}),),
    ),
    scipy_factory=lambda stats, p: stats.geom(p, loc=-1),
)

# The regularised beta function at a shape so small that only its first-order term remains.
_LOG_SERIES_TAIL = "log_beta_tail({0}, 1e-30, log(1e-30*p/(1 - p)) - log({0}))"

LOGSERIES = Family(
    name="logseries",
    description="Fisher's log-series distribution",
    params={"p": PROBABILITY},
    support=POSITIVE_COUNTS,
    **build_survival_formulas(
        "x*log(p) - log(x) - log(-log1p(-p))", f"{_LOG_SERIES_TAIL.format('x + 1')} - log(-1e-30*log1p(-p))"
    ),
    hints=FitHints(
        initial_values=lambda sample: (1 - 1 / (sample.mean + 0.1) ** 1.5,),
        modality=Modality.UNIMODAL,
        limits=(Limit(limiting_families.ALWAYS_ONE, lambda t: {"p": 1 / t}),),
    ),
    scipy_factory=lambda stats, p: stats.logser(p),
)

# The posterior mean of the gamma-distributed multiplier of the Poisson rate.
_POSTERIOR_RATE = "(size + x)/(size + mean)"
_NEGATIVE_BINOMIAL: Formulas = {
    "log_pdf": (
        "stirling(size + x) - stirling(size) - stirling(x) - log1p(x/size)"
        f" - size*deviance({_POSTERIOR_RATE}) - poisson_deviance(x, mean*{_POSTERIOR_RATE})"
    ),
    "log_sf": "log_beta_tail(x + 1, size, log(mean/(x + 1)))",
    "log_cdf": "log_beta_tail(size, x + 1, -log(mean/(x + 1)))",
}

NEGATIVE_BINOMIAL = Family(
    name="negative_binomial",
    description="the negative binomial distribution, with variance mean + mean^2/size",
    params={"mean": POSITIVE, "size": POSITIVE},
    support=COUNTS,
    **_NEGATIVE_BINOMIAL,
    hints=FitHints(
        initial_values=lambda sample: (sample.mean + 0.01, _estimate_size(sample)),
        modality=Modality.UNIMODAL_IF_COMPLETE,
        profile_grids={"size": (0.03, 0.3, 3, 30)},
        limits=(
            Limit(POISSON, lambda t, rate: {"size": t * (1 + rate)}, retained_names={"mean": "rate"}),
            Limit(LOGSERIES, lambda t, p: {"mean": p / (1 - p) / t, "size": 1 / t}, requires_truncation=True),
        ),
    ),
    scipy_factory=lambda stats, mean, size: stats.nbinom(size, size / (size + mean)),
)

# The posterior means of the probabilities of success and of failure.
_POSTERIOR_P = "(a + x)/(a + b + trials)"
_POSTERIOR_Q = "(b + trials - x)/(a + b + trials)"

BETA_BINOMIAL = Family(
    name="beta_binomial",
    description="the beta-binomial distribution",
    params={"a": POSITIVE, "b": POSITIVE},
    trials_name="trials",
    support=COUNTS,
    # Bayes' rule at the posterior mean: the binomial's mass, times the prior's density over the posterior's.
    log_pdf=(
        f"{_BINOMIAL_STIRLING_TERMS} - poisson_deviance(x, trials*{_POSTERIOR_P})"
        f" - poisson_deviance(trials - x, trials*{_POSTERIOR_Q})"
        f" - a*deviance({_POSTERIOR_P}*(1 + b/a)) - b*deviance({_POSTERIOR_Q}*(1 + a/b))"
        " + stirling(a + b) - stirling(a) - stirling(b)"
        " - stirling(a + b + trials) + stirling(a + x) + stirling(b + trials - x)"
        " + log1p(trials/(a + b)) - log1p(x/a) - log1p((trials - x)/b)"
    ),
    ridge=("a", "b"),
    hints=FitHints(
        initial_values=lambda sample: (4 * _estimate_probability(sample), 4 * (1 - _estimate_probability(sample))),
        profile_grids={"a": (0.1, 1, 10, 100)},
        limits=(Limit(BINOMIAL, lambda t, p: {"a": 30 * t / (1 - p), "b": 30 * t / p}),),
    ),
    scipy_factory=lambda stats, trials, a, b: stats.betabinom(trials, a, b),
)

ZERO_INFLATED_POISSON = Family(
    name="zero_inflated_poisson",
    description="the zero-inflated Poisson distribution",
    params={"rate": POSITIVE, "zero": PROBABILITY},
    support=COUNTS,
    **_build_zero_inflated_formulas(_POISSON, "-rate"),
    hints=FitHints(
        initial_values=lambda sample: (1.3 * sample.mean + 0.1, 0.25),
        modality=Modality.UNIMODAL_IF_COMPLETE,
        limits=(Limit(POISSON, lambda t, rate: {"zero": 0.3 / t}, retained_names={"rate": "rate"}),),
    ),
    scipy_factory=lambda stats, rate, zero: stats.build_zero_inflated(stats.poisson(rate), zero),
)

ZERO_INFLATED_NEGATIVE_BINOMIAL = Family(
    name="zero_inflated_negative_binomial",
    description="the zero-inflated negative binomial distribution",
    params={"mean": POSITIVE, "size": POSITIVE, "zero": PROBABILITY},
    support=COUNTS,
    **_build_zero_inflated_formulas(_NEGATIVE_BINOMIAL, "-size*log1p(mean/size)"),
    hints=FitHints(
        initial_values=lambda sample: (1.3 * sample.mean + 0.1, 2 * _estimate_size(sample), 0.25),
        profile_grids={"size": (0.1, 1, 10, 100)},
        limits=(
            Limit(
                NEGATIVE_BINOMIAL,
                lambda t, mean, size: {"zero": 0.3 / t},
                retained_names={"mean": "mean", "size": "size"},
            ),
            Limit(
                ZERO_INFLATED_POISSON,
                lambda t, rate, zero: {"size": t * (1 + rate)},
                retained_names={"mean": "rate", "zero": "zero"},
            ),
        ),
    ),
    scipy_factory=lambda stats, mean, size, zero: stats.build_zero_inflated(
        stats.nbinom(size, size / (size + mean)), zero
    ),
)

ZIPF = Family(
    name="zipf",
    description="the Zipf, or zeta, distribution",
    params={"exponent": Domain(1.0)},
    support=POSITIVE_COUNTS,
    **build_survival_formulas(
        "-exponent*log(x) - log_hurwitz(exponent, 1)", "log_hurwitz(exponent, x + 1) - log_hurwitz(exponent, 1)"
    ),
    hints=FitHints(
        initial_values=lambda sample: (1 + 1 / (sample.log_mean + 0.3),),
        modality=Modality.UNIMODAL,
        limits=(Limit(limiting_families.ALWAYS_ONE, lambda t: {"exponent": t}),),
    ),
    scipy_factory=lambda stats, exponent: stats.zipf(exponent),
)
