"""`simulate`: Monte Carlo studies of estimators."""

import functools
import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from thetahat.api.arguments import Seed, convert_to_list, make_unique_label, validate_level, validate_mapping
from thetahat.api.call_context import CallContext
from thetahat.api.family import resolve_model
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.api.parameter_values import parse_all_parameters, parse_fixed
from thetahat.api.printing import PrintableResult
from thetahat.api.study_results import StudyResults
from thetahat.core.arrays import Floats
from thetahat.core.errors import ModelError
from thetahat.core.progress import ProgressBar
from thetahat.inference.quantities import public_targets
from thetahat.inference.quantities.targets import Target
from thetahat.inference.resampling.replicates import convert_seed, validate_count
from thetahat.inference.simulation.experiment import Estimator, Experiment
from thetahat.inference.simulation.simulation_model import SimulationModel
from thetahat.models.model import Model
from thetahat.presentation import table_builders

_MAX_SAMPLE_SIZE = 10**7
_MAX_TOTAL_DRAWS = 10**12
_SUMMARY_COLUMNS = ("mean", "bias", "bias_se", "variance", "mse", "crlb", "coverage", "failed")
_UNPRINTED_COLUMNS = ("truth", "variance_se", "mse_se", "coverage_se")


@suppress_float_warnings
def simulate(
    family: Any,
    truth: Mapping[str, float],
    n: int | Sequence[int],
    *,
    reps: int = 10_000,
    seed: Seed = None,
    target: str | Sequence[str] | None = None,
    estimators: str | Sequence[str] | Mapping[str, Estimator] = "mle",
    fixed: Mapping[str, float] | None = None,
    censor: float | tuple[float | None, float | None] | None = None,
    level: float = 0.95,
) -> "Study":
    """Run a Monte Carlo study of the bias, variance, mean squared error and interval coverage of estimators.

    Args:
        family: A name, a `Family`, a mixture or a SciPy distribution.
        truth: The true parameters.
        n: The sample size, or several sizes.
        reps: The number of replicates for each sample size.
        seed: The same seed gives the same study, on any number of threads.
        target: The estimands: parameters, or expressions in them. By default each free parameter.
        estimators: "mle", "moments", or a dict from labels to those or to functions of a sample. A function
            returns a value for each target. With `censor` it also receives the event indicators.
        fixed: Parameters that the estimators treat as known. Their true values default to these.
        censor: A limit above which observations are right-censored, or a pair of limits (below, above).
        level: The confidence level of the profile likelihood intervals whose coverage is reported for the MLE.
    """
    model = resolve_model(family)
    fixed = validate_mapping(fixed, "fixed")
    truth = {**model.default_fixed, **fixed, **validate_mapping(truth, "truth")}
    true_model, true_values = parse_all_parameters(model, truth, "truth")
    distribution = true_model.build_distribution(true_values)
    trials = {model.trials_name: truth[model.trials_name]} if model.trials_name else {}
    _, fixed_values = parse_fixed(model, {**trials, **fixed})
    # One of a mixture's weights may have been implied by the others.
    truth = {name: float(truth[name]) if name in truth else distribution.params[name] for name in model.names}
    if not fixed_values:
        _require_components_in_order(model, truth)
    targets = _build_targets(model, target, truth, fixed_values)
    sizes = list(dict.fromkeys(validate_count(size, "n", maximum=_MAX_SAMPLE_SIZE) for size in np.ravel(n).tolist()))
    if len(fixed_values) == len(model.params) or not sizes:
        raise ModelError("A study needs a free parameter, and a sample size.")
    level = validate_level(level)
    reps = validate_count(reps, "reps", 2)
    entropy = convert_seed(seed)
    draw_count = reps * sum(sizes)
    if draw_count > _MAX_TOTAL_DRAWS:
        raise ModelError(f"A study draws at most {_MAX_TOTAL_DRAWS:,} values, and this one would draw {draw_count:,}.")

    simulation_model = SimulationModel(model, truth, distribution, fixed_values, _build_censoring_intervals(censor))
    experiment = Experiment(simulation_model, targets, _label_estimators(estimators), level)
    with ProgressBar("Simulating", reps * len(sizes)) as progress:
        accumulators = {
            (size, *key): accumulator
            for size in sizes
            for key, accumulator in experiment.simulate_errors(size, reps, entropy, progress).items()
        }
    description = f"{model.name} with {', '.join(f'{name} = {value:g}' for name, value in truth.items())}"
    return Study(
        StudyResults(description, reps, level, accumulators, functools.cache(experiment.compute_cramer_rao_bounds))
    )


