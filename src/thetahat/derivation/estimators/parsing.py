"""Parsing of a user's estimator, and of the function of the parameters that it estimates."""

import re
from collections.abc import Callable

import sympy

from thetahat.core.errors import ModelError
from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.sample import SymbolicSample
from thetahat.derivation.algebra.statistics import Expression, Largest, Mean, Median, Product, Smallest
from thetahat.derivation.algebra.terms import depends_on
from thetahat.derivation.estimators.properties import EstimatorSpec
from thetahat.derivation.steps import make_notation
from thetahat.expressions.parsing.user_parser import parse_expression

_Function = Callable[..., Expression]


def parse_target(model: SymbolicModel, text: str | None) -> Expression:
    """Parse a function of the parameters. None stands for the only unknown."""
    if text is None:
        if len(model.unknowns) > 1:
            raise ModelError(f"Say what is being estimated, as in target='{model.unknowns[-1]}'.")
        return model.unknowns[0]
    target = parse_expression(text, {param.name: param for param in model.ranges})
    if not depends_on(target, model.unknowns):
        raise ModelError(f"{text} does not depend on {' or '.join(map(str, model.unknowns))}, so it is known.")
    return target


def parse_estimator(model: SymbolicModel, text: str, target_text: str | None) -> EstimatorSpec:
    """Parse a formula in statistics of x, or of independent samples x1, x2, ... of sizes n1, n2, ..."""
    samples = [model.sample, *_find_numbered_samples(model, str(text))]
    symbols = [*model.ranges, *(symbol for sample in samples for symbol in sample)]
    estimator = parse_expression(text, {symbol.name: symbol for symbol in symbols}, _build_statistic_functions(samples))
    for x, _ in samples:
        if depends_on(estimator, [x]):
            raise ModelError(f"{x} is a whole sample. Summarise it, as in mean({x}) or max({x}).")
    for param in model.unknowns:
        if depends_on(estimator, [param]):
            raise ModelError(
                f"An estimator cannot use the unknown {param}. If it is known, derive with known=['{param}']."
            )
    used_samples = [sample for sample in samples if estimator.has(*sample)] or [model.sample]
    return EstimatorSpec(estimator, parse_target(model, target_text), used_samples, make_notation("estimator"))


def _find_numbered_samples(model: SymbolicModel, text: str) -> list[SymbolicSample]:
    """Return a sample for each k for which `text` mentions xk or nk, unless a parameter has one of those names."""
    param_names = {param.name for param in model.ranges}
    suffixes = sorted(set(re.findall(rf"(?<![A-Za-z_])[x{model.n}](\d+)", text)))
    return [
        SymbolicSample(*(sympy.Symbol(f"{symbol}{suffix}", **symbol.assumptions0) for symbol in model.sample))
        for suffix in suffixes
        if param_names.isdisjoint((f"x{suffix}", f"{model.n}{suffix}"))
    ]


def _build_statistic_functions(samples: list[SymbolicSample]) -> dict[str, _Function]:
    """Return the functions that an estimator's formula may call, by name."""

    def bind_sample(build_statistic: Callable[[Expression, SymbolicSample], Expression]) -> _Function:
        """Wrap `build_statistic` so that it gets the one sample that its argument mentions."""

        def apply_statistic(*terms: Expression) -> Expression:
            used_samples = [sample for sample in samples if any(depends_on(term, [sample.x]) for term in terms)]
            if len(terms) != 1 or len(used_samples) != 1:
                raise ModelError("A statistic takes one formula, in exactly one sample, as in mean(x^2).")
            return build_statistic(terms[0], used_samples[0])

        return apply_statistic

    def overload_extreme(statistic_type: Expression, elementwise_function: Expression) -> _Function:
        """max and min reduce over the sample with one argument, and compare their arguments with several."""
        apply_statistic = bind_sample(lambda term, sample: statistic_type(term, sample.x))
        return lambda *terms: apply_statistic(*terms) if len(terms) == 1 else elementwise_function(*terms)

    standard_deviation = bind_sample(lambda term, sample: sympy.sqrt(_build_sample_variance(term, sample)))
    return {
        "sum": bind_sample(lambda term, sample: sample.build_sum(term)),
        "mean": bind_sample(lambda term, sample: Mean(term, sample.x)),
        "prod": bind_sample(lambda term, sample: Product(term, sample.x)),
        "median": bind_sample(lambda term, sample: Median(term, sample.x)),
        "var": bind_sample(_build_sample_variance),
        "sd": standard_deviation,
        "std": standard_deviation,
        "max": overload_extreme(Largest, sympy.Max),
        "min": overload_extreme(Smallest, sympy.Min),
    }


def _build_sample_variance(term: Expression, sample: SymbolicSample) -> Expression:
    return sample.build_sum((term - Mean(term, sample.x)) ** 2) / (sample.n - 1)
