"""The accepted forms of input data, and the errors for invalid data."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import thetahat as th

X = np.array([3.0, 5.0, 8.0, 13.0, 21.0, 34.0])
EVENT = [1, 1, 0, 1, 0, 1]
TABLE_TYPES = [pd.DataFrame, pl.DataFrame, pa.table, dict]


def copy_as_read_only(values):
    values = values.copy()
    values.setflags(write=False)
    return values


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        copy_as_read_only,
        pd.Series,
        pl.Series,
        pa.array,
        lambda x: pa.chunked_array([x[:2], x[2:]]),
        lambda x: pd.Series(x, dtype="Int64", index=[9, 8, 7, 6, 5, 4]),
        lambda x: np.repeat(x, 2)[::2],
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">f8"),
    ],
)
def test_containers_give_the_same_fit(convert):
    container = convert(X)
    assert th.fit("weibull", container).params == th.fit("weibull", X).params
    assert np.asarray(container).tolist() == [3, 5, 8, 13, 21, 34]


@pytest.mark.parametrize("table_type", TABLE_TYPES)
def test_columns_are_found_by_name_and_nulls_are_dropped_on_request(table_type):
    data = table_type({"hours": [*X, None], "failed": [*map(bool, EVENT), True], "count": [2] * 7})
    with pytest.raises(th.DataError, match="missing: 1 row, row 6"):
        th.fit("exponential", "hours", data=data)
    fit = th.fit("exponential", "hours", data=data, event="failed", weights="count", missing="drop")
    assert fit.params["rate"] == pytest.approx(4 / X.sum())
    assert (fit.n, fit.notes) == (12, ["1 row with a missing value was left out."])


def test_event_bounds_and_scipy_right_censoring_agree():
    by_event = th.fit("weibull", X, event=EVENT)
    by_bounds = th.fit("weibull", th.censored(X, np.where(EVENT, X, np.nan)))
    by_scipy = th.fit("weibull", stats.CensoredData.right_censored(X, np.equal(EVENT, 0)))
    assert by_event.params == pytest.approx(by_bounds.params) == by_scipy.params


def test_left_truncation_shifts_exponential():
    assert th.fit("exponential", X, truncate=(3, None)).params["rate"] == pytest.approx(1 / (X - 3).mean())
    assert th.fit("exponential", X, truncate=(X / 2, None)).params["rate"] == pytest.approx(2 / X.mean())


def test_trials_may_differ_from_row_to_row():
    fit = th.fit("binomial", "k", data={"k": [1, 5, 0], "m": [4, 10, 6]}, fixed={"trials": "m"})
    assert fit.params == pytest.approx({"p": 0.3})


def test_small_array_is_copied():
    x = X.copy()
    event = np.array(EVENT, float)
    fit = th.fit("weibull", x, event=event)
    assert event.tolist() == EVENT
    x[:] = 1
    event[:] = 0
    assert fit.likelihood.log(**fit.params) == pytest.approx(fit.loglik)


@pytest.mark.parametrize("new_values", [{70_000: 9}, {0: 3, 1: 2}])
def test_mutation_of_borrowed_array_is_detected(new_values):
    x = np.tile([2.0, 3.0, 7.0], 50_000)
    fit = th.fit("gamma", x)
    original_params = fit.params
    x[list(new_values)] = list(new_values.values())
    assert fit.params == original_params
    with pytest.raises(th.DataError, match="changed"):
        fit.likelihood.log(**original_params)


@pytest.mark.parametrize(
    ("family", "x", "options", "message"),
    [
        ("gamma", [1, 0, 2, 0], {}, "2 rows, the first being row 1.*detection limit"),
        ("geometric", [1, 0, 2], {}, "geometric_failures"),
        ("poisson", [1, 2.5], {}, "not whole numbers.*2.5"),
        ("beta", [0.5, 1], {}, "0 < x < 1"),
        ("normal", [], {}, "empty"),
        ("normal", [1, np.inf], {}, "infinite"),
        ("normal", [1, "2"], {}, "other than numbers"),
        ("normal", np.ones((3, 2)), {}, "one-dimensional"),
        ("normal", "hours", {}, "data="),
        ("normal", "hour", {"data": {"hours": X}}, "Did you mean 'hours'"),
        ("weibull", [1, 2, 3], {"event": [1, 2, 2]}, "event == 2"),
        ("weibull", [1, 2, 3], {"event": [1, 0]}, "2 values, but the sample has 3"),
        ("normal", [1, 2], {"weights": [1, -1]}, "negative"),
        ("normal", [1, 2], {"weights": [1, 0.5]}, "sampling weights"),
        ("normal", th.censored([1, 3], [2, 2]), {}, "lower bound is above"),
        ("lomax", [5, 1, 7], {"truncate": (2, None)}, "outside their truncation window.*row 1"),
        ("binomial", [1, 4], {"fixed": {"trials": 3}}, "above trials"),
        ("uniform", [1, 4], {"fixed": {"lower": 2}}, "beyond the fixed lower"),
    ],
)
def test_invalid_data_error_names_cause(family, x, options, message):
    with pytest.raises(th.DataError, match=message):
        th.fit(family, x, **options)