@suppress_float_warnings
class Study(PrintableResult):
    """The simulated sampling distributions of estimators.

    Attributes:
        reps: The number of replicates for each sample size.
        level: The nominal level of the confidence intervals.
    """

    def __init__(self, results: StudyResults) -> None:
        self._results = results
        self.reps = results.reps
        self.level = results.level

    def __reduce__(self) -> tuple[Any, ...]:
        # The experiment may hold lambdas, so its bounds are pickled instead.
        bounds = self._results.get_bounds()
        return Study, (self._results._replace(get_bounds=functools.partial(dict, bounds)),)

    @property
    def estimates(self) -> dict[tuple[int, str, str], Floats]:
        """For each (n, estimator, target), the estimates from the first million replicates. NaN marks a failure."""
        accumulators = self._results.accumulators
        return {key: np.concatenate(accumulator.stored_estimates) for key, accumulator in accumulators.items()}

    @property
    def notes(self) -> list[str]:
        """Remarks on failed replicates, and on statistics that do not apply."""
        accumulators = self._results.accumulators.values()
        notes = []
        if any(accumulator.failure_count for accumulator in accumulators):
            notes.append("Samples with no finite estimate are counted under failed. The other figures leave them out.")
        if any(0 < accumulator.interval_count < self.reps for accumulator in accumulators):
            notes.append("Coverage is among the samples that have an interval.")
        if any(map(math.isnan, self._results.get_bounds().values())):
            notes.append("The Cramér-Rao bound does not apply, because the model is not regular at this truth.")
        return notes

    def table(self) -> Any:
        """A data frame with a row for each n, estimator and target. The _se columns are Monte Carlo standard errors."""
        return CallContext().build_table(self._compute_columns())

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw "sampling", "bias", "mse" or "coverage", or with no `kind` a panel. Returns the axes."""
        from thetahat.api.plots.studies import StudyPlots  # Loads Matplotlib.

        return StudyPlots(self._results).draw(kind, ax, options)

    def report(self, path: str | PathLike[str], **options: Any) -> None:
        """Write a self-contained HTML file: the table, its notes and its plots."""
        from thetahat.api import reports  # These load Matplotlib.
        from thetahat.api.plots.studies import StudyPlots

        reports.write_study_report(self._build_printed_table, StudyPlots(self._results), path, options)

    def _build_printed_table(self) -> table_builders.Table:
        columns = self._compute_columns()
        printed_columns = {name: columns[name] for name in ("estimator", "target", "n", *_SUMMARY_COLUMNS)}
        printed_columns["bias_se"] = [f"{value:.2g}" for value in columns["bias_se"]]
        printed_columns["coverage"] = ["" if math.isnan(value) else f"{value:.3f}" for value in columns["coverage"]]
        heading = (
            f"{self.reps:,} samples from {self._results.description}; "
            f"coverage is of {100 * self.level:g}% profile intervals"
        )
        return table_builders.build_table([heading], printed_columns, self.notes, text_column_count=2)

    def _compute_columns(self) -> dict[str, list[Any]]:
        bounds = self._results.get_bounds()
        rows: list[dict[str, Any]] = [
            {
                "n": n,
                "estimator": estimator,
                "target": target,
                "truth": accumulator.true_value,
                "failed": accumulator.failure_count,
                "crlb": bounds[target] / n,
                **accumulator.compute_summary(),
            }
            for (n, estimator, target), accumulator in self._results.accumulators.items()
        ]
        column_names = ("n", "estimator", "target", *_SUMMARY_COLUMNS, *_UNPRINTED_COLUMNS)
        return {name: [row[name] for row in rows] for name in column_names}


def _require_components_in_order(model: Model, truth: Mapping[str, float]) -> None:
    """Fits number the components of one family by their medians. A truth in another order would look like bias."""
    theta = np.array([truth[name] for name in model.params])
    order = model.order_components(theta, truth.get(model.trials_name or "", 0))
    if any(i > j and model.components[i] is model.components[j] for i, j in itertools.combinations(order, 2)):
        raise ModelError("truth must number the components in order of their medians, as each fit will.")


def _build_targets(
    model: Model, target: str | Sequence[str] | None, truth: Mapping[str, float], fixed_values: Mapping[str, float]
) -> list[Target]:
    """The distinct estimands of the `target` argument, or by default the free parameters."""
    if isinstance(target, str):
        expressions: Sequence[str] = [target]
    else:
        expressions = target or [name for name in model.params if name not in fixed_values]
    trials = truth.get(model.trials_name or "")
    return [public_targets.build_public_target(model, expression, trials) for expression in dict.fromkeys(expressions)]


def _label_estimators(estimators: Any) -> dict[str, Estimator]:
    """Validate the `estimators` argument, and return the estimators by unique labels."""
    estimators_by_label: dict[str, Estimator] = {}
    if isinstance(estimators, Mapping):
        estimators_by_label = {str(label): estimator for label, estimator in estimators.items()}
    else:
        for estimator in convert_to_list(estimators):
            if estimator not in estimators_by_label.values():
                name = str(getattr(estimator, "__name__", estimator))  # Not unique: all lambdas have the same name.
                estimators_by_label[make_unique_label(name, estimators_by_label)] = estimator
    is_valid = [callable(estimator) or estimator in ("mle", "moments") for estimator in estimators_by_label.values()]
    if not is_valid or not all(is_valid):
        raise ModelError("An estimator is 'mle', 'moments' or a function of a sample.")
    return estimators_by_label


def _build_censoring_intervals(censor: Any) -> Floats:
    """The intervals within which values are censored, as rows of (lower, upper). There are at most two."""
    limits = censor if isinstance(censor, tuple | list) else (None, censor)
    if len(limits) != 2 or not all(limit is None or isinstance(limit, numbers.Real) for limit in limits):
        raise ModelError("censor is a number, or a pair (below, above) with None for no limit.")
    left_limit = -math.inf if limits[0] is None else limits[0]
    right_limit = math.inf if limits[1] is None else limits[1]
    if not left_limit < right_limit:
        raise ModelError("The first limit in censor must be below the second.")
    intervals = np.array([[-math.inf, left_limit], [right_limit, math.inf]])
    return np.asarray(intervals[intervals[:, 0] < intervals[:, 1]])
