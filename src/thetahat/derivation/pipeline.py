"""The stages of a derivation, run in order under one time limit. A stage that times out is omitted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from thetahat.derivation import worker
from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.estimators.information import FisherInformation, derive_information
from thetahat.derivation.estimators.likelihood import build_likelihood_steps, build_model_step
from thetahat.derivation.estimators.maximum_likelihood import MaximumLikelihood, derive_mle, select_explicit_formulas
from thetahat.derivation.estimators.method_of_moments import MomentEstimators, derive_moment_estimators
from thetahat.derivation.estimators.properties import EstimatorProperties, EstimatorSpec, derive_properties
from thetahat.derivation.estimators.sufficiency import Sufficiency, find_sufficient_statistics
from thetahat.derivation.estimators.verification import compare_with_numerical_fit
from thetahat.derivation.expectations.normalization import evaluate_normalizing_constant
from thetahat.derivation.steps import Step, Verdicts, make_notation, make_sentence
from thetahat.family.declaration import Family

Result = TypeVar("Result")

_NO_ESTIMATOR = MaximumLikelihood("implicit", {})


class TimeBudget:
    """A time limit that is shared by several stages. `notes` describes each stage that did not complete."""

    def __init__(self, time_limit: float) -> None:
        self._stage_timeout = time_limit / 2  # One stage must not use up the time of all the others.
        self._deadline = worker.get_call_seconds() + time_limit
        self.notes: list[str] = []

    def run_stage(self, description: str, function: Callable[..., Result], *arguments: Any, default: Result) -> Result:
        """Call `function` in a worker process. If the call does not complete, add a note and return `default`."""
        timeout = min(self._stage_timeout, self._deadline - worker.get_call_seconds())
        try:
            return worker.call_with_timeout(timeout, function, *arguments)
        except worker.IncompleteCallError as reason:
            self.notes.append(f"{description} was cut short: {reason}.")
            return default


@dataclass
class DerivationResult:
    model: SymbolicModel
    mle: MaximumLikelihood
    sufficient_statistics: tuple[Expression, ...] | None
    information: FisherInformation
    moment_estimators: dict[Expression, Expression]
    properties: dict[Expression, EstimatorProperties]  # For every unknown.
    steps: list[Step]
    notes: list[str]


def run_derivation(
    family: Family, model: SymbolicModel, fixed: Mapping[str, float], time_limit: float
) -> DerivationResult:
    """Derive everything for `model`, and verify the estimator against numerical fits of `family` with `fixed`."""
    budget = TimeBudget(time_limit)
    if not family.is_normalized:
        model = budget.run_stage(
            "The search for the normalising constant", evaluate_normalizing_constant, model, default=model
        )
    likelihood_steps: list[Step] = budget.run_stage(
        "Writing down the likelihood", build_likelihood_steps, model, default=[]
    )
    mle = budget.run_stage("The search for the estimator", derive_mle, model, default=_NO_ESTIMATOR)
    information = budget.run_stage("The Fisher information", derive_information, model, default=FisherInformation())
    properties = _derive_mle_properties(budget, model, mle, information)
    sufficiency = budget.run_stage(
        "The search for sufficient statistics", find_sufficient_statistics, model, default=Sufficiency()
    )
    moments = budget.run_stage("The method of moments", derive_moment_estimators, model, default=MomentEstimators({}))

    notes = budget.notes
    mle_steps = list(mle.steps)
    if mle.formulas:
        agreements = compare_with_numerical_fit(family, model, fixed, mle)
        if all(agreements):
            mle_steps[-1] = _append_verification(mle_steps[-1], sample_count=len(agreements))
        else:
            notes.append("Algebra gave an estimator that the numerical fit contradicts, so it is withheld. Use `fit`.")
            mle = _NO_ESTIMATOR
            mle_steps = []
            properties = {}

    steps = [
        build_model_step(model),
        *likelihood_steps,
        *mle_steps,
        sufficiency.step,
        *information.steps,
        *_build_property_steps(model, properties),
        moments.step,
    ]
    implicit_properties = EstimatorProperties(verdicts=Verdicts(consistent=mle.is_consistent))
    return DerivationResult(
        model,
        mle,
        sufficiency.statistics,
        information,
        moments.formulas,
        properties={param: properties.get(param, implicit_properties) for param in model.unknowns},
        steps=[step for step in steps if step is not None],
        notes=notes,
    )


def _derive_mle_properties(
    budget: TimeBudget, model: SymbolicModel, mle: MaximumLikelihood, information: FisherInformation
) -> dict[Expression, EstimatorProperties]:
    """Run one stage for each unknown whose estimator is explicit."""
    return {
        param: budget.run_stage(
            f"The study of the estimator of {param}",
            derive_properties,
            model,
            EstimatorSpec(formula, param, [model.sample], make_notation("hat", param)),
            information.inverse,
            default=EstimatorProperties(),
        )
        for param, formula in select_explicit_formulas(model, mle.formulas).items()
    }


def _append_verification(step: Step, sample_count: int) -> Step:
    if sample_count == 0:
        text = "This could not be checked: the numerical fit found no maximum on the simulated samples."
    else:
        noun = "sample" if sample_count == 1 else "samples"
        text = f"Checked against the numerical fit on {sample_count} simulated {noun}."
    return Step(step.title, (*step.lines, make_sentence(text)))


def _build_property_steps(model: SymbolicModel, properties: dict[Expression, EstimatorProperties]) -> list[Step]:
    steps = []
    for param, param_properties in properties.items():
        if param_properties.lines:
            title = f"Bias and variance for {param}" if len(model.unknowns) > 1 else "Bias and variance"
            steps.append(Step(title, param_properties.lines))
    return steps
