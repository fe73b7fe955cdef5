"""Estimators derived step by step, with their properties."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from thetahat.api.family import resolve_model
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.core.errors import DataError, ModelError
from thetahat.data import validation
from thetahat.derivation.estimators.evaluation import evaluate_estimators, validate_param_values
from thetahat.derivation.estimators.information import Normal, compute_cramer_rao_bound
from thetahat.derivation.estimators.maximum_likelihood import select_explicit_formulas
from thetahat.derivation.estimators.parsing import parse_estimator, parse_target
from thetahat.derivation.estimators.properties import EstimatorProperties, EstimatorSpec, derive_properties
from thetahat.derivation.model_builder import build_symbolic_model
from thetahat.derivation.pipeline import DerivationResult, TimeBudget, run_derivation
from thetahat.derivation.steps import Step, Verdicts, make_formula, make_sentence
from thetahat.family.declaration import Family
from thetahat.family.textbook_form import build_textbook_density
from thetahat.presentation import derivation as display

Expression = Any

_DEFAULT_TIME_LIMIT = 16.0  # Seconds.


def derive(
    family: Any,
    *,
    known: str | Iterable[str] = (),
    fixed: Mapping[str, float] | None = None,
    time_limit: float = _DEFAULT_TIME_LIMIT,
) -> "Derivation":
    """Derive a family's maximum likelihood estimator step by step, with its properties.

    Args:
        family: A name from `families()`, or a `Family`.
        known: Parameters that are known but stay as symbols. A binomial's `trials` always is.
        fixed: Parameters to replace by numbers.
        time_limit: Seconds for all the algebra. What does not finish is None, and `notes` says so.

    Raises:
        ModelError: A name or a value is wrong, or no parameter is left to estimate.
    """
    if not isinstance(time_limit, numbers.Real) or not 0 < time_limit < math.inf:
        raise ModelError(f"time_limit must be a positive number of seconds, not {time_limit!r}.")
    model = resolve_model(family)
    if not model.family:
        raise ModelError(
            "A derivation needs a formula of one family. Type the density into a Family, or name a built-in one. "
            "For a mixture, which has no estimator in closed form, derive that of a component."
        )
    known_names = [known] if isinstance(known, str) else list(known or ())
    return derive_for_family(model.family, known_names, fixed, time_limit)


def derive_for_family(
    family: Family, known: list[str], fixed: Mapping[str, float] | None = None, time_limit: float = _DEFAULT_TIME_LIMIT
) -> "Derivation":
    """Derive the estimator for a single family that has a formula. The arguments are those of `derive`."""
    density = family.density or build_textbook_density(family)
    fixed_values = validate_param_values(dict(density.params), fixed, "fixed")
    known_names = [*known, family.trials_name] if family.trials_name else known
    symbolic_model = build_symbolic_model(density, known_names, fixed_values, timeout=time_limit / 4)
    title = f"Maximum likelihood for {_describe_family(family)}"
    return Derivation(title, run_derivation(family, symbolic_model, fixed_values, time_limit), time_limit)


def _describe_family(family: Family) -> str:
    if not family.density:
        return family.description
    return "a typed density" if family.name == "custom" else family.name


class _PrintableSteps:
    """Steps that print in a terminal, in a notebook, in Markdown and in LaTeX."""

    def __init__(self, title: str, steps: Iterable[Step], notes: Iterable[str], sample_size_name: str) -> None:
        self.steps = tuple(steps)
        self.notes = tuple(notes)
        self._document = display.DerivationDocument(title, self.steps, self.notes, sample_size_name)

    def __repr__(self) -> str:
        return display.render_text(self._document)

    def markdown(self) -> str:
        return display.render_markdown(self._document)

    def latex(self) -> str:
        """A fragment, for a document that loads amsmath."""
        return display.render_latex(self._document)

    def _repr_markdown_(self) -> str:
        return self.markdown()


@suppress_float_warnings
class Derivation(_PrintableSteps):
    """The result of `derive`. Formulas are SymPy expressions; None stands for whatever was not established.

    Attributes:
        kind: "closed", "order_statistic" or "implicit".
        estimator: The maximum likelihood estimator of each unknown parameter.
        equations: The score equations to solve numerically, if the kind is "implicit".
        moments: The method-of-moments estimator of each.
        sufficient: Statistics that are jointly sufficient.
        information: The Fisher information in one observation, as a matrix in the parameters' order.
        crlb: The Cramér-Rao bound for each parameter.
        asymptotic: The `mean` and `covariance` of the estimator's asymptotic normal distribution.
        bias, variance, mse: Exact, in the parameters and the sample size.
        conditions: The inequalities, such as n > 2, under which those three hold.
        verdicts: For each parameter, `unbiased`, `consistent`, `attains_bound` and `mvue`.
        symbols: The symbols in all these formulas, by name.
        notes: The stages that timed out or failed, and any estimator that was withheld.
    """

    def __init__(self, title: str, result: DerivationResult, time_limit: float) -> None:
        model = result.model
        super().__init__(title, result.steps, result.notes, model.n.name)
        self._model = model
        self._inverse_information = result.information.inverse
        self._time_limit = time_limit

        def key_by_name(values: Mapping[Expression, Any]) -> dict[str, Any]:
            return {param.name: values.get(param) for param in model.unknowns}

        properties_by_name = {param.name: result.properties[param] for param in model.unknowns}
        self.kind = result.mle.kind
        self.estimator = key_by_name(select_explicit_formulas(model, result.mle.formulas))
        self.equations = result.mle.equations
        self.moments = key_by_name(result.moment_estimators)
        self.sufficient = result.sufficient_statistics
        self.information = result.information.matrix
        self.crlb = key_by_name(result.information.cramer_rao_bounds)
        self.asymptotic: Normal | None = result.information.asymptotic_distribution
        self.bias = {name: properties.bias for name, properties in properties_by_name.items()}
        self.variance = {name: properties.variance for name, properties in properties_by_name.items()}
        self.mse = {name: properties.mse for name, properties in properties_by_name.items()}
        self.conditions = {name: properties.conditions for name, properties in properties_by_name.items()}
        self.verdicts = {name: properties.verdicts for name, properties in properties_by_name.items()}
        self.symbols = {symbol.name: symbol for symbol in (*model.ranges, model.n)}

    def evaluate(
        self, x: Any, *, known: Mapping[str, float] | None = None, method: str = "likelihood"
    ) -> dict[str, float]:
        """The estimators on a sample. `known` gives the known parameters, and `method` may be "moments"."""
        if method not in ("likelihood", "moments"):
            raise ModelError(f"method must be 'likelihood' or 'moments', not {method!r}.")
        formulas = self.estimator if method == "likelihood" else self.moments
        if implicit_names := [name for name, formula in formulas.items() if formula is None]:
            raise ModelError(
                f"There is no formula for {' or '.join(implicit_names)}. Use fit for a numerical estimate."
            )
        dataset = validation.read_dataset(x)
        if dataset.response.upper is not dataset.response.lower:
            raise DataError("The formulas are for exact values. Use fit for censored data.")
        return evaluate_estimators(self._model, formulas, dataset, known, is_mle=method == "likelihood")

    def bound(self, target: str) -> Expression | None:
        """The Cramér-Rao bound for a function of the parameters, such as "1/theta"; None if none applies."""
        target_formula = parse_target(self._model, target)
        if self._inverse_information is None:
            return None
        bound = compute_cramer_rao_bound(self._model, self._inverse_information, target_formula)
        return TimeBudget(self._time_limit).run_stage("Simplification", self._model.simplify, bound, default=bound)

    def analyze(self, estimator: str, target: str | None = None) -> "Analysis":
        """The exact bias, variance and mean squared error of your own estimator, with verdicts.

        Args:
            estimator: A formula in n and in sum, mean, var, sd, min, max, median and prod of x, such as
                "sum((x - mean(x))^2)/(n - 1)". x1, x2, ... are independent samples of sizes n1, n2, ...
            target: The function of the parameters that it estimates. With one unknown, that by default.
        """
        estimator_spec = parse_estimator(self._model, estimator, target)
        budget = TimeBudget(self._time_limit)
        properties = budget.run_stage(
            "The analysis",
            derive_properties,
            self._model,
            estimator_spec,
            self._inverse_information,
            default=EstimatorProperties(),
        )
        return Analysis(estimator_spec, properties, budget.notes, self._model.n.name)


class Analysis(_PrintableSteps):
    """An estimator's exact `bias`, `variance` and `mse`, its `crlb`, and `verdicts`, as in a `Derivation`."""

    def __init__(
        self,
        estimator_spec: EstimatorSpec,
        properties: EstimatorProperties,
        notes: Iterable[str],
        sample_size_name: str,
    ) -> None:
        definition_lines = (
            make_sentence("To estimate {}, take", estimator_spec.target),
            make_formula(estimator_spec.label, "=", estimator_spec.estimator),
        )
        steps = [Step("Estimator", definition_lines)]
        if properties.lines:
            steps.append(Step("Bias and variance", properties.lines))
        super().__init__("Analysis of an estimator", steps, notes, sample_size_name)
        self.estimator = estimator_spec.estimator
        self.target = estimator_spec.target
        self.bias = properties.bias
        self.variance = properties.variance
        self.mse = properties.mse
        self.crlb = properties.cramer_rao_bound
        self.conditions = properties.conditions
        self.verdicts: Verdicts = properties.verdicts
