"""`maximize`: maximisation of a log-likelihood that is given as a Python function."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thetahat.api.arguments import validate_flag
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.api.function_parameters import parse_function_parameters
from thetahat.api.parameter_values import parse_fixed, parse_start
from thetahat.api.results import Fit
from thetahat.core.arrays import Floats
from thetahat.core.errors import ConvergenceError, ModelError, NoMaximumError
from thetahat.data.dataset import build_size_only_dataset
from thetahat.estimation import pipeline
from thetahat.inference.resampling.replicates import validate_count
from thetahat.models.function_model import build_function_model
from thetahat.models.user_function import UserFunction

_MAX_COUNT = 10**18


@suppress_float_warnings
def maximize(
    loglik: Callable[..., Any],
    start: Mapping[str, ArrayLike],
    params: str | Sequence[str] | None = None,
    *,
    fixed: Mapping[str, ArrayLike] | None = None,
    n: int | None = None,
    gradient: Callable[..., Any] | None = None,
    max_evaluations: int | None = None,
    search: bool = True,
) -> Fit:
    """Maximise a log-likelihood written in Python, with finite-difference derivatives.

    Args:
        loglik: A function that takes the parameters as keyword arguments, and returns the log-likelihood or an array
            of terms whose sum is the log-likelihood.
        start: A starting value for each free parameter. An array `b` declares the parameters `b[0]`, `b[1]`, ...,
            which the function receives as one array.
        params: Domains, as in "sigma > 0", "0 < b[1] < 1" or "integer k >= 1". A parameter that is not listed is any
            real number.
        fixed: Values at which to fix parameters, whole arrays or their elements.
        n: The sample size, for AICc and BIC. By default the number of terms, if there are several.
        gradient: A function of the same arguments that returns the derivatives of the total, as a dict by argument or
            in the order of `start`. It is checked against finite differences.
        max_evaluations: The greatest number of calls of `loglik`. Later confidence intervals do not count.
        search: Whether to search for the highest of several local maxima. If False, the result is the maximum that is
            reached from `start`.

    Raises:
        ModelError: An argument is invalid, or `gradient` is not the gradient of `loglik`.
        NoMaximumError: The log-likelihood has no maximum, or does not identify the parameters.
        ConvergenceError: No maximum could be verified, or not within `max_evaluations`.
    """
    if not callable(loglik) or not (gradient is None or callable(gradient)):
        raise ModelError("loglik, and gradient if it is given, must be functions of the parameters.")
    if max_evaluations is not None:
        max_evaluations = validate_count(max_evaluations, "max_evaluations", maximum=_MAX_COUNT)
    search = validate_flag(search, "search")
    parameters = parse_function_parameters(start, fixed, params)
    initial_params = parameters.start | parameters.fixed
    function = UserFunction(loglik, gradient, parameters.shapes)
    model = build_function_model(
        function,
        parameters.domains,
        initial_params,
        integer_names=parameters.integer_names,
        closed_bounds=parameters.closed_bounds,
    )
    parse_start(model, parameters.start)  # Only to validate it: the model holds the starting values.
    _, fixed_values = parse_fixed(model, parameters.fixed)
    free_names = [name for name in model.params if name not in fixed_values]
    initial_theta = np.array([initial_params[name] for name in model.params], np.float64)

    with function.monitor_evaluations(max_evaluations):
        term_count = _count_terms(function, initial_theta, model.integer_names)
        dataset = build_size_only_dataset(_resolve_sample_size(n, term_count))
        model.check_gradient(initial_theta, free_names, dataset.n)
        try:
            solution = pipeline.fit_model(model, dataset, fixed_values, {}, search)
        except (ConvergenceError, NoMaximumError):
            model.check_gradient(function.best_theta, free_names, dataset.n)  # It may be the cause.
            raise
        model.check_gradient(solution.theta, free_names, dataset.n)
    return Fit(solution, dataset, fixed_values)


def _count_terms(function: UserFunction, theta: Floats, integer_names: Collection[str]) -> int:
    """Evaluate `function` at the start `theta`, where its exceptions propagate and its value must be finite."""
    try:
        terms = function.compute_terms(theta)
    except (TypeError, IndexError):
        if not integer_names:
            raise
        # An index or a count must be an int. That is not the default, since x**k overflows silently in integer arrays.
        function.pass_as_int(integer_names)
        terms = function.compute_terms(theta)
    if not np.isfinite(terms).all():
        raise ModelError(f"The log-likelihood is {terms.sum()} at the start. Choose one where it is finite.")
    return terms.size


def _resolve_sample_size(n: int | None, term_count: int) -> int:
    """The sample size, or 0 if it is unknown."""
    if n:
        return validate_count(n, "n", maximum=_MAX_COUNT)
    return term_count if term_count > 1 else 0
