"""Numerical evaluation of SymPy expressions.

The tree is interpreted directly, because `lambdify` would put the user's names into generated source code.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy
from scipy import special

from thetahat.derivation.algebra.statistics import Expression, Statistic

# A number or an array for each symbol.
Point = Mapping[Expression, Any]

_MAX_SERIES_TERMS = 2000
_SERIES_TOLERANCE = 1e-18  # Of the last term relative to the sum; below double precision.

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
    "median": np.median,
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    sympy.Add: lambda *terms: reduce(np.add, terms),
    sympy.Mul: lambda *terms: reduce(np.multiply, terms),
    sympy.Max: lambda *terms: reduce(np.maximum, terms),
    sympy.Min: lambda *terms: reduce(np.minimum, terms),
    sympy.Pow: np.power,
    sympy.exp: np.exp,
    sympy.log: np.log,
    sympy.Abs: np.abs,
    sympy.sign: np.sign,
    sympy.floor: np.floor,
    sympy.ceiling: np.ceil,
    sympy.sin: np.sin,
    sympy.cos: np.cos,
    sympy.tan: np.tan,
    sympy.atan: np.arctan,
    sympy.atan2: np.arctan2,
    sympy.sinh: np.sinh,
    sympy.cosh: np.cosh,
    sympy.tanh: np.tanh,
    sympy.asinh: np.arcsinh,
    sympy.erf: special.erf,
    sympy.erfc: special.erfc,
    sympy.gamma: special.gamma,
    sympy.loggamma: special.gammaln,
    sympy.factorial: lambda u: special.gamma(u + 1),
    sympy.binomial: special.binom,
    sympy.beta: special.beta,
    sympy.polygamma: lambda order, u: special.polygamma(int(order), u),
    sympy.besseli: special.iv,
    sympy.besselk: special.kv,
    sympy.zeta: special.zeta,
    sympy.KroneckerDelta: lambda u, v: np.equal(u, v) * 1.0,
    sympy.And: lambda *terms: reduce(np.logical_and, terms),
    sympy.Or: lambda *terms: reduce(np.logical_or, terms),
    sympy.Not: np.logical_not,
    sympy.Eq: np.equal,
    sympy.Ne: np.not_equal,
    sympy.Lt: np.less,
    sympy.Le: np.less_equal,
    sympy.Gt: np.greater,
    sympy.Ge: np.greater_equal,
}
# The logs of these functions are finite long after the functions overflow.
_LOG_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    sympy.gamma: special.gammaln,
    sympy.factorial: lambda u: special.gammaln(u + 1),
}


def evaluate_array(formula: Expression, point: Point) -> Any:
    """Evaluate `formula`, with NaN where it is not real. Statistics reduce the last axis to length 1."""
    with np.errstate(all="ignore"):
        return _evaluate_node(formula, {symbol: np.asarray(value, np.float64) for symbol, value in point.items()})


def evaluate_scalar(formula: Expression, point: Point) -> float:
    return float(np.asarray(evaluate_array(formula, point)).item())


def _evaluate_node(node: Expression, point: Point) -> Any:
    if node in point:
        return point[node]
    if node is sympy.true or node is sympy.false:
        return np.bool_(bool(node))
    if node.is_Atom:
        return np.float64(node) if node.is_extended_real else np.float64("nan")
    if isinstance(node, Statistic):
        return _REDUCTIONS[node.function_name](_evaluate_node(node.term, point), axis=-1, keepdims=True)
    if isinstance(node, sympy.log) and node.args[0].func in _LOG_FUNCTIONS:
        call = node.args[0]
        return _LOG_FUNCTIONS[call.func](_evaluate_node(call.args[0], point))
    if isinstance(node, sympy.Piecewise):
        result: Any = np.nan
        for piece, condition in reversed(node.args):
            result = np.where(_evaluate_node(condition, point), _evaluate_node(piece, point), result)
        return result
    if isinstance(node, sympy.Sum):
        return _evaluate_series(node, point)
    if node.is_Mul and node.has(*_LOG_FUNCTIONS):
        return _evaluate_product_in_logs(node, point)
    if node.func in _FUNCTIONS:
        return _FUNCTIONS[node.func](*(_evaluate_node(argument, point) for argument in node.args))
    return _evaluate_with_sympy(node, point)


def _evaluate_product_in_logs(product: Expression, point: Point) -> Any:
    """Factorials and powers overflow long before their ratio does."""
    log_magnitude = np.float64(0)
    sign = np.float64(1)
    for factor in product.args:
        base, exponent = factor.as_base_exp()
        power = _evaluate_node(exponent, point)
        if base.func in _LOG_FUNCTIONS:
            argument = _evaluate_node(base.args[0], point)
            gamma_argument = argument + 1 if isinstance(base, sympy.factorial) else argument
            log_magnitude = log_magnitude + power * _LOG_FUNCTIONS[base.func](argument)
            sign = sign * special.gammasgn(gamma_argument) ** power
        else:
            base_value = _evaluate_node(base, point)
            log_magnitude = log_magnitude + special.xlogy(power, np.abs(base_value))
            sign = sign * np.where(base_value < 0, -1.0, 1.0) ** power
    return sign * np.exp(log_magnitude)


def _evaluate_series(series: Expression, point: Point) -> Any:
    """Return NaN unless the series ends or converges within `_MAX_SERIES_TERMS` terms."""
    index, lower, upper = series.limits[0]
    # The summation index runs along a new last axis.
    series_point = {symbol: np.expand_dims(values, -1) for symbol, values in point.items()}
    indices = _evaluate_node(lower, series_point) + np.arange(_MAX_SERIES_TERMS)
    last_index = _evaluate_node(upper, series_point)
    terms = np.where(indices <= last_index, _evaluate_node(series.function, series_point | {index: indices}), 0)
    total = terms.sum(axis=-1)
    has_ended = (indices >= last_index)[..., -1]
    has_converged = abs(terms[..., -1]) < _SERIES_TOLERANCE * abs(total)
    return np.where(has_ended | has_converged, total, np.nan)


def _evaluate_with_sympy(node: Expression, point: Point) -> Any:
    """Evaluate a function that NumPy and SciPy lack, one element at a time."""
    if isinstance(node, sympy.Integral) or not isinstance(node, sympy.Expr):
        return np.float64("nan")  # An integral is too slow to evaluate at many points.
    symbols = list(node.free_symbols)

    def evaluate_element(*values: float) -> float:
        exact_values = [int(value) if value.is_integer() else value for value in map(float, values)]
        result = sympy.N(node.subs(dict(zip(symbols, exact_values, strict=True))))
        return float(result) if result.is_Number else np.nan

    if not symbols:
        return evaluate_element()
    return np.vectorize(evaluate_element, otypes=[np.float64])(*(point[symbol] for symbol in symbols))
