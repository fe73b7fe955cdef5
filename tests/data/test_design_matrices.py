"""Transforms, categorical factors and invalid formulas, against least squares."""

import json

import numpy as np
import pandas as pd
import pytest
from regression_helpers import (
    ROW_COUNT,
    ROWS,
    X,
    fit_lifetimes,
    solve_least_squares,
)

import thetahat as th


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("poly(year, 3)", [(ROWS.year - 1975.0) ** power for power in (1, 2, 3)]),
        ("year + I(year^2) + I(year**3)", [(ROWS.year - 1975.0) ** power for power in (1, 2, 3)]),
        ("bs(x, df=3)", [X, X**2, X**3]),
        ("scale(x) + center(np.log(`exposure`))", [X, np.log(ROWS.exposure)]),
        ("x * I(site == 'b')", [X, ROWS.site == "b", X * (ROWS.site == "b")]),
        ("~ C(x > 0) + sin(2*pi*Q('year')/7)", [X > 0, np.sin(2 * np.pi * ROWS.year / 7)]),
        ("I(2^(x + 1) + 1)", [2**X]),
    ],
)
def test_transforms_span_their_columns_and_carry_over_to_new_rows(formula, columns):
    fit = th.from_json(th.fit("normal", "y", data=ROWS, formulas={"mu": formula}).to_json())
    coefficients, _, residual_sum_of_squares = solve_least_squares(columns)
    assert fit.params["sigma"] == pytest.approx(np.sqrt(residual_sum_of_squares / ROW_COUNT))
    expected_means = coefficients[0] + np.column_stack(columns) @ coefficients[1:]
    assert fit.predict(ROWS[3:5]).mu.tolist() == pytest.approx(expected_means[3:5])


def test_reference_level_can_be_chosen():
    for formula, data in [
        ("C(site, 'c')", ROWS),
        ("C(site, Treatment(reference='c'))", ROWS),
        ("site", ROWS.astype({"site": pd.CategoricalDtype(["c", "unused", "a", "b"])})),
    ]:
        fit = th.fit("normal", "y", data=data, formulas={"mu": formula})
        assert next(iter(fit.params.values())) == pytest.approx(ROWS.y[ROWS.site == "c"].mean())


def test_weights_equal_repeated_rows():
    weights = np.random.default_rng(5).integers(0, 4, ROW_COUNT)
    formulas = {"mu": "poly(x, 2) + bs(year, 5)", "sigma": "scale(x)"}
    weighted = th.fit("normal", "y", data=ROWS, weights=weights, formulas=formulas)
    repeated = th.fit("normal", "y", data=ROWS.loc[ROWS.index.repeat(weights)], formulas=formulas)
    assert weighted.params == pytest.approx(repeated.params, rel=1e-6)


def test_missing_covariate_is_reported_or_dropped():
    data = ROWS.assign(site=ROWS.site.where(ROWS.index != 4))
    with pytest.raises(th.DataError, match=r"missing.*row 4"):
        th.fit("normal", "y", data=data, formulas={"mu": "site"})
    fit = th.fit("normal", "y", data=data, formulas={"mu": "site"}, missing="drop")
    assert (fit.n, len(fit.predict()), np.flatnonzero(fit.predict().mu.isna()).tolist()) == (
        ROW_COUNT - 1,
        ROW_COUNT,
        [4],
    )


@pytest.mark.parametrize(
    "formula",
    [
        "open('{}', 'w')",
        "I(__import__('pathlib').Path('{}').touch())",
        "{{x.to_csv('{}')}}",
        "np.save('{}', x)",
        "C(x, open('{}', 'w'))",
        "log(x, out=open('{}', 'w'))",
        "I([open('{}', 'w') for _ in x])",
        "poly(x, open('{}', 'w'))",
    ],
)
def test_formula_cannot_run_code(formula, tmp_path):
    formula = formula.format(tmp_path / "ran")
    stored = json.loads(fit_lifetimes().to_json())
    stored["coordinates"]["definition"]["formulas"]["scale"] = formula
    for attempt in (lambda: fit_lifetimes(formulas={"scale": formula}), lambda: th.from_json(json.dumps(stored))):
        with pytest.raises(th.ModelError):
            attempt()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("life ~ x", "right-hand side"),
        ("x +", "cannot be read"),
        ("x^2", r"I\(x\^2\)"),
        ("yaer", "Did you mean 'year'"),
        ("log(x)", "infinite or undefined"),
        ("I(9**9**9 * x)", "infinite"),
        ("log(site)", "needs numbers"),
        ("offset(x):site", "term of its own"),
        ("C(year):C(x)", "limit is 500"),
        ("*".join(f"a{i}" for i in range(40)), "expands"),
        ("(" * 3000 + "x" + ")" * 3000 + "|", "formula for scale"),
        ("0", "empty"),
    ],
    ids=range(12),
)
def test_invalid_formula_is_rejected(formula, message):
    with pytest.raises(th.Error, match=message):
        fit_lifetimes(formulas={"scale": formula})


def test_levels_are_named_as_they_are_written():
    data = ROWS.assign(dose=np.resize([0.5, 1, 2], ROW_COUNT), code=ROWS.hit + 1.0)
    fit = th.fit("normal", "y", data=data, formulas={"mu": "C(dose) + C(code) + C(failed) + C(x > 0)"})
    levels = [name.partition("[T.")[2] for name in fit.params]
    assert levels == ["", "1.0]", "2.0]", "2]", "True]", "True]", ""]
    at = {"dose": 1, "code": 1, "failed": False, "x": -1}
    expected = fit.params["mu.Intercept"] + fit.params["mu.C(dose)[T.1.0]"]
    assert th.from_json(fit.to_json()).dist_at(at).mean() == pytest.approx(expected)
