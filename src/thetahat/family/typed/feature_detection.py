"""Find the oscillations and the peaks in a typed density."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import sympy

from thetahat.core.arrays import Floats
from thetahat.expressions.parsing.density import Density, Expression
from thetahat.family.features import Monomial, Oscillation, Peak
from thetahat.family.typed.evaluation_points import Point, evaluate_at

_WIDTH_POWERS = (1.0, 0.5, -1.0, -0.5)  # Of a scale, a variance, a rate and a precision.
_FAR_DISTANCE, _MAX_FAR_RATIO = 1e4, 1e-3  # At that distance on both sides, a peak has fallen below this ratio.


def find_oscillations(density: Density) -> tuple[Oscillation, ...]:
    calls = sorted(density.formula.atoms(sympy.sin, sympy.cos), key=sympy.default_sort_key)
    calls_by_argument = {call.args[0]: call for call in calls if call.has(density.x)}  # sin(u) and cos(u) count once.
    return tuple(oscillation for call in calls_by_argument.values() for oscillation in _list_terms(density, call))


def _list_terms(density: Density, call: Expression) -> Iterator[Oscillation]:
    x, placeholder = density.x, sympy.Dummy(real=True)
    is_nonlinear = sympy.diff(density.formula.xreplace({call: placeholder}), placeholder).has(placeholder)
    phase, varying_part = sympy.expand_mul(call.args[0]).as_independent(x, as_Add=True)
    for term in sympy.Add.make_args(varying_part):
        frequency, time = term.as_independent(x, as_Add=False)
        monomial = _convert_to_monomial(frequency)
        if monomial and monomial.powers and time.free_symbols == {x}:
            phase_symbols = sorted(phase.free_symbols - frequency.free_symbols, key=str)
            slopes = {symbol.name: _convert_to_monomial(phase.diff(symbol)) for symbol in phase_symbols}
            compute_time = functools.partial(_evaluate_on_array, time, x)
            yield Oscillation(monomial, compute_time, {name: s for name, s in slopes.items() if s}, is_nonlinear)


def _convert_to_monomial(expression: Expression) -> Monomial | None:
    coefficient, product = expression.as_independent(*expression.free_symbols, as_Add=False)
    powers = {} if product == 1 else product.as_powers_dict()
    if not all(base.is_Symbol and power.is_number for base, power in powers.items()):
        return None
    return Monomial(abs(float(coefficient)), {base.name: float(powers[base]) for base in sorted(powers, key=str)})


def _evaluate_on_array(expression: Expression, x: Expression, values: Floats) -> Floats:
    if expression == x:
        return values
    return np.asarray(sympy.lambdify(x, expression, ["scipy", "numpy"], dummify=True)(values), np.float64)


def find_peaks(density: Density, location_names: list[str], point: Point) -> tuple[Peak, ...]:
    """`point` holds typical values of the parameters, at which each term's shape is examined."""
    x, peaks = density.x, {}
    for location in (symbol for symbol in point if symbol.name in location_names):
        for node in sympy.preorder_traversal(density.formula):
            if not node.is_Add or node.is_polynomial(x) or all(term.has(location) for term in node.args):
                continue
            for term in node.args:
                if _is_peak(term, x, location, point):
                    peaks[location] = _describe_peak(term, x, location, point)
    return tuple(peaks.values())


def _compute_relative_height(term: Expression, x: Expression, location: Expression, point: Point, gap: float) -> float:
    """The term at a distance `gap` from its location, as a fraction of its value there."""
    top, side = (evaluate_at(term, point | {x: point[location] + distance}) for distance in (0.0, gap))
    return side / top if top else math.nan


def _is_peak(term: Expression, x: Expression, location: Expression, point: Point) -> bool:
    return term.has(location) and all(
        abs(_compute_relative_height(term, x, location, point, gap)) < _MAX_FAR_RATIO
        for gap in (-_FAR_DISTANCE, _FAR_DISTANCE)
    )


def _describe_peak(term: Expression, x: Expression, location: Expression, point: Point) -> Peak:
    """A parameter sets the width if doubling it stretches the peak and leaves its shape unchanged."""
    symbols = [symbol for symbol in point if term.has(symbol) and symbol != location]
    height = _compute_relative_height(term, x, location, point, 1.0)
    width_powers = {
        symbol.name: power
        for symbol in symbols
        for power in _WIDTH_POWERS
        if math.isclose(
            _compute_relative_height(term, x, location, point | {symbol: 2 * point[symbol]}, 2**power), height
        )
    }
    amplitude_names = tuple(symbol.name for symbol in symbols if symbol.name not in width_powers)
    return Peak(location.name, width_powers, amplitude_names, not term.is_nonnegative)
