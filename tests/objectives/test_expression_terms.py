"""Log-likelihoods that are built from expressions in named columns, without a model class."""

import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from thetahat.compiler import expression_kernels
from thetahat.compiler.abi import STRIDE
from thetahat.compiler.expression_kernels import RowExpression
from thetahat.core.domains import POSITIVE, REAL
from thetahat.data.blocks import CensoringType, split_blocks
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.expressions.graph import compute_structural_hash
from thetahat.expressions.scope import Scope
from thetahat.family.catalogue import CATALOGUE
from thetahat.objectives import expression_terms
from thetahat.objectives.grouped_terms import GroupedSummedTerm
from thetahat.objectives.log_likelihood import LogLikelihood
from thetahat.optimize import solver
from thetahat.optimize.coordinates import Coordinate, pack_coordinates
from thetahat.optimize.state import CONVERGED, SE, STATUS, VALUE

NORMAL = CATALOGUE["normal"]
ENZYME_SCOPE = Scope({"Vmax": POSITIVE, "K": POSITIVE, "Ki": POSITIVE}, ["rate", "conc", "inhibitor", "error"])
ENZYME_MEAN = "Vmax*conc/(K*(1 + inhibitor/Ki) + conc)"


def compose(scope, family_formula, **arguments):
    """A family's formula, with x and each of its parameters replaced by a formula in the names of `scope`."""
    bindings = {name: scope.parse_formula(formula) for name, formula in arguments.items()}
    return RowExpression.from_scope(scope, scope.parse_formula(family_formula, bindings))


def maximize(scope, terms, n, start):
    """The estimates and the solver's final state."""
    domains = scope.domains.values()
    coordinates = pack_coordinates([Coordinate(index, *domain, *domain, 1) for index, domain in enumerate(domains)])
    theta = np.array([start], np.float64)
    (state,) = solver.maximize(LogLikelihood(terms, [], n), theta, coordinates)
    assert state[0, STATUS] == CONVERGED
    return theta[0], state


def compute_enzyme_mean(columns, vmax, k, ki):
    return vmax * columns["conc"] / (k * (1 + columns["inhibitor"] / ki) + columns["conc"])


def generate_enzyme_columns(row_count):
    rng = np.random.default_rng(row_count)
    columns = {
        "conc": rng.lognormal(size=row_count),
        "inhibitor": rng.choice([0.0, 1.0, 5.0], row_count),
        "error": rng.uniform(1, 6, row_count),
    }
    return {**columns, "rate": rng.normal(compute_enzyme_mean(columns, 200, 0.5, 2), columns["error"])}


def build_enzyme_expression(family_formula=NORMAL.log_pdf):
    return compose(ENZYME_SCOPE, family_formula, x="rate", mu=ENZYME_MEAN, sigma="error")


@pytest.mark.parametrize("row_count", [40, 10_000], ids=["one chunk", "three chunks"])
def test_nonlinear_mean_with_known_errors_matches_curve_fit(row_count):
    columns = generate_enzyme_columns(row_count)
    expected, covariance = optimize.curve_fit(
        compute_enzyme_mean, columns, columns["rate"], [100, 1, 1], columns["error"], True, xtol=1e-14, ftol=1e-14
    )
    term = expression_terms.build_summed_term(build_enzyme_expression(), columns, None)
    estimates, state = maximize(ENZYME_SCOPE, [term], row_count, [100, 1, 1])
    assert estimates == approx(expected, rel=1e-7)
    mean = compute_enzyme_mean(columns, *expected)
    assert state[0, VALUE] == approx(stats.norm.logpdf(columns["rate"], mean, columns["error"]).sum(), rel=1e-12)
    # curve_fit omits the second derivatives of the mean from the information.
    assert state[SE, :3] == approx(np.sqrt(covariance.diagonal()), rel=0.02)


def test_named_columns_follow_their_rows_into_censored_blocks():
    columns = generate_enzyme_columns(60)
    lower = np.minimum(columns.pop("rate"), 150)
    is_censored = lower == 150
    weights = np.arange(60) % 3 + 1.0
    dataset = Dataset(Response(lower, np.where(is_censored, np.inf, lower)), weights, columns=columns)
    formulas = {CensoringType.EXACT: NORMAL.log_pdf, CensoringType.RIGHT_CENSORED: NORMAL.log_sf}
    terms = []
    for block in split_blocks(dataset, NORMAL.support):
        block = block.compress_duplicates()  # The censored rows have one value, but different columns.
        expression = build_enzyme_expression(formulas[block.censoring_type])
        block_columns = {"rate": block.values, **block.columns}
        terms.append(expression_terms.build_summed_term(expression, block_columns, block.weights))

    def compute_loglik(theta):
        rows = stats.norm(compute_enzyme_mean(columns, *theta), columns["error"])
        return weights @ np.where(is_censored, rows.logsf(lower), rows.logpdf(lower))

    options = {"xatol": 1e-9, "fatol": 1e-12}
    expected = optimize.minimize(lambda t: -compute_loglik(t), [200, 0.5, 2], method="Nelder-Mead", options=options)
    estimates, state = maximize(ENZYME_SCOPE, terms, dataset.n, [100, 1, 1])
    assert len(terms) == 2
    assert estimates == approx(expected.x, rel=1e-6)
    assert state[0, VALUE] == approx(-expected.fun, rel=1e-12)


