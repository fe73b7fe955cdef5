"""Targets of inference: functions of the parameters, vectorised over the rows of `theta`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import POSITIVE, PROBABILITY, REAL, Domain
from thetahat.core.errors import ModelError
from thetahat.core.numerics import log_diff_exp
from thetahat.distributions.distribution import BaseDistribution
from thetahat.family.declaration import Parameterization
from thetahat.inference.quantities.recurrence import Bounds
from thetahat.models.model import Model


class InnerTarget(NamedTuple):
    """A target in a few inner parameters, whose links are linear in those of a model's many parameters."""

    parameterization: Parameterization
    target: "Target"
    compute_parameters: Callable[[Floats], Floats]  # From `theta` to the inner parameters.
    link_jacobian: Floats  # A row for each inner parameter.


@dataclass(frozen=True)
class Target:
    """A scalar quantity to estimate.

    Attributes:
        label: Its name in tables and messages.
        domain: Its range, whose link is the scale on which confidence intervals are computed.
        compute_link: Its link at each row of `theta`.
        parameter_name: Set if the target is a parameter.
        evaluate_on_distribution: Set if it is a functional of the distribution, and so defined for a limiting model.
        build_for_model: Set if it is such a functional. It gives the same target in another model.
        build_constraint: For a position, another target and the position of that which is an equivalent constraint.
            Its link is in log-odds. Set where it is smoother or cheaper to evaluate.
        is_integer: Whether `compute_link` is a continuous version, whose ceiling is the quantity.
        divisor: The denominator of a formula, if that can be zero.
        inner: The same target in fewer parameters, which is cheaper to differentiate.
        formula_names: The parameters that appear in a formula.
        is_conditional: Whether it is relative to the probability within the truncation bounds.
    """

    label: str
    domain: Domain
    compute_link: Callable[[Floats], Floats]
    parameter_name: str | None = None
    evaluate_on_distribution: Callable[[BaseDistribution], float] | None = None
    build_for_model: "Callable[[Model], Target] | None" = None
    build_constraint: "Callable[[float], tuple[Target, float]] | None" = None
    is_integer: bool = False
    divisor: "Target | None" = None
    inner: InnerTarget | None = None
    formula_names: tuple[str, ...] | None = None
    is_conditional: bool = False

    def compute_values(self, theta: Floats) -> Floats:
        return np.asarray(self.domain.inverse_link(self.compute_link(theta)))


def build_parameter_target(parameterization: Parameterization, text: str, trials: Any = None) -> Target:
    """The target for `text`, which is a parameter's name or a formula in the parameters."""
    if not isinstance(text, str):
        raise ModelError(
            f"Name a parameter of {parameterization!r}, or type a formula in them; got a {type(text).__name__}."
        )
    if text not in parameterization.params:
        return _build_formula_target(parameterization, text, trials)
    domain = parameterization.params[text]
    index = list(parameterization.params).index(text)
    return Target(text, domain, lambda theta: domain.link(theta[:, index]), parameter_name=text)


def _build_formula_target(parameterization: Parameterization, text: str, trials: Any) -> Target:
    import sympy

    from thetahat.expressions.parsing.user_parser import parse_expression

    symbols = {
        name: sympy.Dummy(real=True, positive=True if domain.lower >= 0 else None)
        for name, domain in parameterization.params.items()
    }
    constants = {}
    if parameterization.trials_name and isinstance(trials, float) and trials % 1 == 0:
        constants[parameterization.trials_name] = sympy.Integer(int(trials))

    def build_target(expression: Any, divisor: Target | None) -> Target:
        evaluate = sympy.lambdify(list(symbols.values()), expression, ["scipy", "numpy"])
        domain = POSITIVE if expression.is_positive else REAL

        def compute_link(theta: Floats) -> Floats:
            with np.errstate(all="ignore"):
                # Adding zeros broadcasts a constant formula.
                return np.asarray(domain.link(np.real_if_close(evaluate(*theta.T)) + np.zeros(len(theta))))

        formula_names = tuple(name for name, symbol in symbols.items() if expression.has(symbol))
        return Target(text, domain, compute_link, divisor=divisor, formula_names=formula_names)

    formula = parse_expression(text, symbols | constants)
    denominator = sympy.Mul(*(power.base for power in formula.atoms(sympy.Pow) if power.exp.is_negative))
    return build_target(formula, None if denominator.is_nonzero else build_target(denominator, None))


def build_tail_target(model: Model, trials: float, x: float, upper: bool) -> Target:
    """The target P(X > x) if `upper`, or else P(X <= x)."""

    def compute_log_odds(theta: Floats) -> Floats:
        log_tail = model.compute_log_tails(theta, np.array([x]), trials, upper)[:, 0]
        log_complement = model.compute_log_tails(theta, np.array([x]), trials, not upper)[:, 0]
        return np.asarray(log_tail - log_complement)

    def compute_probability(distribution: BaseDistribution) -> float:
        return math.exp(distribution.log_tail(np.array([x]), upper)[0])

    label = f"P(X {'>' if upper else '<='} {x:g})"
    return Target(
        label,
        PROBABILITY,
        compute_log_odds,
        evaluate_on_distribution=compute_probability,
        build_for_model=lambda other: build_tail_target(other, trials, x, upper),
    )


