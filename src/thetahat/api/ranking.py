"""`compare`: model selection by an information criterion."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from thetahat.api.arguments import convert_to_list, make_unique_label, validate_mapping
from thetahat.api.call_context import CallContext
from thetahat.api.family import resolve_model
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.api.printing import PrintableResult
from thetahat.api.problem_builder import build_problem_inputs, has_formulas, parse_formulas, read_responses
from thetahat.api.results import Fit
from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, Error, ModelError, NoMaximumError
from thetahat.core.messages import Message, Snippet
from thetahat.core.progress import ProgressBar
from thetahat.data.dataset import Dataset
from thetahat.data.validation import ResponseSpec
from thetahat.estimation import pipeline
from thetahat.inference.hypothesis import candidate_families
from thetahat.models.model import Model
from thetahat.presentation import table_builders

if TYPE_CHECKING:
    from thetahat.api.plots.rankings import RankingPlots

_CRITERIA: dict[str, Callable[[Fit], float]] = {
    "aic": lambda fit: fit.aic,
    "aicc": lambda fit: fit.aicc,
    "bic": lambda fit: fit.bic,
}
_CRITERION_LABELS = {"aic": "AIC", "aicc": "AICc", "bic": "BIC"}
_TIE_DECIMALS = 6  # Criteria that agree to this many decimals are tied, and the smaller model ranks first.
_MAX_QUOTED_FAILURES = 3


@suppress_float_warnings
def compare(
    x: Any,
    families: Iterable[Any] | None = None,
    *,
    data: Any = None,
    event: Any = None,
    weights: Any = None,
    truncate: tuple[Any, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    formulas: Mapping[str, str] | None = None,
    missing: Literal["raise", "drop"] = "raise",
    criterion: Literal["aicc", "aic", "bic"] = "aicc",
    discrete: bool | None = None,
) -> "Ranking":
    """Fit several families to one sample, and rank them. The other arguments are those of `fit`.

    Args:
        families: Names, `Family` objects, mixtures or SciPy distributions. By default, every built-in family whose
            support suits the data.
        fixed: Values for every family that has a parameter of that name, such as a binomial's `trials`.
        formulas: Formulas for every family that has a parameter of that name. A family that lacks the parameter is
            listed in `failures`, unless the same formula is given for one that it has, as in
            `{"scale": "age", "mu": "age"}`.
        criterion: The information criterion to rank by.
        discrete: Whether the data are counts. By default, integers are counts if they are small or have many ties.
    """
    if criterion not in ("aicc", "aic", "bic"):
        raise ModelError(f"criterion must be 'aicc', 'aic' or 'bic', not {criterion!r}.")
    if isinstance(x, list | tuple) and x and isinstance(x[0], Fit):
        raise ModelError(
            "compare takes data, and fits the families itself. To test one fit within another, use lrtest."
        )
    fixed = validate_mapping(fixed, "fixed")
    design = parse_formulas(formulas, data) if has_formulas(formulas) else None
    formula_texts = design.texts if design else {}
    response_spec = ResponseSpec(x, event, weights, truncate, fixed.get("trials"), missing)
    dataset = read_responses(response_spec, data, design)  # Read once, so that all families are ranked on these rows.
    models, notes = _list_candidates(families, dataset, discrete)
    _require_used_names(models, fixed, formula_texts)
    context = CallContext(x if data is None else data, x=x)

    def fit_candidate(candidate: Model) -> Fit:
        candidate_formulas = _select_formulas(candidate, formula_texts)
        candidate_fixed = _select_fixed(candidate, fixed, formula_texts)
        inputs = build_problem_inputs(
            candidate, response_spec, data, candidate_fixed, candidate_formulas, dataset=dataset
        )
        return Fit(pipeline.fit_model(*inputs, {}), inputs.dataset, inputs.fixed_values, context)

    fits, failures = _fit_candidates(models, fit_candidate)
    return Ranking(fits, failures, criterion, notes + dataset.notes, context)


def _list_candidates(families: Any, dataset: Dataset, discrete: bool | None) -> tuple[list[Model], list[str]]:
    """The distinct models to fit, and notes on how they were chosen."""
    if families is None:
        models, notes = candidate_families.list_candidate_models(dataset, discrete)
    else:
        models = list(dict.fromkeys(map(resolve_model, convert_to_list(families))))
        notes = []
    if not models:
        raise ModelError("families is empty. Leave it out to try all that suit the data.")
    if len({model.support.is_discrete for model in models}) > 1:
        raise ModelError(
            "Give families that are all for counts or all continuous: a mass cannot be ranked against a density."
        )
    return models, notes


def _list_parameter_names(model: Model) -> tuple[str, ...]:
    """The trials, the internal parameters and the public parameters."""
    return (*model.names, *model.parameter_map.names)


def _require_used_names(models: list[Model], fixed: Mapping[str, Any], formulas: Mapping[str, str]) -> None:
    """Raise for an entry of `formulas` or `fixed` that applies to none of the models."""
    if unused_names := formulas.keys() - {name for model in models for name in _list_parameter_names(model)}:
        raise ModelError(
            Snippet("formulas"), f" names {min(map(str, unused_names))!r}, which none of the families has."
        )
    if unused_names := fixed.keys() - {name for model in models for name in _select_fixed(model, fixed, formulas)}:
        raise ModelError(f"fixed names {min(unused_names)!r}, which none of the families has.")


def _select_fixed(model: Model, fixed: Mapping[str, Any], formulas: Mapping[str, str]) -> dict[str, Any]:
    """The entries of `fixed` for the model's parameters, and for the coefficients of those that have a formula."""
    parameter_names = _list_parameter_names(model)
    coefficient_prefixes = tuple(f"{name}." for name in parameter_names if name in formulas)
    return {
        name: value for name, value in fixed.items() if name in parameter_names or name.startswith(coefficient_prefixes)
    }


