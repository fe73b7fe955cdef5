"""Translates a density that a user typed into a `Family`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import sympy

from thetahat.core.domains import Domain, Support
from thetahat.core.errors import ModelError
from thetahat.expressions.parsing.density import Density, Expression, Range
from thetahat.family.declaration import Family, FitHints
from thetahat.family.family_graph import FamilyGraph
from thetahat.family.typed import closed_form_tails, feature_detection, mode_equations
from thetahat.family.typed.evaluation_points import add_x_values, choose_parameter_points, evaluate_at
from thetahat.family.typed.stabilization import Rewriter, build_call, combine_gamma_ratios, format_expression

# Templates for log P(U > u) and log P(U <= u). The gamma distribution's shape is k.
_STANDARD_TAILS = {
    "normal": ("log_ndtr(-({u}))", "log_ndtr({u})"),
    "cauchy": ("log(arccot({u})/3.141592653589793)", "log(arccot(-({u}))/3.141592653589793)"),
    "gamma": ("log_gamma_upper({k}, log(({u})/({k})))", "log_gamma_lower({k}, log(({u})/({k})))"),
}
# A density has a positive, finite limit at an end of its support if its values at these distances from it agree.
_END_DISTANCES = (1e-7, 1e-11)
_END_LIMIT_TOLERANCE = 1e-3


class Translation:
    """The translation of one density. `normalize` means that its formula lacks the normalising constant."""

    def __init__(self, density: Density, normalize: bool) -> None:
        self._parameter_points = choose_parameter_points(density)
        if not self._parameter_points:
            raise ModelError("The support is empty at every value of the parameters that was tried.")
        self._test_points = add_x_values(density, self._parameter_points)
        support = density.support
        has_closed_end = not support.is_integer and (support.lower_closed or support.upper_closed)
        self._rewriter = Rewriter(self._test_points, has_closed_end=has_closed_end)
        self._require_nonnegative(density)
        if normalize and (tails := closed_form_tails.integrate_polynomial(density)):
            total_mass = tails.lower.xreplace({density.x: density.support.upper})
            density = replace(density, formula=density.formula / total_mass)
            normalize = False
        self._density = density
        self._needs_normalization = normalize

    def build_family(self, name: str, user_definition: Mapping[str, Any]) -> Family:
        """The family, without formulas for its tails."""
        density, support = self._density, self._density.support
        lower, upper = self._compute_support_ends()
        normalized_formula = density.formula
        if self._needs_normalization:
            integral_type = sympy.Sum if support.is_integer else sympy.Integral
            normalized_formula /= integral_type(density.formula, (density.x, lower, upper))
        log_pdf = combine_gamma_ratios(self._rewriter.rewrite_log(density.formula), sympy.Symbol("x"))
        family = Family(
            name=name,
            description=f"the density {density.formula}",
            params={symbol.name: convert_to_domain(symbol, value_range) for symbol, value_range in density.params},
            log_pdf=format_expression(log_pdf + self._build_guards(_list_parameter_constraints(density))),
            support=Support(
                *_compute_numeric_bounds(density.x, lower, upper),
                is_closed=support.lower_closed or support.upper_closed or support.is_integer,
                is_discrete=support.is_integer,
            ),
            lower_end=None if lower.is_number else self._format_value(lower),
            upper_end=None if upper.is_number else self._format_value(upper),
            quadrature_location_scale=None,
            log_terms=mode_equations.list_log_terms(density, self._rewriter),
            root_functions=mode_equations.list_root_functions(density, self._rewriter),
            user_definition=user_definition,
            density=replace(density, formula=normalized_formula),
            is_normalized=not self._needs_normalization,
            integer_names=tuple(symbol.name for symbol, value_range in density.params if value_range.is_integer),
            closed_bounds=frozenset(_list_closed_bounds(density)),
        )
        graph = FamilyGraph(family)
        location_names = [
            location for location in graph.list_location_names() if location not in (family.lower_end, family.upper_end)
        ]
        family = self._add_support_guards(family, graph)
        hints: FitHints[Family] = FitHints(
            profile_grids=dict.fromkeys(location_names),
            oscillations=feature_detection.find_oscillations(density),
            peaks=feature_detection.find_peaks(density, location_names, self._parameter_points[0]),
        )
        return replace(family, hints=hints)

    def list_test_points(self) -> list[tuple[dict[str, float], list[float]]]:
        """Typical values of the parameters, each with several values of x."""
        test_points = []
        for parameter_point in self._parameter_points:
            params = {symbol.name: value for symbol, value in parameter_point.items()}
            x_values = [point[self._density.x] for point in add_x_values(self._density, [parameter_point])]
            test_points.append((params, x_values))
        return test_points

    def list_tail_candidates(self) -> Iterator[tuple[str, str]]:
        """Candidates for the formulas (log_sf, log_cdf), which the caller must verify by quadrature."""
        if tails := closed_form_tails.integrate_polynomial(self._density):
            yield self._format_log(tails.upper), self._format_log(tails.lower)
            return
        if self._needs_normalization:
            return
        for candidate in closed_form_tails.find_tails_by_substitution(self._density, self._test_points):
            log_tail = self._format_log(candidate.probability)
            log_complement = f"log1mexp({log_tail})"
            yield (log_tail, log_complement) if candidate.is_upper else (log_complement, log_tail)
        for variable in closed_form_tails.find_standard_variables(self._density, self._test_points):
            log_upper, log_lower = (
                template.format(u=self._format_value(variable.u), k=self._format_value(variable.shape))
                for template in _STANDARD_TAILS[variable.distribution_name]
            )
            yield (log_upper, log_lower) if variable.is_increasing else (log_lower, log_upper)

    def _format_value(self, expression: Expression) -> str:
        return format_expression(self._rewriter.rewrite(expression))

    def _format_log(self, expression: Expression) -> str:
        return format_expression(self._rewriter.rewrite_log(expression))

    def _compute_support_ends(self) -> tuple[Expression, Expression]:
        """The lower and upper ends of the support. Those of a discrete support are inclusive."""
        support = self._density.support
        end_symbols = support.lower.free_symbols | support.upper.free_symbols
        if end_symbols and self._needs_normalization and not support.is_integer:
            raise ModelError("Where the support depends on a parameter, only a polynomial can be normalised for you.")
        if not support.is_integer:
            return support.lower, support.upper
        if not all(end.is_integer for end in (support.lower, support.upper) if end.free_symbols):
            example = min(symbol.name for symbol in end_symbols)
            raise ModelError(
                f"The ends of a discrete support must be integers, so declare 'integer {example} >= 1' or the like."
            )
        lower = support.lower if support.lower_closed else support.lower + 1
        upper = support.upper if support.upper_closed else support.upper - 1
        return lower, upper

    def _add_support_guards(self, family: Family, graph: FamilyGraph) -> Family:
        """Make the log-density undefined beyond the parameter-dependent ends of the support.

        An end that is a breakpoint of one parameter needs no guard, because the data bound that parameter. If any other
        end has a positive density, the maximum may lie on it. Then every end is guarded, and those with a positive
        density become `support_constraints`.
        """
        lower, upper = self._compute_support_ends()
        distances = {}
        constraints = {}
        for role, end, direction in (("lower", lower, 1), ("upper", upper, -1)):
            if end.free_symbols:
                distances[role] = direction * (self._density.x - end)
                if not family.support.is_discrete and self._has_positive_limit(end, direction):
                    constraints[role] = self._format_value(distances[role])
        breakpoint_roles = {point.role for point in graph.find_breakpoints()}
        if breakpoint_roles.issuperset(constraints):
            constraints = {}
            distances = {role: distance for role, distance in distances.items() if role not in breakpoint_roles}
        guards = format_expression(self._build_guards(list(distances.values())))
        return replace(family, log_pdf=f"{family.log_pdf} + {guards}", support_constraints=tuple(constraints.values()))

    def _has_positive_limit(self, end: Expression, direction: int) -> bool:
        """Whether the density has a positive, finite limit at `end`, from which `direction` points into the support."""
        point = self._parameter_points[0]
        position = evaluate_at(end, point)
        outer_value, inner_value = (
            evaluate_at(self._density.formula, point | {self._density.x: position + direction * distance})
            for distance in _END_DISTANCES
        )
        return abs(outer_value - inner_value) < _END_LIMIT_TOLERANCE * outer_value

    def _build_guards(self, constraints: list[Expression]) -> Expression:
        """An expression that is 0 where all `constraints` are nonnegative, and NaN elsewhere."""
        return sympy.Add(*(build_call("require", self._rewriter.rewrite(constraint)) for constraint in constraints))

    def _require_nonnegative(self, density: Density) -> None:
        if density.formula.is_zero:
            raise ModelError("The density is 0 for every x.")
        for point in self._test_points:
            value = evaluate_at(density.formula, point)
            if not value >= 0:
                location = ", ".join(f"{symbol} = {coordinate:g}" for symbol, coordinate in point.items())
                defect = "negative" if value < 0 else "not a real number"
                raise ModelError(
                    f"The density is {defect} at {location}. Check the support and the parameters' ranges."
                )


def convert_to_domain(symbol: Expression, value_range: Range) -> Domain:
    """The open interval that contains a parameter's range. An end that depends on other parameters is relaxed."""
    lower, upper = _compute_numeric_bounds(symbol, value_range.lower, value_range.upper)
    if not value_range.is_integer:
        return Domain(lower, upper)
    if math.isfinite(lower):
        lower = math.ceil(lower) - 1.0 if value_range.lower_closed else math.floor(lower)
    if math.isfinite(upper):
        upper = math.floor(upper) + 1.0 if value_range.upper_closed else math.ceil(upper)
    return Domain(float(lower), float(upper))


