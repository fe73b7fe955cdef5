"""`Fit` and `Likelihood`: the public methods and their documentation. Each class can create the other."""

import functools
from collections.abc import Mapping
from os import PathLike
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from thetahat.api import goodness_of_fit, predictions, quantities, summary, uncertainty
from thetahat.api.arguments import Seed, validate_flag
from thetahat.api.call_context import CallContext
from thetahat.api.distribution import Distribution
from thetahat.api.evaluation import LikelihoodEvaluator
from thetahat.api.fit_state import FitState
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.api.goodness_of_fit import GoodnessOfFitTests
from thetahat.api.parameter_values import parse_start
from thetahat.api.printing import PrintableResult
from thetahat.api.quantities import Estimate
from thetahat.api.serialization import stored_fits
from thetahat.api.uncertainty import EstimateOptions
from thetahat.core.arrays import Floats
from thetahat.data.dataset import Dataset
from thetahat.estimation import pipeline
from thetahat.estimation.solution import Optimality, Solution
from thetahat.inference.covariance import replace_covariance
from thetahat.inference.resampling import bootstrap
from thetahat.models.model import Model
from thetahat.presentation import table_builders

_DEFAULT_CONTEXT = CallContext()


@suppress_float_warnings
class Fit(PrintableResult):
    """A maximum likelihood estimate: a verified maximum, or the supremum on a named boundary of the parameter space.

    The methods that return an `Estimate` describe the population before any truncation, and take these options:

        level: The confidence level, by default 0.95.
        method: The kind of confidence interval: "profile" (profile likelihood), "wald" or "bootstrap" (parametric
            bootstrap). The default is "profile", except for a stored fit or a sandwich covariance.
        reps, seed: The number of bootstrap replicates, by default 1999, and their random seed.
        at: For a fit with formulas, the covariate values: a dict, or a table.
    """

    def __init__(
        self,
        solution: Solution,
        dataset: Dataset,
        fixed_values: Mapping[str, float],
        context: CallContext = _DEFAULT_CONTEXT,
    ) -> None:
        self._state = FitState(solution, dataset, fixed_values, context)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._state
        return Fit, (state.solution, state.dataset, state.fixed_values, state.context)

    # The result

    @property
    def family(self) -> str:
        """The name of the family."""
        return self._state.model.name

    @property
    def params(self) -> dict[str, float]:
        """Every parameter, fixed ones included. Trials that differ from row to row are data, and are omitted."""
        return self._state.params

    @property
    def se(self) -> dict[str, float]:
        """The standard errors of the free parameters, or NaN where the regularity conditions fail.

        By default they come from the observed Fisher information.
        """
        return dict(self._state.public_solution.se)

    @property
    def cov(self) -> Floats:
        """The covariance matrix of the free parameters, in the order of `se`."""
        return self._state.public_solution.cov

    @property
    def status(self) -> Literal["ok", "boundary"]:
        """Whether the estimate is an interior maximum, or a supremum on the boundary that `notes` names."""
        return self._state.solution.status

    @property
    def optimality(self) -> Optimality:
        """What was established about other maxima.

        "global": none is higher, by a closed form, unimodality or enumeration. "multistart": this is the best result of
        a search that met its stopping rule. "local": there was no search.
        """
        return self._state.solution.optimality

    @property
    def notes(self) -> list[str]:
        """Remarks on the solution and the data, such as another local maximum or dropped rows."""
        return self._state.notes

    def table(self) -> Any:
        """A data frame with a row for each parameter: its estimate, standard error and 95% confidence interval."""
        return summary.build_parameter_table(self._state)

    # Model comparison

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood."""
        return self._state.solution.loglik

    @property
    def n(self) -> int:
        """The sample size: the number of rows, or the sum of their weights."""
        return self._state.n

    @property
    def aic(self) -> float:
        """The Akaike information criterion."""
        return self._state.aic

    @property
    def aicc(self) -> float:
        """AIC with the small-sample correction. It is infinite unless n >= k + 2, for k free parameters."""
        return self._state.aicc

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self._state.bic

    # Estimates with confidence intervals

    def estimate(self, quantity: str, **options: Unpack[EstimateOptions]) -> Estimate:
        """Estimate a parameter, or an expression in the parameters such as "1/rate"."""
        return quantities.estimate_expression(self._state, quantity, options)

    def quantile(self, p: ArrayLike, **options: Unpack[EstimateOptions]) -> Estimate:
        """Estimate the quantile at probability `p`. For example, p = 0.1 gives the B10 life."""
        return quantities.estimate_quantiles(self._state, p, options)

    def return_level(
        self,
        period: ArrayLike,
        *,
        per_period: float | None = None,
        threshold: float | None = None,
        **options: Unpack[EstimateOptions],
    ) -> Estimate:
        """Estimate the return level: the value that is exceeded on average once in `period` periods.

        Args:
            period: The return period, such as 100 years.
            per_period: The number of observed values in each period, taken as exact. By default 1. Truncated data
                need it, except block maxima, of which each period has one whether or not it was observed.
            threshold: If the data are excesses over a threshold, that threshold. It is not added to peaks that were
                fitted with it as their lower truncation bound.
        """
        return quantities.estimate_return_levels(self._state, period, per_period, threshold, options)

    def cdf(self, x: ArrayLike, **options: Unpack[EstimateOptions]) -> Estimate:
        """Estimate the cumulative distribution function, P(X <= x)."""
        return quantities.estimate_tail_probabilities(self._state, x, options, upper=False)

    def sf(self, x: ArrayLike, **options: Unpack[EstimateOptions]) -> Estimate:
        """Estimate the survival function, P(X > x)."""
        return quantities.estimate_tail_probabilities(self._state, x, options, upper=True)

    def mean(self, **options: Unpack[EstimateOptions]) -> Estimate:
        """Estimate the expected value."""
        return quantities.estimate_mean(self._state, options)

    # The fitted model

    @functools.cached_property
    def dist(self) -> Distribution:
        """The fitted distribution, before any truncation. On a boundary it is that of the limiting model."""
        solution = self._state.solution
        return Distribution((solution.limit_solution or solution).model, self._state.distribution.params)

    @functools.cached_property
    def likelihood(self) -> "Likelihood":
        """The likelihood function that this fit maximises."""
        state = self._state
        return Likelihood(state.model, state.require_data("The likelihood"), state.fixed_values)

    def dist_at(self, at: Any = None, /, **values: Any) -> Any:
        """The conditional distribution at covariate values, given by keyword or as a table. Rows give a list."""
        return predictions.build_conditional_distributions(self._state, values or at)

    def predict(self, at: Any = None, **values: Any) -> Any:
        """A data frame of the family's parameters at each row of `at`, or by default at each row of the data."""
        return predictions.predict_parameters(self._state, values or at)

    def memberships(self, x: Any = None, *, at: Any = None) -> Any:
        """A data frame of each mixture component's posterior probability, at each value of `x` or row of the data.

        With formulas, `at` gives the covariates of those values, and `x` may be the name of one of its columns.
        """
        return predictions.compute_posterior_probabilities(self._state, x, at)

    # The parametric bootstrap

    def gof(self, reps: int = 999, seed: Seed = None) -> GoodnessOfFitTests:
        """Goodness-of-fit tests by name: "ks", "cvm" and "ad", or for counts "chi2".

        These are the Kolmogorov-Smirnov, Cramér-von Mises, Anderson-Darling and chi-square tests. P-values come from
        `reps` samples that are drawn from the fit, censored and truncated as the data were, and refitted.
        """
        return goodness_of_fit.run_tests(self._state, reps, seed)

    def bias_corrected(self, reps: int = 9999, seed: Seed = None) -> dict[str, float]:
        """The parameters minus their bias, as estimated by a parametric bootstrap of `reps` replicates."""
        bootstrap_theta = uncertainty.compute_bootstrap_estimates(self._state, reps, seed)
        corrected_params = bootstrap.correct_bias(self._state.solution, bootstrap_theta)
        return self.params | self._state.model.to_public_parameters(np.array(list(corrected_params.values())))

    # Output

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw one kind of plot and return its axes. With no `kind`, draw a panel of the plots that suit the fit."""
        from thetahat.api import plots  # Loads Matplotlib.

        return plots.build_fit_plots(self._state).draw(kind, ax, options)

    def report(self, path: str | PathLike[str], **options: Any) -> None:
        """Write a self-contained HTML file: estimates, notes, plots, goodness-of-fit tests and the derivation."""
        from thetahat.api import reports  # Loads Matplotlib.

        reports.write_fit_report(self._state, path, options)

    def to_json(self) -> str:
        """Strict JSON that `from_json` reads: infinities are "inf" and "-inf", and NaN is null."""
        state = self._state
        return stored_fits.serialize_fit(summary.build_summary(state), state.solution, state.dataset, state.context)

    def _build_printed_table(self) -> table_builders.Table:
        return table_builders.build_fit_table(summary.build_summary(self._state))


@suppress_float_warnings
class Likelihood:
    """The likelihood function of a family on a sample.

    Each method takes the free parameters by name, as numbers or as arrays that broadcast together. Outside
    the parameter space the likelihood is 0, and its derivatives are NaN.
    """

    @suppress_float_warnings
    def __init__(self, model: Model, dataset: Dataset, fixed_values: Mapping[str, float]) -> None:
        self._evaluator = LikelihoodEvaluator(model, dataset, fixed_values)

    def __repr__(self) -> str:
        evaluator = self._evaluator
        free_names = ", ".join(evaluator.free_names) or "no parameter"
        return f"Likelihood of {evaluator.model.name} in {free_names}, n = {evaluator.dataset.n:,.0f}"

    def __reduce__(self) -> tuple[Any, ...]:
        evaluator = self._evaluator
        return Likelihood, (evaluator.model, evaluator.dataset, evaluator.fixed_values)

    def __call__(self, /, **params: ArrayLike) -> Any:
        """The likelihood."""
        return _unwrap_scalar(np.exp(self._evaluator.compute_loglik(params)))

    def log(self, /, **params: ArrayLike) -> Any:
        """The log-likelihood."""
        return _unwrap_scalar(self._evaluator.compute_loglik(params))

    def score(self, /, **params: ArrayLike) -> Floats:
        """The gradient of the log-likelihood. Its last axis runs over the free parameters."""
        return self._evaluator.compute_score(params)

    def information(self, /, **params: ArrayLike) -> Floats:
        """The observed Fisher information, or negative Hessian. Its last two axes run over the free parameters."""
        return self._evaluator.compute_information(params)

    @functools.cached_property
    def expression(self) -> Any:
        """The likelihood as a SymPy expression, valid wherever all the data lie within the support."""
        return self._evaluator.build_expression()

    def fit(self, start: Mapping[str, float] | None = None, *, search: bool = True) -> Fit:
        """Maximise the likelihood, as `thetahat.fit` does. With sampling weights, the covariance is the sandwich."""
        model, dataset, fixed_values = self._evaluator.model, self._evaluator.dataset, self._evaluator.fixed_values
        context = CallContext(covariance="sandwich" if dataset.has_sampling_weights else "observed")
        return compute_fit(model, dataset, fixed_values, start, context, search)

    def plot(self, kind: str = "log", ax: Any = None, **options: Any) -> Any:
        """Draw the log-likelihood or the likelihood, with the estimate and its interval. Returns the axes."""
        from thetahat.api.plots.likelihoods import LikelihoodPlots  # Loads Matplotlib.

        return LikelihoodPlots(self._default_fit._state).draw(kind, ax, options)

    @functools.cached_property
    def _default_fit(self) -> Fit:
        return self.fit()


def compute_fit(
    model: Model, dataset: Dataset, fixed_values: Mapping[str, float], start: Any, context: CallContext, search: Any
) -> Fit:
    """Maximise from the user's `start`, and compute the covariance that `context` names."""
    solution = pipeline.fit_model(
        model, dataset, fixed_values, parse_start(model, start), validate_flag(search, "search")
    )
    if context.covariance != "observed":
        solution = replace_covariance(solution, dataset, context.covariance)
    return Fit(solution, dataset, fixed_values, context)


def _unwrap_scalar(values: Any) -> Any:
    return values if values.ndim else float(values)
