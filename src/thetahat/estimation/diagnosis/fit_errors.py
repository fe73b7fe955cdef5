"""The errors that say why a problem has no solution."""

import math
from collections.abc import Mapping

import numpy as np

from thetahat.core.errors import ConvergenceError, DataError, Error, NoMaximumError
from thetahat.core.messages import Argument, Snippet
from thetahat.core.text import join_words
from thetahat.data.blocks import CensoringType
from thetahat.estimation.diagnosis.divergence import Plateau
from thetahat.estimation.diagnosis.tail_limits import has_vanishing_tail
from thetahat.estimation.diagnosis.termination import (
    TerminationReason,
    find_diverging_parameters,
    is_support_end_on_data,
)
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run


def build_fit_error(problem: Problem, run: Run, reason: TerminationReason) -> Error:
    """The error for a problem whose best run ended for this `reason`."""
    model = problem.model
    if error := find_one_sided_data_error(problem):
        return error
    if reason is TerminationReason.INFEASIBLE_START:
        return _build_zero_likelihood_error(problem, run)
    if reason is TerminationReason.PLATEAU:
        plateau = Plateau(problem, run)
        limits = plateau.find_limits()
        return build_divergence_error(problem, limits) if limits else build_ridge_error(problem, run, plateau)
    if is_support_end_on_data(problem, run):
        alternative = "a family without a threshold" if problem.data_bounds else "another family"
        return NoMaximumError(
            f"The {model.name} likelihood has no interior maximum: it rises all the way as the end of the "
            "support approaches a data value. Fix a parameter with ",
            Argument("fixed"),
            f", or try {alternative}.",
        )
    limits = find_diverging_parameters(problem, run)
    direction = f" as {format_limits(limits)}" if limits else ""
    if reason is TerminationReason.UNBOUNDED:
        return _build_unbounded_error(problem, direction)
    if reason is TerminationReason.OUT_OF_RANGE:
        return NoMaximumError(
            f"The {model.name} likelihood has no maximum within the range of floating-point numbers: it is still "
            f"rising{direction}. Try other units or another family."
        )
    return build_convergence_error(problem, run)


def build_divergence_error(problem: Problem, limits: Mapping[str, float]) -> NoMaximumError:
    """The error for a supremum that is approached only as some public parameters tend to their `limits`."""
    model, path = problem.model, format_limits(limits)
    if not problem.blocks:
        return NoMaximumError(
            f"The search found no maximum: from its highest point, the log-likelihood keeps rising as {path}. "
            "If there is one elsewhere, give a ",
            Argument("start"),
            " near it.",
        )
    domains = model.response.params
    # An intercept that diverges alone takes the parameter of every row to a bound.
    common_limits = {name: limit for name, limit in limits.items() if name in domains} | {
        name: domain[limit > 0] for name, domain in domains.items() if (limit := limits.get(f"{name}.Intercept"))
    }
    if len(common_limits) < len(limits):
        names = join_words(list(dict.fromkeys(name.partition(".")[0] for name in limits if name not in domains)))
        return NoMaximumError(
            f"There is no maximum, because of separation: the likelihood keeps rising as {path}. Some rows are fitted "
            f"best with {names} at an end of its range, as when a group has no events. Drop that term, merge levels, "
            "or add data."
        )
    for limiting_model in model.response.hints.limits:
        if limiting_model.find_bounds(domains) == common_limits and not limiting_model.requires_truncation:
            return NoMaximumError(
                f"The likelihood keeps rising as {path}, where the model becomes {limiting_model.model.description}. "
                "Fit that family instead."
            )
    return NoMaximumError(
        f"The {model.name} likelihood has no maximum: it keeps rising as {path}. The data say too "
        "little for this model: fix a parameter with ",
        Argument("fixed"),
        ", or add more informative data, such as exact values.",
    )


