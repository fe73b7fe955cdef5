"""`fit`, and the public functions that accompany it."""

from collections.abc import Mapping
from typing import Any, Literal

from thetahat.api.arguments import validate_mapping
from thetahat.api.call_context import CallContext
from thetahat.api.family import resolve_model
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.api.problem_builder import build_problem_inputs
from thetahat.api.results import Fit, Likelihood, compute_fit
from thetahat.api.serialization import stored_fits
from thetahat.core.errors import ModelError
from thetahat.core.messages import Argument
from thetahat.data.validation import Censored, ResponseSpec
from thetahat.inference.hypothesis import likelihood_ratio
from thetahat.inference.records import RatioTest


@suppress_float_warnings
def fit(
    family: Any,
    x: Any,
    *,
    data: Any = None,
    event: Any = None,
    weights: Any = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
    truncate: tuple[Any, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    formulas: Mapping[str, str] | None = None,
    start: Mapping[str, float] | None = None,
    missing: Literal["raise", "drop"] = "raise",
    covariance: Literal["observed", "expected", "sandwich"] = "observed",
    search: bool = True,
) -> Fit:
    """Fit a family to a sample by maximum likelihood.

    Args:
        family: A name from `families()`, in any letter case, a `Family`, a `mixture`, or a `scipy.stats` distribution.
        x: The response: a one-dimensional array, a column name, `censored(lower, upper)` or SciPy's `CensoredData`.
        data: A pandas, Polars, Arrow or Dask table, or a dict, in which to look up column names.
        event: The event indicator: True or 1 where the value was observed, False or 0 where it is right-censored.
        weights: Frequency weights (the count of each row) or, with the sandwich covariance, sampling weights.
        weight_type: Which of those the weights are. The sandwich covariance needs it if they are all integers.
        truncate: `(lo, hi)`, the bounds of left and right truncation: a row could be observed only if lo < X <= hi.
            Each is None, a number or a column.
        fixed: Values at which to fix parameters. A binomial's `trials` are given here, and may be a column.
        formulas: For each parameter that depends on covariates, a formula for its linear predictor, such as
            "age + C(sex)". The link is the log for a positive parameter, the logit for a probability, and otherwise
            the identity.
        start: Starting values. No family needs them. A starting value for SciPy's `loc` makes it a free parameter.
        missing: Whether NaN and null raise an error or have their rows dropped.
        covariance: The inverse of the observed or the expected Fisher information, or the robust (Huber-White)
            sandwich estimator, which is valid for a misspecified model and for sampling weights.
        search: Whether to search for the highest of several local maxima. If False, the result is the maximum that is
            reached from `start`. `Fit.optimality` says what was established.

    Raises:
        DataError: The data are missing, mismatched or outside the family's support.
        ModelError: A name or a fixed value is invalid.
        NoMaximumError: The likelihood has no maximum, or no unique one.
        ConvergenceError: No maximum could be verified.
    """
    weight_type = _resolve_weight_type(weight_type, covariance)
    response_spec = ResponseSpec(x, event, weights, truncate, missing=missing, weight_type=weight_type)
    model, dataset, fixed_values = build_problem_inputs(
        resolve_model(family), response_spec, data, fixed, formulas, validate_mapping(start, "start")
    )
    context = CallContext(x if data is None else data, covariance, x)
    return compute_fit(model, dataset, fixed_values, start, context, search)


def _resolve_weight_type(weight_type: Any, covariance: str) -> Any:
    """Validate both options, and return the type of the weights, or None if it is to be inferred from their values."""
    if covariance not in ("observed", "expected", "sandwich"):
        raise ModelError(f"covariance must be 'observed', 'expected' or 'sandwich', not {covariance!r}.")
    if weight_type not in (None, "frequency", "sampling"):
        raise ModelError(f"weight_type must be 'frequency' or 'sampling', not {weight_type!r}.")
    if covariance == "sandwich":
        return weight_type
    if weight_type == "sampling":
        raise ModelError(
            "Standard errors under ",
            Argument("weight_type", "sampling"),
            " need ",
            Argument("covariance", "sandwich"),
            ".",
        )
    return "frequency"


@suppress_float_warnings
def likelihood(
    family: Any,
    x: Any,
    *,
    data: Any = None,
    event: Any = None,
    weights: Any = None,
    truncate: tuple[Any, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    formulas: Mapping[str, str] | None = None,
    missing: Literal["raise", "drop"] = "raise",
) -> Likelihood:
    """The likelihood function of a family on a sample. The arguments are those of `fit`."""
    response_spec = ResponseSpec(x, event, weights, truncate, missing=missing)
    return Likelihood(*build_problem_inputs(resolve_model(family), response_spec, data, fixed, formulas))


@suppress_float_warnings
def from_json(text: str | bytes) -> Fit:
    """Load a fit that `Fit.to_json` stored. It has no data, so it offers only Wald confidence intervals."""
    return Fit(*stored_fits.deserialize_fit(text))


@suppress_float_warnings
def lrtest(smaller: Fit, larger: Fit) -> RatioTest:
    """The likelihood-ratio test of two nested models that were fitted to the same data.

    `smaller` is the null model: a special case or a limiting model of `larger`.
    """
    if not (isinstance(smaller, Fit) and isinstance(larger, Fit)):
        raise ModelError("lrtest takes two fits, the smaller model first.")
    states = smaller._state, larger._state
    if any(state.has_sandwich_covariance for state in states):
        raise ModelError(
            "The likelihood-ratio test assumes a correctly specified model, which a sandwich covariance does not."
        )
    return likelihood_ratio.run_likelihood_ratio_test(
        *((state.solution, state.require_data("A test"), state.fixed_values) for state in states)
    )


def censored(lower: Any, upper: Any) -> Censored:
    """Censored observations, known only to satisfy lower < X <= upper. Pass the result as `x`.

    Equal bounds are an exact value. A missing or infinite `lower` is left censoring, and a missing or infinite `upper`
    is right censoring; a row is missing only if both are missing. Each bound is an array, a column name, or one number
    for all rows.
    """
    return Censored(lower, upper)