def build_quantile_target(
    model: Model,
    trials: float,
    log_odds: float,
    label: str,
    fitted_distribution: BaseDistribution,
    truncation: Bounds | None = None,
) -> Target:
    """The quantile whose cumulative probability has these `log_odds`.

    With `truncation`, the upper tail's probability is multiplied by the probability within those bounds.
    The quantile of `fitted_distribution` is the starting point of the numerical inversion.
    """
    upper = log_odds > 0 or truncation is not None
    nominal_log_tail = -np.logaddexp(0, [[log_odds if upper else -log_odds]])
    domain = REAL if model.support.is_discrete or model.support.is_circular else get_level_domain(model, truncation)

    def compute_quantile(distribution: BaseDistribution) -> float:
        return compute_levels(distribution, np.array([log_odds]), truncation).item()

    hint = compute_quantile(fitted_distribution)

    def compute_link(theta: Floats) -> Floats:
        log_tails = nominal_log_tail
        if truncation:
            log_tails = nominal_log_tail + _compute_log_interval_probability(model, trials, theta, truncation)
        x = _invert_tail(model, trials, theta, log_tails, upper, hint)
        if model.support.is_discrete:
            # Spread the mass of each count k over (k - 1, k], so that the quantile is continuous in theta.
            previous_tail, tail = np.exp(model.compute_log_tails(theta, x[:, None] - [1, 0], trials, upper)).T
            with np.errstate(all="ignore"):
                x = x - (tail - np.exp(log_tails[:, 0])) / (tail - previous_tail)
        return np.asarray(domain.link(x))

    def build_constraint(position: float) -> tuple[Target, float]:
        x = float(domain.inverse_link(position))
        return Target(
            label, PROBABILITY, lambda theta: _compute_cdf_log_odds(model, trials, theta, x, truncation)
        ), log_odds

    # Beyond an end of the support, a probability does not show which way to move.
    has_fixed_support = not (model.lower_end or model.upper_end or model.support.is_circular)
    return Target(
        label,
        domain,
        compute_link,
        evaluate_on_distribution=compute_quantile,
        build_for_model=lambda other: build_quantile_target(
            other, trials, log_odds, label, fitted_distribution, truncation
        ),
        build_constraint=build_constraint if has_fixed_support else None,
        is_integer=model.support.is_discrete,
        is_conditional=truncation is not None,
    )


def build_mean_target(model: Model, trials: float) -> Target:
    """The mean, or for angles the mean direction."""
    if model.support.is_circular:
        if len(model.angle_names) > 1:
            raise ModelError("A mixture of angles has no one mean direction. Estimate that of a component.")
        return build_parameter_target(model, model.angle_names[0])
    domain = Domain(model.support.lower, min(model.support.upper, trials))
    return Target(
        "mean",
        domain,
        lambda theta: domain.link(model.compute_moments(theta, trials, 1)[0]),
        evaluate_on_distribution=lambda distribution: distribution.mean(),
        build_for_model=lambda other: build_mean_target(other, trials),
    )


def get_level_domain(parameterization: Parameterization, truncation: Bounds | None) -> Domain:
    """The range of `compute_levels`. A level may exceed the upper truncation bound, as unobserved values do."""
    support = parameterization.support
    return Domain(max(support.lower, truncation[0] if truncation else -math.inf), support.upper)


def compute_levels(distribution: BaseDistribution, log_odds: Floats, truncation: Bounds | None) -> Floats:
    """The quantiles that `build_quantile_target` defines, for one distribution and many `log_odds`."""
    if truncation:
        log_sf = distribution.log_interval_probability(*np.array(truncation)[:, None]) - np.logaddexp(0, log_odds)
        log_odds = log_diff_exp(np.zeros(1), log_sf) - log_sf
    return distribution.quantile_at_log_odds(log_odds)


def compute_quantiles(model: Model, trials: float, theta: Floats, log_odds: float) -> Floats:
    """The quantile at `log_odds` for each row of `theta`."""
    log_smaller_tail = -np.logaddexp(0, [[abs(log_odds)]])
    return _invert_tail(model, trials, theta, log_smaller_tail, upper=log_odds > 0, hint=math.nan)


def _invert_tail(model: Model, trials: float, theta: Floats, log_tails: Floats, upper: bool, hint: float) -> Floats:
    """`log_tails` is a column of log tail probabilities: one for all rows of `theta`, or one for each."""
    quantiles = model.compute_quantiles(theta, log_tails, trials, upper, hint)[:, 0]
    return np.asarray(quantiles + 0.0)  # Converts -0.0 to 0.0.


def _compute_cdf_log_odds(model: Model, trials: float, theta: Floats, x: float, truncation: Bounds | None) -> Floats:
    """The inverse of the quantile that `build_quantile_target` defines, for each row of `theta`."""

    def compute_log_tail(upper: bool) -> Floats:
        if not model.support.is_discrete or x % 1 == 0:
            return np.asarray(model.compute_log_tails(theta, np.array([x]), trials, upper)[:, 0])
        log_tails = model.compute_log_tails(theta, np.floor(x) + np.arange(2), trials, upper)
        return np.asarray(np.logaddexp.reduce(log_tails + np.log([1 - x % 1, x % 1]), axis=1))

    with np.errstate(all="ignore"):
        log_sf = compute_log_tail(upper=True)
        if truncation is None:
            return np.asarray(compute_log_tail(upper=False) - log_sf)
        log_sf = log_sf - _compute_log_interval_probability(model, trials, theta, truncation)[:, 0]
        return np.asarray(log_diff_exp(np.zeros(1), log_sf) - log_sf)


def _compute_log_interval_probability(model: Model, trials: float, theta: Floats, bounds: Bounds) -> Floats:
    """A column of log P(lower < X <= upper), as a difference in the smaller tail to avoid cancellation."""
    log_cdf = model.compute_log_tails(theta, np.array(bounds), trials, False).T
    log_sf = model.compute_log_tails(theta, np.array(bounds), trials, True).T
    log_larger, log_smaller = np.where(log_cdf[0] < log_sf[1], log_cdf[::-1], log_sf)
    return log_diff_exp(log_larger, log_smaller)[:, None]
