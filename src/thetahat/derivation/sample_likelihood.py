"""The likelihood of an observed sample as a SymPy expression."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import sympy

from thetahat.core.errors import DataError
from thetahat.data.dataset import Dataset
from thetahat.expressions.parsing.density import Density, Expression
from thetahat.family.declaration import Family
from thetahat.family.textbook_form import build_textbook_density

_MAX_DISTINCT_ROWS = 1000
# Exact powers and factorials grow quickly, so integers stay exact only within these limits.
_MAX_EXACT_INTEGER = 1000
_MAX_EXACT_TOTAL = 100_000  # The sample size times the largest magnitude.


def build_likelihood_expression(family: Family, dataset: Dataset, fixed: Mapping[str, float]) -> Expression:
    """Build the likelihood. The probability of a censoring or truncation interval stays an integral or a sum."""
    density = family.density or build_textbook_density(family)
    columns = (
        dataset.response.lower,
        dataset.response.upper,
        dataset.response.truncation_lower,
        dataset.response.truncation_upper,
        dataset.response.trials if family.trials_name else 0,
    )
    table = np.column_stack([np.broadcast_to(np.asarray(column, float), dataset.row_count) for column in columns])
    distinct_rows, row_indices = np.unique(table, axis=0, return_inverse=True)
    if len(distinct_rows) > _MAX_DISTINCT_ROWS:
        raise DataError(
            f"A likelihood is written out for at most {_MAX_DISTINCT_ROWS:,} distinct rows, "
            f"and these have {len(distinct_rows):,}."
        )
    weights = np.bincount(row_indices.ravel(), dataset.weights)
    use_exact_integers = dataset.n * np.abs(table[np.isfinite(table)]).max(initial=1) <= _MAX_EXACT_TOTAL

    def convert_number(value: float) -> Expression:
        if use_exact_integers and abs(value) <= _MAX_EXACT_INTEGER and value % 1 == 0:
            return sympy.Integer(int(value))
        return sympy.Float(value)

    symbols = {symbol.name: symbol for symbol, _ in density.params}
    exponents = Counter[Expression]()
    for row, weight in zip(distinct_rows.tolist(), weights.tolist(), strict=True):
        lower, upper, truncation_lower, truncation_upper, trial_count = row
        values = {symbols[name]: convert_number(value) for name, value in fixed.items()}
        if family.trials_name:
            values[symbols[family.trials_name]] = convert_number(trial_count)
        exponent = int(weight) if weight % 1 == 0 else weight  # Survey weights need not be integers.
        if lower == upper:
            factor = density.formula.subs(density.x, convert_number(lower))
        else:
            factor = _build_probability(
                density, max(lower, truncation_lower), min(upper, truncation_upper), convert_number
            )
        exponents[factor.subs(values)] += exponent
        if (truncation_lower, truncation_upper) != (-np.inf, np.inf):
            inclusion_probability = _build_probability(density, truncation_lower, truncation_upper, convert_number)
            exponents[inclusion_probability.subs(values)] -= exponent
    powers = [(factor if use_exact_integers else factor.evalf()) ** exponent for factor, exponent in exponents.items()]
    return sympy.powsimp(sympy.Mul(*powers), combine="exp")


def _build_probability(
    density: Density, lower: float, upper: float, convert_number: Callable[[float], Expression]
) -> Expression:
    """Return P(`lower` < X ≤ `upper`) as an unevaluated integral or sum."""
    support = density.support
    if support.is_integer:
        lower = np.floor(lower) + 1
        upper = np.floor(upper)
    start = support.lower if lower == -np.inf else convert_number(lower)
    stop = support.upper if upper == np.inf else convert_number(upper)
    limits = (density.x, sympy.Max(start, support.lower), sympy.Min(stop, support.upper))
    return sympy.Sum(density.formula, limits) if support.is_integer else sympy.Integral(density.formula, limits)
