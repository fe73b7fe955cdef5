"""The errors that say why a mixture has no maximum."""

from thetahat.core.errors import Error, NoMaximumError
from thetahat.core.messages import Message, Snippet
from thetahat.core.text import join_words
from thetahat.estimation.diagnosis.component_measures import MIN_WEIGHT_IN_ROWS, compute_mean_weights
from thetahat.estimation.diagnosis.divergence import Plateau
from thetahat.estimation.diagnosis.fit_errors import (
    build_convergence_error,
    build_divergence_error,
    build_fit_error,
    format_limits,
)
from thetahat.estimation.diagnosis.termination import TerminationReason
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run

_ADVICE = "Try fewer components, or another family."


def build_mixture_error(problem: Problem, run: Run, reason: TerminationReason) -> Error:
    """The error for a mixture whose decisive run, with its components in order, ended for this `reason`."""
    model = problem.model
    if reason is TerminationReason.DEGENERATE:
        advice = Message(" If the values are rounded, give each as an interval with ", Snippet("censored()"), ".")
        return NoMaximumError(
            f"No maximum of the {model.name} was found without a collapsed component: from every start, one "
            f"concentrates on a few values. {_ADVICE}",
            advice if problem.exact_block else "",
        )
    if reason is TerminationReason.INFEASIBLE_START:
        return build_fit_error(problem, run, reason)
    if compute_mean_weights(problem, run.theta).min() * problem.objective.n < MIN_WEIGHT_IN_ROWS:
        return _build_unsupported_error(problem, "the best fit has one with no weight")
    if reason is not TerminationReason.PLATEAU:
        return build_fit_error(problem, run, reason)
    plateau = Plateau(problem, run)
    if limits := plateau.find_limits():
        if limits.keys() <= model.response.params.keys():
            return _build_unsupported_error(problem, f"the likelihood keeps rising as {format_limits(limits)}")
        return build_divergence_error(problem, limits)
    if names := plateau.list_unidentified_names():
        example = "" if set(names).isdisjoint(model.weight_names) else ", as when two components are alike"
        return _build_unsupported_error(problem, f"different values of {join_words(names)} fit equally well{example}")
    return build_convergence_error(problem, run)


def _build_unsupported_error(problem: Problem, cause: str) -> NoMaximumError:
    return NoMaximumError(f"The data do not support {len(problem.model.components)} components: {cause}. {_ADVICE}")