def _select_formulas(model: Model, formulas: Mapping[str, str]) -> dict[str, str]:
    """The formulas of the model's parameters. Raises if the model would be ranked without one of the formulas.

    Families name their parameters differently, so one formula may be given for several names, such as scale and mu.
    """
    parameter_names = _list_parameter_names(model)
    selected = {name: text for name, text in formulas.items() if name in parameter_names}
    for name, text in formulas.items():
        if text not in selected.values():
            raise ModelError(
                f"It has no parameter {name} for the formula {text!r}. "
                f"To rank it, also give that formula for {' or '.join(model.parameter_map.names)}."
            )
    return selected


def _fit_candidates(
    models: list[Model], fit_candidate: Callable[[Model], Fit]
) -> tuple[dict[str, Fit], dict[str, str]]:
    """The fits and the error messages, each by a unique label. Raises if no model can be fitted."""
    fits: dict[str, Fit] = {}
    failures: dict[str, str] = {}
    error_type: type[Error] = DataError
    with ProgressBar("Fitting", len(models)) as progress:
        for model in models:
            label = make_unique_label(model.name, [*fits, *failures])
            try:
                fits[label] = fit_candidate(model)
            except Error as error:
                failures[label] = error.message
                error_type = NoMaximumError if isinstance(error, NoMaximumError) else DataError
            progress.advance(1)
    if not fits:
        reasons = [Message(f" {label}: ", message) for label, message in failures.items()]
        raise error_type("No family could be fitted.", *reasons[:_MAX_QUOTED_FAILURES])
    return fits, failures


