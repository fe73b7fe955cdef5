"""Column names, constants and offsets in regression formulas, against design matrices built with NumPy."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dask import dataframe as dd

import thetahat as th
from thetahat.data.dataset import Dataset
from thetahat.data.design.formulas import Formulas
from thetahat.data.response import Response

ROW_COUNT = 30
A, B, NOISE = np.random.default_rng(0).uniform(1, 3, (3, ROW_COUNT))
GROUP = np.arange(ROW_COUNT) % 3
TABLE = {"a": A, "b": B, "group": GROUP, "y": A - B + NOISE}


def build_matrix(formulas, table):
    """The design matrix without its intercept. The sum of the offsets is the last column."""
    dataset = Dataset(Response(np.zeros(ROW_COUNT), np.zeros(ROW_COUNT)))
    matrix, names = formulas.build_design_matrix(formulas.read_covariates(table)[0], dataset, is_fitted=False)
    return matrix[:, 1:], names["mu"][1:]


def evaluate_formula(text, table):
    return build_matrix(Formulas({"mu": text}, data=table), table)[0]


@pytest.mark.parametrize(
    "name",
    [
        *("yield", "class", "lambda", "in", "if", "None", "Sepal.Length", ".x", "a.1", "is.na", "_0", "\u00b5g", "आयु"),
        *("pi", "np.pi", "True", "False", "e", "inf", "np"),
        *("log", "np.log", "o", "C", "I", "Q", "offset", "factor", "df"),
    ],
)
def test_unquoted_name_refers_to_column(name):
    table = TABLE | {name: B}
    for spelling in (name, f"`{name}`", f"Q('{name}')"):
        matrix = evaluate_formula(f"{spelling} + log({spelling}) + I(a - {spelling}^2) + center({spelling})", table)
        assert matrix == pytest.approx(np.column_stack([B, np.log(B), A - B**2, B - B.mean()]))


@pytest.mark.parametrize("name", ["unit load", "a b", "2x", "it's", 'a "b', "f(x", "x)", "m^2", "a:b", "50%", "~", "0"])
def test_backticks_inside_calls(name):
    table = TABLE | {name: B, f"{name} c": A}
    matrix = evaluate_formula(f"`{name}` + I(`{name} c`/`{name}`) + I(`{name}`/`{name} c`)", table)
    assert matrix == pytest.approx(np.column_stack([B, A / B, B / A]))


@pytest.mark.parametrize("text", ["C(class)", "factor(class)", "as.factor(class)", "as.factor(`class`)"])
def test_categorical_functions(text):
    matrix, names = build_matrix(Formulas({"mu": text}), {"class": GROUP})
    assert matrix.tolist() == np.column_stack([GROUP == 1, GROUP == 2]).tolist()
    assert names == [f"mu.{text}[T.{level}]" for level in (1, 2)]


@pytest.mark.parametrize("level", ["(0, 5]", "a^b", "pi", "_0", "`x", 'it\'s "x"', "a}"])
def test_string_literal_is_not_rewritten(level):
    matrix = evaluate_formula(f"I(site == {level!r})", {"site": np.where(GROUP == 1, level, "other")})
    assert matrix[:, 0].tolist() == (GROUP == 1).tolist()


def test_constants_without_shadowing_column():
    assert evaluate_formula("I(a*pi + True + 1e-1 + .5)", TABLE)[:, 0] == pytest.approx(A * np.pi + 1.6)
    assert evaluate_formula("I(pi*np.pi)", {"pi": A})[:, 0] == pytest.approx(A * np.pi)
    with pytest.raises(th.DataError, match="no column 'pi'"):
        evaluate_formula("I(a*`pi`)", TABLE)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, lambda table: dd.from_dict(table, 2)])
def test_column_shadows_constant_in_every_container(convert):
    assert Formulas({"mu": "I(a - pi)"}, data=convert(TABLE | {"pi": B})).columns == ["a", "pi"]
    assert Formulas({"mu": "I(a - pi)"}, data=convert(TABLE)).columns == ["a"]


@pytest.mark.parametrize(("fitted_table", "expected"), [(TABLE, A - np.pi), (TABLE | {"pi": B}, A - B)])
def test_restored_formula_keeps_meaning_of_constant(fitted_table, expected):
    formulas = pickle.loads(pickle.dumps(Formulas({"mu": "I(a - pi)"}, data=fitted_table)))
    assert build_matrix(formulas, TABLE | {"pi": B})[0][:, 0] == pytest.approx(expected)


def test_stored_formula_with_ignored_terms_is_restored():
    text = "I(a - pi) + scale(`unit load`) + I(`pi`*pi) - offset(b) - b"
    formulas = Formulas({"mu": text}, {"scale(Q('unit load')) learnt": [1.0, 2.0]})
    matrix, names = build_matrix(formulas, TABLE | {"pi": B, "unit load": B})
    assert matrix == pytest.approx(np.column_stack([A - np.pi, (B - 1) / 2, B**2]))
    assert names == ["mu.I(a - pi)", "mu.scale(`unit load`)", "mu.I(`pi` * `pi`)"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + offset(-b)", [A, -B]),
        ("offset(a) + (b + offset(log(b)))", [B, A + np.log(B)]),
        ("a*b + offset(b) - b:a", [A, B, B]),
        ("(a + b)^2 - (a + b)", [A * B]),
        ("(a + b)*(a + b)", [A, B, A * B]),
        ("b %in% a", [A, A * B]),
        ("0 + a - 1 + 1", [A]),
    ],
)
def test_offsets_and_removed_terms(text, expected):
    assert evaluate_formula(text, TABLE) == pytest.approx(np.column_stack(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a - offset(b)", r"Write \+ offset\(-\(b\)\)"),
        ("-offset(b) + a", "cannot be subtracted"),
        ("a + b - (b + offset(a))", "cannot be subtracted"),
        ("a:(-offset(b))", "cannot be subtracted"),
        ("a + offset(b) - offset(b)", "appears 2 times"),
        ("offset(b) + offset( b )", "appears 2 times"),
        ("a*offset(b)", "term of its own"),
        ("(a + offset(b))^2", "term of its own"),
        ("a - b", "no such term precedes"),
        ("-a + b", "no such term precedes"),
        ("a + b*(-a)", "no such term precedes"),
        ("a + a:a", "with itself"),
        ("a*a", "with itself"),
        ("b + (a - 1)", "outside parentheses"),
        ("b + a:(0)", "outside parentheses"),
        ("(a + b)^(2 + group)", "positive integer"),
        ("(a + b)^1.5", "positive integer"),
        ("`log(a)` + log(a)", "both a column and a call"),
    ],
)
def test_ignored_term_is_rejected(text, message):
    with pytest.raises(th.ModelError, match=message):
        th.fit("normal", "y", data=TABLE, formulas={"mu": text})