def _compute_numeric_bounds(symbol: Expression, lower: Expression, upper: Expression) -> tuple[float, float]:
    """The ends of a symbol's range as numbers. A symbolic end becomes 0 or infinite, according to the symbol's sign."""
    default_lower = 0.0 if symbol.is_nonnegative else -math.inf
    default_upper = 0.0 if symbol.is_nonpositive else math.inf
    return float(lower) if lower.is_number else default_lower, float(upper) if upper.is_number else default_upper


def _list_parameter_constraints(density: Density) -> list[Expression]:
    """An expression that must be nonnegative for each end of a parameter's range that depends on other parameters."""
    constraints = []
    for symbol, value_range in density.params:
        ends = ((value_range.lower, value_range.lower_closed, 1), (value_range.upper, value_range.upper_closed, -1))
        for end, is_closed, direction in ends:
            if end.free_symbols:
                min_distance = 1 if value_range.is_integer and not is_closed else 0
                constraints.append(direction * (symbol - end) - min_distance)
    return constraints


def _list_closed_bounds(density: Density) -> Iterator[tuple[str, float]]:
    """The numeric ends that belong to the range of a continuous parameter, each with the parameter's name."""
    for symbol, value_range in density.params:
        ends = ((value_range.lower, value_range.lower_closed), (value_range.upper, value_range.upper_closed))
        for end, is_closed in ends:
            if is_closed and end.is_number and not value_range.is_integer:
                yield symbol.name, float(end)
