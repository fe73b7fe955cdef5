"""The model of a derivation: a symbolic density, its unknown parameters, and its scores."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy
from sympy import S

from thetahat.derivation.algebra.region import Region
from thetahat.derivation.algebra.sample import SymbolicSample
from thetahat.derivation.algebra.simplification import measure_complexity, simplify_expression, take_log
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import depends_on, is_finite, mask_subexpressions
from thetahat.derivation.algebra.zeta import Zeta
from thetahat.expressions.parsing.density import Density, Range


@dataclass(frozen=True)
class SymbolicModel:
    """An i.i.d. sample of size `n` from `density`. The parameters that are not in `unknowns` are known symbols."""

    density: Density
    unknowns: tuple[Expression, ...]
    n: Expression
    extra_sample_sizes: tuple[Expression, ...] = ()  # For an estimator that uses several samples.

    @property
    def x(self) -> Expression:
        return self.density.x

    @property
    def support(self) -> Range:
        return self.density.support

    @property
    def is_discrete(self) -> bool:
        return self.support.is_integer

    @property
    def sample(self) -> SymbolicSample:
        return SymbolicSample(self.x, self.n)

    @property
    def ranges(self) -> dict[Expression, Range]:
        """The range of every parameter, known or unknown."""
        return dict(self.density.params)

    @property
    def support_unknowns(self) -> list[Expression]:
        """The unknown parameters that the support depends on."""
        return [param for param in self.unknowns if self.affects_support(param)]

    @property
    def is_regular(self) -> bool:
        """Whether the integral of the density can be differentiated under the integral sign in every unknown."""
        return all(map(self.is_regular_in, self.unknowns))

    def affects_support(self, param: Expression) -> bool:
        return depends_on(self.support.lower, [param]) or depends_on(self.support.upper, [param])

    def is_interior_point(self, point: Expression) -> bool:
        """Whether `point` is proved to lie between the ends of the support."""
        lower, upper = self.support.lower, self.support.upper
        if is_finite(lower) and self.region.prove_sign(point - lower) != 1:
            return False
        return not is_finite(upper) or self.region.prove_sign(point - upper) == -1

    def is_integer_param(self, param: Expression) -> bool:
        return self.ranges[param].is_integer

    def is_regular_in(self, param: Expression) -> bool:
        """Whether `param` is continuous, and moves neither the support nor a discontinuity. Kinks are allowed."""
        jumps = self.density.formula.atoms(sympy.core.relational.Relational, sympy.floor, sympy.ceiling, sympy.sign)
        moves_jump = any(depends_on(jump, [param]) and depends_on(jump, [self.x]) for jump in jumps)
        return not (self.affects_support(param) or self.is_integer_param(param) or moves_jump)

    def has_kink(self, param: Expression) -> bool:
        """Whether the log-density fails to be differentiable in `param` at a point that depends on x."""
        kinks = self.log_density.atoms(sympy.Abs, sympy.Max, sympy.Min, sympy.Piecewise)
        return any(depends_on(kink, [param]) and depends_on(kink, [self.x]) for kink in kinks)

    def is_differentiable_in(self, param: Expression) -> bool:
        return self.is_regular_in(param) and not self.has_kink(param)

    @cached_property
    def region(self) -> Region:
        size_ranges = [(n, Range(S.Zero, S.Infinity, is_integer=True)) for n in (self.n, *self.extra_sample_sizes)]
        return Region((*self.density.params, (self.x, self.support), *size_ranges), self.sample)

    @cached_property
    def log_density(self) -> Expression:
        formula = _rewrite_special_functions(self.density.formula, self.unknowns)
        terms = sympy.Add.make_args(take_log(formula, self.region))
        numbers, symbolic_terms = sympy.sift(terms, lambda term: term.is_number, binary=True)
        return _combine_constant_logs(sympy.Add(*numbers)) + sympy.Add(*symbolic_terms)

    def compute_score(self, param: Expression) -> Expression:
        """Return the score of one observation."""
        return self.differentiate(self.log_density, param)

    def compute_sample_score(self, param: Expression) -> Expression:
        return self.sample.build_sum(self.compute_score(param))

    def differentiate(self, formula: Expression, param: Expression) -> Expression:
        """Differentiate term by term, using the chain rule so that a difference such as x - μ is not expanded."""
        return _differentiate(self, formula, param)

    def simplify(self, formula: Expression) -> Expression:
        return simplify_expression(formula, self.region)

    def simplify_statistic(self, formula: Expression) -> Expression:
        """Return a function of the sample in textbook form, with x̄ for the mean."""
        forms = [formula, self.sample.expand_sums(formula)]
        return min((self.simplify(self.sample.rewrite_with_means(form)) for form in forms), key=measure_complexity)


@lru_cache(maxsize=256)
def _differentiate(model: SymbolicModel, formula: Expression, param: Expression) -> Expression:
    x = model.x

    def is_shift_of_x(node: Expression) -> bool:
        return node.is_Add and x in node.args and not depends_on(node - x, [x])

    derivatives = []
    for term in sympy.Add.make_args(formula):
        masked, shifts = mask_subexpressions(term, is_shift_of_x)
        derivative = masked.diff(param) + sum(masked.diff(mask) * shift.diff(param) for mask, shift in shifts.items())
        derivatives.append(model.simplify(derivative).xreplace(shifts))
    return sympy.Add(*derivatives)


def _rewrite_special_functions(formula: Expression, unknowns: tuple[Expression, ...]) -> Expression:
    """Rewrite special functions of `unknowns` as gamma and `Zeta` functions, which have simple derivatives."""
    formula = formula.replace(
        lambda node: isinstance(node, sympy.binomial | sympy.factorial | sympy.beta) and depends_on(node, unknowns),
        lambda node: node.rewrite(sympy.gamma),
    )
    formula = formula.replace(
        lambda node: isinstance(node, sympy.zeta) and depends_on(node, unknowns), lambda node: Zeta(0, node.args[0])
    )
    expanded = formula.replace(lambda node: isinstance(node, sympy.gamma), sympy.expand_func)
    return expanded if len(expanded.atoms(sympy.gamma)) < len(formula.atoms(sympy.gamma)) else formula


def _combine_constant_logs(constant: Expression) -> Expression:
    """Rewrite a sum of logs as one log: -log(2π)/2 for -log(2)/2 - log(π)/2."""
    if not constant.is_Add or not all(term.has(sympy.log) for term in constant.args):
        return constant
    powers = [sympy.Rational(power) for power in (-1, 1, -2, 2)]
    return min((sympy.log(sympy.exp(power * constant)) / power for power in powers), key=measure_complexity)