def build_ridge_error(problem: Problem, run: Run, plateau: Plateau) -> Error:
    """The error for a `plateau` on which no parameter was shown to diverge."""
    if has_vanishing_tail(problem, run.theta):
        if limits := plateau.find_tail_limits():
            return build_divergence_error(problem, limits)
        if problem.dataset.covariates is None:  # A ridge of coefficients may leave every row's probability unchanged.
            return NoMaximumError(
                f"The {problem.model.name} likelihood has no maximum: it keeps rising as the probability of a tail "
                "that holds no observation tends to 0. Add more informative data, such as exact values."
            )
    names = plateau.list_unidentified_names()
    return build_unidentified_error(problem, names) if names else build_convergence_error(problem, run)


def build_convergence_error(problem: Problem, run: Run) -> ConvergenceError:
    model = problem.model
    point = ", ".join(f"{name} = {value:.6g}" for name, value in model.to_public_parameters(run.theta).items())
    return ConvergenceError(
        f"No maximum of the {model.name} likelihood could be verified. The search stopped at {point}. Give ",
        Argument("start"),
        ", or fix a parameter with ",
        Argument("fixed"),
        ". Rounding can be the cause: rescale or centre the data, and write any formula of your own so that"
        " large terms do not cancel.",
    )


def build_unidentified_error(problem: Problem, names: list[str] | None = None) -> NoMaximumError:
    """By default it names every free parameter."""
    return NoMaximumError(
        f"The data do not identify {join_words(names or list(problem.free_names))}: different values fit "
        "them equally well. Fix a parameter with ",
        Argument("fixed"),
        ", choose a family with fewer, or add more informative data.",
    )


def find_one_sided_data_error(problem: Problem) -> NoMaximumError | None:
    """The error for data that are all right-censored, all left-censored or all uninformative."""
    if not problem.dataset.row_count:
        return None
    censoring_types = {block.censoring_type for block in problem.blocks if not block.is_truncation}
    if not censoring_types:
        return NoMaximumError("The data say nothing: every row's bounds hold all possible values.")
    if censoring_types in ({CensoringType.RIGHT_CENSORED}, {CensoringType.LEFT_CENSORED}):
        return NoMaximumError(
            f"There is no maximum, because every row is {censoring_types.pop().value}: the likelihood keeps rising as "
            "the distribution moves beyond the data. At least one observed value is needed."
        )
    return None


def format_limits(limits: Mapping[str, float]) -> str:
    """As in "shape → ∞ and scale → 0"."""
    return join_words([f"{name} → {f'{limit:g}'.replace('inf', '∞')}" for name, limit in limits.items()])


def _build_zero_likelihood_error(problem: Problem, run: Run) -> Error:
    model, dataset = problem.model, problem.dataset
    if problem.has_single_value and problem.free_names:
        return _build_unbounded_error(problem, "")
    if problem.fixed:
        fixed_values = ", ".join(f"{name} = {value:g}" for name, value in problem.fixed.items())
        return DataError(f"With {fixed_values}, the {model.name} likelihood of these data is zero or underflows.")
    if problem.exact_block and dataset.covariates is None:
        x = np.asarray(dataset.response.lower, np.float64)
        log_densities = model.compute_log_densities(run.theta[None], x, math.inf)[0]
        is_invalid = (x == dataset.response.upper) & ~np.isfinite(log_densities)
        if not is_invalid.all():
            problem_text = "The density is zero or overflows, or is undefined, at some values"
            dataset.reject_invalid_rows(is_invalid, problem_text, "Check the support, or try other units.")
    return DataError(f"The likelihood of {model.name} is zero or overflows for these data. Try other units.")


def _build_unbounded_error(problem: Problem, direction: str) -> NoMaximumError:
    if problem.exact_block is None:
        return NoMaximumError(
            f"The log-likelihood grows without limit{direction}. Check its sign and the parameters' ranges."
        )
    value = problem.exact_block.extent.min
    if not problem.has_single_value:
        cause = "the density can concentrate on single values"
    elif problem.is_complete:
        cause = f"every value is {value:g}, so the data show no spread"
    else:
        cause = f"every exact value is {value:g}, and no censored row is far enough from it to show a spread"
    return NoMaximumError(
        f"The {problem.model.name} likelihood grows without limit{direction}: {cause}. Add data, fix a parameter with ",
        Argument("fixed"),
        ", or, if the values are rounded, give each as an interval with ",
        Snippet("censored()"),
        ".",
    )
