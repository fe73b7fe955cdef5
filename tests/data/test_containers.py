"""The same table gives the same result in every container."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import thetahat as th

DOSES = ["none", "low", "unused", "mid", "high"]
FORMULAS = {"mu": "dose + site + batch + C(key) + treated + age"}


def generate_table(seed):
    """Sorted by dose, so that no partition has every level. Each column has missing values."""
    rng = np.random.default_rng(seed)
    row_count = 240
    table = pd.DataFrame(
        {
            "dose": pd.Categorical(rng.choice(np.delete(DOSES, 2), row_count), DOSES, ordered=bool(seed % 2)),
            "site": rng.choice(["north", "east", "west"], row_count),
            "batch": pd.Categorical(rng.choice([2, 10, 1], row_count)),
            "key": rng.choice([0.5, 1.0, 2.0], row_count),
            "treated": pd.array(rng.random(row_count) < 0.5, "boolean"),
            "age": pd.array(rng.integers(20, 60, row_count), "Int64"),
            "y": rng.normal(size=row_count),
        }
    )
    return table.mask(rng.random(table.shape) < 0.02).sort_values("dose", ascending=False, ignore_index=True)


def convert_to_polars(table, _directory):
    dose = pl.col("dose").cast(pl.String).cast(pl.Enum(DOSES))
    batch = pl.col("batch").cast(pl.Int64).cast(pl.String).cast(pl.Enum(["1", "2", "10"]))
    return pl.from_pandas(table).with_columns(dose, batch, pl.col("key").fill_null(np.nan))


def convert_to_arrow(table, _directory):
    converted = pa.concat_tables([pa.Table.from_pandas(rows) for rows in (table[:100], table[100:])])
    converted = converted.set_column(1, "site", converted["site"].dictionary_encode())
    converted = converted.set_column(3, "key", pa.array(table.key.to_numpy()))
    return converted.set_column(6, "y", converted["y"].dictionary_encode())


def convert_to_arrow_dtypes(table, _directory):
    return convert_to_arrow(table, None).to_pandas(types_mapper=pd.ArrowDtype)


def read_parquet_with_dask(table, directory):
    """Parquet keeps the declared order of text categories only, so the integer ones are declared again."""
    dd.from_pandas(table, npartitions=5).to_parquet(directory)
    return dd.read_parquet(directory).astype({"batch": "float"}).astype({"batch": "category"})


CONTAINERS = {
    "dict": lambda table, _: dict(table),
    "nullable pandas": lambda table, _: table.convert_dtypes(),
    "polars": convert_to_polars,
    "arrow": convert_to_arrow,
    "arrow columns": lambda table, _: {name: pa.array(column) for name, column in table.items()},
    "record batch": lambda table, _: pa.RecordBatch.from_pandas(table),
    "arrow-backed pandas": convert_to_arrow_dtypes,
    "arrow-backed dask": lambda table, _: dd.from_pandas(convert_to_arrow_dtypes(table, None), npartitions=5),
    "dask": lambda table, _: dd.from_pandas(table, npartitions=5),
    "dask parquet": read_parquet_with_dask,
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("container", CONTAINERS)
def test_regression_is_independent_of_container(tmp_path, container, seed):
    table = generate_table(seed)
    rows = table.dropna()
    indicators = {
        **{f"dose[T.{level}]": rows.dose == level for level in ("low", "mid", "high")},
        **{f"site[T.{level}]": rows.site == level for level in ("north", "west")},
        **{f"batch[T.{level}]": rows.batch == level for level in (2, 10)},
        **{f"C(key)[T.{level}]": rows.key == level for level in (1.0, 2.0)},
    }
    design = pd.DataFrame({"Intercept": 1, **indicators, "treated": rows.treated, "age": rows.age}).astype(float)
    expected = dict(zip("mu." + design.columns, np.linalg.lstsq(design, rows.y)[0], strict=True))

    fit = th.fit("normal", "y", data=CONTAINERS[container](table, tmp_path), formulas=FORMULAS, missing="drop")
    assert list(fit.params) == [*expected, "sigma"]
    assert {name: fit.params[name] for name in expected} == approx(expected, abs=1e-7)


@pytest.mark.parametrize("keys", [["dose"], ["key"], ["site", "key"], ["batch", "treated"]], ids=" and ".join)
@pytest.mark.parametrize("container", CONTAINERS)
def test_groups_are_independent_of_container(tmp_path, container, keys):
    table = generate_table(0)
    expected = table.groupby(keys, observed=True).y.agg(["count", "mean"])
    fits = th.fit_groups("normal", "y", data=CONTAINERS[container](table, tmp_path), by=keys, missing="drop")
    fits = fits.compute() if hasattr(fits, "compute") else fits
    assert np.asarray(fits["n"]).tolist() == expected["count"].tolist()
    assert np.asarray(fits["mu"]) == approx(expected["mean"].to_numpy())


@pytest.mark.parametrize("container", ["nullable pandas", "polars", "arrow", "record batch", "arrow-backed pandas"])
def test_keys_may_be_a_column_or_a_table(container):
    table = generate_table(0)
    data = CONTAINERS[container](table, None)
    key_names = ["dose", "site"]
    key_table = data[key_names] if isinstance(data, pd.DataFrame) else data.select(key_names)
    for by, names in ((data["dose"], ["dose"]), (key_table, key_names)):
        fits = th.fit_groups("normal", data["y"], by=by, missing="drop")
        assert np.asarray(fits["mu"]) == approx(table.groupby(names, observed=True).y.mean().to_numpy())
    assert np.asarray(fits["site"])[:3].tolist() == ["east", "north", "west"]


def test_key_table_must_have_columns_and_aligned_rows():
    table = generate_table(0)
    with pytest.raises(th.DataError, match="no columns"):
        th.fit_groups("normal", table.y, by=table[[]])
    with pytest.raises(th.DataError, match="different orders"):
        th.fit_groups("normal", table.y, by=table[["dose", "site"]][::-1])


def test_arrow_boolean_key_with_a_null_in_one_partition_gives_two_groups():
    table = pd.DataFrame({"key": pd.array([None, *[True, False] * 20], "bool[pyarrow]"), "y": np.arange(41.0)})
    fits = th.fit_groups("normal", "y", data=dd.from_pandas(table, npartitions=5), by="key", missing="drop")
    assert fits.compute()["mu"].tolist() == approx([21, 20])


def test_nan_key_in_array_is_dropped():
    fits = th.fit_groups("exponential", [1.0, 2.0, 4.0], by=np.array([1.0, np.nan, 2.0]), missing="drop")
    assert fits["rate"].tolist() == approx([1, 0.25])


def test_level_names_are_independent_of_partitions():
    """A partition that holds only whole numbers must not name its levels 1 and 2 where the table has 1.0 and 2.0."""
    table = pd.DataFrame({"key": np.repeat([2.0, 1.0, 0.5], 4), "y": np.arange(12.0)})
    fit = th.fit("normal", "y", data=dd.from_pandas(table, npartitions=3), formulas={"mu": "C(key)"})
    assert (fit.params["mu.C(key)[T.1.0]"], fit.params["mu.C(key)[T.2.0]"]) == approx((-4, -8))