@suppress_float_warnings
class Ranking(PrintableResult):
    """Fitted families, sorted by an information criterion.

    Attributes:
        fits: Each family's `Fit` by name, the best first.
        criterion: "aicc", "aic" or "bic".
    """

    def __init__(
        self, fits: dict[str, Fit], failures: dict[str, str], criterion: str, notes: list[str], context: CallContext
    ) -> None:
        self._notes = list(notes)
        if criterion == "aicc":
            is_infinite = [math.isinf(fit.aicc) for fit in fits.values()]
            if all(is_infinite):
                criterion = "aic"
                self._notes.append("The sample is too small for AICc, so the ranking is by AIC.")
            elif any(is_infinite):
                self._notes.append("AICc is infinite where the sample does not exceed a family's parameters by two.")

        def compute_sort_key(label: str) -> tuple[float, int, float]:
            fit = fits[label]
            return round(_CRITERIA[criterion](fit), _TIE_DECIMALS), fit._state.free_count, -fit.loglik

        self.fits = {label: fits[label] for label in sorted(fits, key=compute_sort_key)}
        self._failures = failures
        self.criterion = criterion
        self._context = context

    @property
    def best(self) -> Fit:
        """The fit with the lowest criterion."""
        return next(iter(self.fits.values()))

    @property
    def failures(self) -> dict[str, str]:
        """The error message of each family that could not be fitted."""
        return {label: self._context.format_message(message) for label, message in self._failures.items()}

    @functools.cached_property
    def notes(self) -> list[str]:
        """Remarks on the comparison, including any lack of fit of the best family."""
        best = self.best._state
        lack_of_fit_notes = candidate_families.list_lack_of_fit_notes(best.solution, best.dataset, best.fixed_values)
        return list(map(self._context.format_message, [*lack_of_fit_notes, *self._notes]))

    def table(self) -> Any:
        """A data frame with a row for each family, its difference `delta` from the best and its Akaike `weight`."""
        return self._context.build_table(self._compute_columns())

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw "criterion", or the `top` families against the data, or with no `kind` both. Returns the axes.

        With formulas, the families are compared by their quantile residuals, in a "qq" or a "pp" plot.
        """
        return self._build_plots().draw(kind, ax, options)

    def report(self, path: str | PathLike[str], **options: Any) -> None:
        """Write a self-contained HTML file: the ranking, its notes and its plots, and the report of the best fit."""
        from thetahat.api import reports  # Loads Matplotlib.

        reports.write_ranking_report(self._build_printed_table, self._build_plots(), self.best._state, path, options)

    def _build_plots(self) -> "RankingPlots":
        from thetahat.api.plots.rankings import RankingPlots  # Loads Matplotlib.

        states = {label: fit._state for label, fit in self.fits.items()}
        deltas = self._compute_deltas().tolist()
        return RankingPlots(states, deltas, _CRITERION_LABELS[self.criterion], self._context.variable_name)

    def _build_printed_table(self) -> table_builders.Table:
        columns = self._compute_columns()
        criterion_label = _CRITERION_LABELS[self.criterion]
        printed_columns = {"family": columns["family"]}
        if any(status != "ok" for status in columns["status"]):
            printed_columns["status"] = ["" if status == "ok" else status for status in columns["status"]]
        text_column_count = len(printed_columns)
        printed_columns["k"] = columns["k"]
        for name, label in (("loglik", "log-likelihood"), (self.criterion, criterion_label), ("delta", "difference")):
            printed_columns[label] = [f"{value:z.2f}" for value in columns[name]]
        printed_columns["weight"] = [f"{weight:.3f}" for weight in columns["weight"]]
        failure_notes = [f"{label} could not be fitted. {message}" for label, message in self.failures.items()]
        heading = [f"Families by {criterion_label}, best first", f"n = {self.best.n:,}", *self._describe_formulas()]
        return table_builders.build_table(
            heading, printed_columns, self.notes + failure_notes, text_column_count=text_column_count
        )

    def _describe_formulas(self) -> list[str]:
        """A line for each linear predictor, which names its families unless all have it."""
        labels_by_predictor: dict[str, list[str]] = {}
        for label, fit in self.fits.items():
            for predictor in fit._state.model.format_predictors():
                labels_by_predictor.setdefault(predictor, []).append(label)
        return [
            predictor if len(labels) == len(self.fits) else f"{predictor} ({', '.join(labels)})"
            for predictor, labels in labels_by_predictor.items()
        ]

    def _compute_deltas(self) -> Floats:
        """Each family's criterion minus the lowest."""
        criteria = np.array([_CRITERIA[self.criterion](fit) for fit in self.fits.values()])
        return np.asarray(criteria - criteria.min())

    def _compute_columns(self) -> dict[str, list[Any]]:
        fits = self.fits.values()
        deltas = self._compute_deltas()
        relative_likelihoods = np.exp(-deltas / 2)
        return {
            "family": list(self.fits),
            "k": [fit._state.free_count for fit in fits],
            "loglik": [fit.loglik for fit in fits],
            **{name: [get_criterion(fit) for fit in fits] for name, get_criterion in _CRITERIA.items()},
            "delta": deltas.tolist(),
            "weight": (relative_likelihoods / relative_likelihoods.sum()).tolist(),
            "status": [fit.status for fit in fits],
        }
