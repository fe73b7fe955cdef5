"""Families for maxima and for excesses over a threshold. A positive shape is a heavy tail."""

from thetahat.core.domains import NONNEGATIVE_REALS, POSITIVE, POSITIVE_REALS, REAL
from thetahat.family.catalogue import positive
from thetahat.family.catalogue.formula_builders import (
    EULER_GAMMA,
    Z,
    build_gumbel_min_formulas,
    build_hazard_formulas,
    estimate_weibull_params,
    replace_zero,
    swap_tails,
)
from thetahat.family.declaration import Family, FitHints, Irregularity, Limit, Modality, SummaryStatistics

_SHAPE_GRID = (-0.9, -0.75, -0.6, -0.4, -0.2, 0.05, 0.3, 0.6, 1, 1.6, 2.5, 4)


def _build_irregularity(*names: str) -> Irregularity:
    return Irregularity(
        lambda params: params["shape"] <= -0.5,
        names,
        "with shape <= -0.5 the estimates do not follow the usual normal theory",
    )


GUMBEL = Family(
    name="gumbel",
    extreme_value_type="maxima",
    description="the Gumbel distribution for maxima",
    params={"loc": REAL, "scale": POSITIVE},
    **swap_tails(build_gumbel_min_formulas(f"-{Z}", "-log(scale)")),
    hints=FitHints(
        initial_values=lambda sample: (sample.mean - EULER_GAMMA * 0.78 * sample.sd, 0.78 * sample.sd),
        modality=Modality.UNIMODAL,
        regression_modality={"loc": Modality.UNIMODAL},
    ),
    scipy_factory=lambda stats, loc, scale: stats.gumbel_r(loc, scale),
)

# log(1 + shape*z)/shape, which is smooth through shape = 0.
_REDUCED_VARIATE = f"{Z}*log1p_ratio(shape*{Z})"

GEV = Family(
    name="gev",
    extreme_value_type="maxima",
    description="the generalised extreme value distribution",
    params={"loc": REAL, "scale": POSITIVE, "shape": REAL},
    lower_end="loc - scale/ramp(shape)",
    upper_end="loc + scale/ramp(-shape)",
    **swap_tails(build_gumbel_min_formulas(f"-{_REDUCED_VARIATE}", f"-log(scale) - shape*{_REDUCED_VARIATE}")),
    hints=FitHints(
        initial_values=lambda sample: (sample.median - 0.47 * sample.robust_scale, 1.27 * sample.robust_scale, 0.0),
        profile_grids={"shape": _SHAPE_GRID},
        irregularity=_build_irregularity("loc", "scale", "shape"),
        unbounded_below={"shape": -1.0},
    ),
    scipy_factory=lambda stats, loc, scale, shape: stats.genextreme(-shape, loc, scale),
)

_GENPARETO_CUMULATIVE_HAZARD = "x/scale*log1p_ratio(shape*x/scale)"

GENPARETO = Family(
    name="genpareto",
    extreme_value_type="excesses",
    description="the generalised Pareto distribution",
    params={"scale": POSITIVE, "shape": REAL},
    support=NONNEGATIVE_REALS,
    upper_end="scale/ramp(-shape)",
    **build_hazard_formulas(_GENPARETO_CUMULATIVE_HAZARD, f"-log(scale) - shape*{_GENPARETO_CUMULATIVE_HAZARD}"),
    hints=FitHints(
        initial_values=lambda sample: (1.4 * replace_zero(sample.median, sample.sd), 0.1),
        profile_grids={"shape": _SHAPE_GRID},
        limits=(
            Limit(
                positive.PARETO,
                lambda t, shape, scale: {"scale": scale / shape / t, "shape": 1 / shape},
                requires_truncation=True,
                truncation_parameter="scale",
            ),
        ),
        irregularity=_build_irregularity("scale", "shape"),
        unbounded_below={"shape": -1.0},
    ),
    scipy_factory=lambda stats, scale, shape: stats.genpareto(shape, scale=scale),
)


def _estimate_frechet_params(sample: SummaryStatistics) -> tuple[float, float]:
    """The reciprocal of a Fréchet variable is Weibull, with the same shape and the reciprocal scale."""
    shape, reciprocal_scale = estimate_weibull_params(-sample.log_mean, sample.log_sd)
    return shape, 1 / reciprocal_scale


FRECHET = Family(
    name="frechet",
    extreme_value_type="maxima",
    description="the Fréchet distribution",
    params={"shape": POSITIVE, "scale": POSITIVE},
    support=POSITIVE_REALS,
    **swap_tails(build_gumbel_min_formulas("-shape*log(x/scale)", "log(shape) - log(x)")),
    hints=FitHints(
        initial_values=_estimate_frechet_params,
        modality=Modality.UNIMODAL,
        regression_modality={"scale": Modality.UNIMODAL},
        limits=(positive.PARETO_TAIL_LIMIT,),
    ),
    scipy_factory=lambda stats, shape, scale: stats.invweibull(shape, scale=scale),
)