def test_grouped_term_equals_the_term_of_each_group():
    columns, expression = generate_enzyme_columns(40), build_enzyme_expression()
    inputs = tuple(columns[name] for name in expression.column_names)
    term = GroupedSummedTerm(expression_kernels.get_sum_kernels(expression), np.array([0, 15, 40]), inputs, None)
    theta = np.array([[190, 0.4, 2.0], [210, 0.6, 1.5]])
    actual = LogLikelihood([term], [], np.array([15, 25])).select_groups(np.arange(2)).compute_derivatives(theta)
    for group, rows in enumerate((slice(15), slice(15, 40))):
        single = expression_terms.build_summed_term(expression, {name: columns[name][rows] for name in columns}, None)
        assert actual[group] == approx(LogLikelihood([single], [], 1).compute_derivatives(theta[[group]])[0], rel=1e-12)


def test_row_derivatives_with_a_varying_parameter_match_finite_differences():
    columns = generate_enzyme_columns(40)
    links, out = np.zeros((1, STRIDE)), np.empty((10, STRIDE))
    links[0, :40] = np.log(np.linspace(150, 250, 40))
    row_terms = expression_terms.build_row_terms(build_enzyme_expression(), columns, ("Vmax",))
    row_terms.write_derivatives(np.array([np.nan, 0.5, 2]), links, slice(0, 40), out)

    def compute_logliks(step):
        mean = compute_enzyme_mean(columns, np.exp(links[0, :40] + step), 0.5, 2)
        return stats.norm.logpdf(columns["rate"], mean, columns["error"])

    assert out[0, :40] == approx(compute_logliks(0), rel=1e-11)
    assert out[1, :40] == approx((compute_logliks(1e-6) - compute_logliks(-1e-6)) / 2e-6, rel=1e-6)


def test_counts_with_exposures_reduce_to_statistics_and_a_closed_form():
    scope = Scope({"rate": POSITIVE}, ["count", "years"])
    expression = RowExpression.from_scope(scope, scope.parse_formula("count*log(rate*years) - rate*years"))
    columns = {"count": np.array([0.0, 3, 7]), "years": np.array([0.5, 2, 1.5])}
    term = expression_terms.build_summed_term(expression, columns, None)
    theta = np.ones(1)
    term.apply_closed_forms(theta, np.ones(1))
    assert term.row_count == 0
    assert theta == approx([10 / 4])
    expected = (columns["count"] * np.log(2.5 * columns["years"])).sum() - 10
    assert LogLikelihood([term], [], 3).compute_derivatives(theta[None])[0] == approx([expected, 0, -10])


def test_statistics_of_each_column_are_centered():
    scope = Scope({"mu": REAL, "nu": REAL}, ["first", "second"])
    expression = RowExpression.from_scope(scope, scope.parse_formula("-(first - mu)**2 - (second - nu)**2"))
    columns = {"first": 1e9 + np.array([-1.0, 0, 1]), "second": -1e12 + np.array([2.0, 0, -2])}
    term = expression_terms.build_summed_term(expression, columns, None)
    assert term.row_count == 0
    assert LogLikelihood([term], [], 3).compute_values(np.array([[1e9, -1e12]])) == approx([-10], rel=1e-14)


def test_nearly_exact_line_keeps_the_digits_of_its_residuals():
    """Expanded into sums of products of the columns, the sum of squares would have no correct digit."""
    scope = Scope({"a": REAL, "b": REAL, "s": POSITIVE}, ["y", "t"])
    t = 1e3 + np.arange(8.0)
    residuals = 2.0**-16 * np.array([1, -1, -1, 1, 1, -1, -1, 1])  # Orthogonal to the intercept and to t.
    columns = {"t": t, "y": 3 + 2 * t + residuals}
    expression = compose(scope, NORMAL.log_pdf, x="y", mu="a + b*t", sigma="s")
    term = expression_terms.build_summed_term(expression, columns, None)
    assert maximize(scope, [term], 8, [3.1, 2, 1])[0] == approx([3, 2, 2.0**-16], rel=1e-7)


def test_kernels_are_keyed_by_structure():
    expression = build_enzyme_expression()
    restored = pickle.loads(pickle.dumps(expression))
    assert restored.node is expression.node
    assert expression_kernels.get_sum_kernels(restored) is expression_kernels.get_sum_kernels(expression)
    # Python's hash does not tell -1 from -2.
    formulas = ["K/conc", "K/conc**2", "K/error", "Ki/conc", "K*conc**-1"]
    hashes = [compute_structural_hash(ENZYME_SCOPE.parse_formula(formula)) for formula in formulas]
    assert len(set(hashes)) == 4 and hashes[0] == hashes[-1]


def test_columns_of_different_lengths_are_rejected():
    columns = generate_enzyme_columns(40)
    with pytest.raises(ValueError, match="differ in shape"):
        expression_terms.build_summed_term(build_enzyme_expression(), {**columns, "error": np.ones(3)}, None)
    with pytest.raises(ValueError, match="3 weights for 40 rows"):
        expression_terms.build_summed_term(build_enzyme_expression(), columns, np.ones(3))
