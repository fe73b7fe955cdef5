"""Fits to Dask data equal fits to the same data in memory."""

import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import thetahat as th
from thetahat.data import compression

ROW_COUNT = 12_000


def generate_rows():
    rng = np.random.default_rng(8)
    rows = pd.DataFrame({"x": rng.normal(size=ROW_COUNT)})
    rows["site"] = rng.choice(["a", "b"], ROW_COUNT)
    rows.loc[ROW_COUNT - 40 :, "site"] = "_last"  # The reference level occurs in only one partition.
    rows["unit"] = rng.integers(0, 300, ROW_COUNT)
    rows["hours"] = np.exp(rows.x / 3) * rng.weibull(1.7, ROW_COUNT)
    rows["failed"] = rng.random(ROW_COUNT) < 0.7
    rows["frequency"] = rng.integers(0, 3, ROW_COUNT)
    rows["entry"] = rows.hours * rng.random(ROW_COUNT)
    rows["upper"] = (rows.hours + rng.random(ROW_COUNT)).where(rows.failed)
    rows["count"] = rng.binomial(6, 0.4, ROW_COUNT)
    rows["bimodal"] = rows.x + 5 * rows.failed
    rows["with_outliers"] = rows.x + 30 * (rows.index % 1500 == 7)
    rows["with_missing"] = rows.hours.where(rows.index >= ROW_COUNT // 4)  # The first partition is all missing.
    rows["negative_hours"] = -rows.hours
    rows["inspection"] = np.floor(4 * rows.hours) / 4
    rows["next_inspection"] = rows.inspection + 0.25
    return rows


ROWS = generate_rows()
TABLE = dd.from_pandas(ROWS, npartitions=5)
TYPED_WEIBULL = th.Family("(k/s) (x/s)^(k-1) exp(-(x/s)^k)", "x > 0", ["k > 0", "s > 0"])


def assert_fits_equal(fit, expected):
    assert (fit.status, fit.n, fit.notes) == (expected.status, expected.n, expected.notes)
    assert fit.loglik == pytest.approx(expected.loglik, abs=1e-6)
    assert fit.params == pytest.approx(expected.params, rel=1e-6, abs=1e-8)
    assert fit.se == pytest.approx(expected.se, rel=1e-3, nan_ok=True)


def add_unseeded_noise(x):
    return x + np.random.default_rng().random(x.shape)


def record_reads(row_counts):
    """Return TABLE, with a side effect: each read of a partition appends its length to `row_counts`."""

    def record_read(rows):
        if len(rows):
            row_counts.append(len(rows))
        return rows

    return TABLE.map_partitions(record_read, meta=ROWS[:0])


@pytest.mark.parametrize(
    ("family", "x", "options"),
    [
        ("weibull", "hours", {}),
        ("weibull", "hours", {"event": "failed", "weights": "frequency", "truncate": ("entry", None)}),
        ("weibull", th.censored("hours", "upper"), {}),
        ("weibull", "with_missing", {"missing": "drop", "fixed": {"shape": 2}}),
        ("weibull", "hours", {"event": "failed", "formulas": {"scale": "x + site"}}),
        (TYPED_WEIBULL, "hours", {"event": "failed"}),
        ("gev", "hours", {}),
        ("weibull3", "hours", {}),
        ("uniform", "x", {"weights": "frequency"}),
        (th.mixture("normal", 2), "with_outliers", {}),
        ("negative_binomial", "count", {}),
        (th.mixture("normal", 2), "bimodal", {}),
    ],
    ids=str,
)
def test_dataframe_fit_equals_in_memory_fit(family, x, options):
    assert_fits_equal(th.fit(family, x, data=TABLE, **options), th.fit(family, x, data=ROWS, **options))


def test_array_and_series_fits_equal_in_memory_fit():
    expected = th.fit("weibull", ROWS.hours, event=ROWS.failed)
    hours = da.from_array(ROWS.hours.values, chunks=5000)
    failed = da.from_array(ROWS.failed.values, chunks=999)
    assert_fits_equal(th.fit("weibull", hours, event=failed), expected)
    fit = th.fit("weibull", TABLE.hours, event=TABLE.failed)
    assert_fits_equal(fit, expected)
    assert tuple(fit.estimate("shape")) == pytest.approx(tuple(expected.estimate("shape")), rel=1e-5)
    assert th.from_json(fit.to_json()).quantile(0.1).upper == pytest.approx(expected.quantile(0.1, method="wald").upper)
    assert f"{ROWS.failed.sum():,} exact" in repr(fit)


@pytest.mark.parametrize(("family", "x"), [("gamma", "hours"), ("poisson", "count")])
def test_sufficient_statistics_take_one_pass(family, x):
    row_counts = []
    fit = th.fit(family, x, data=record_reads(row_counts))
    assert tuple(fit.quantile(0.3)) == pytest.approx(tuple(th.fit(family, ROWS[x]).quantile(0.3)), rel=1e-4)
    assert len(row_counts) == TABLE.npartitions


@pytest.mark.parametrize(
    ("family", "x", "options", "expected_status"),
    [
        ("lomax", "hours", {}, "boundary"),
        ("lomax", "hours", {"event": "failed", "weights": "frequency", "truncate": (0, 50)}, "boundary"),
        ("lomax", "hours", {"event": "failed", "weights": "frequency", "truncate": ("entry", None)}, "ok"),
        ("lomax", th.censored("inspection", "next_inspection"), {}, "boundary"),
        ("gamma3", "negative_hours", {}, "boundary"),
        ("johnson_su", "hours", {}, "boundary"),
        ("negative_binomial", "count", {"event": "failed"}, "boundary"),
    ],
    ids=str,
)
def test_search_takes_no_passes(family, x, options, expected_status):
    """The passes validate the rows, look for sufficient statistics, compress the rows and confirm the result."""
    row_counts = []
    fit = th.fit(family, x, data=record_reads(row_counts), **options)
    assert len(row_counts) <= 6 * TABLE.npartitions
    assert fit.status == expected_status
    assert_fits_equal(fit, th.fit(family, x, data=ROWS, **options))


def test_unconfirmed_result_of_compressed_rows_is_discarded(monkeypatch):
    monkeypatch.setattr(compression, "_STRATUM_WIDTH", 50.0)
    assert_fits_equal(th.fit("gev", "hours", data=TABLE), th.fit("gev", "hours", data=ROWS))


def test_no_maximum_of_compressed_rows_is_not_reported_for_the_data(monkeypatch):
    """A single node has no spread, although the data have."""
    monkeypatch.setattr(compression, "compute_gauss_nodes", lambda values, _: (values[:1], np.full(1, ROW_COUNT)))
    assert_fits_equal(th.fit("gev", "hours", data=TABLE), th.fit("gev", "hours", data=ROWS))


def test_grouped_fits_equal_in_memory_fits():
    options = {"by": ["site", "unit"], "event": "failed", "quantiles": 0.1}
    fits = th.fit_groups("weibull", "hours", data=TABLE, **options)
    assert isinstance(fits, dd.DataFrame)
    expected = th.fit_groups("weibull", "hours", data=ROWS, **options)
    pd.testing.assert_frame_equal(fits.compute().reset_index(drop=True), expected, check_dtype=False, rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: th.fit("weibull", "x", data=TABLE[TABLE.site == "_last"]), "outside.*of partition 4"),
        (lambda: th.fit("weibull", "hour", data=TABLE), "Did you mean 'hours'"),
        (lambda: th.fit("weibull", "hours", data=TABLE[TABLE.x > 99]), "No rows"),
        (lambda: th.fit("weibull", TABLE.hours, event=ROWS.failed), "every column must be Dask's"),
        (lambda: th.fit("laplace", TABLE.x), "cannot be distributed"),
        (lambda: th.fit("normal", "hours", data=TABLE, formulas={"mu": "poly(x, 2)"}), "cannot be distributed"),
        (lambda: th.fit("normal", TABLE.x, covariance="expected"), "cannot be distributed"),
        (lambda: th.fit("normal", TABLE.x).gof(), "cannot be distributed"),
        (lambda: th.moments("normal", TABLE.x), "can be distributed"),
        (lambda: th.fit("weibull", da.ones(90, chunks=30).map_blocks(add_unseeded_noise)), "differ from one pass"),
    ],
)
def test_unsupported_operation_error_names_cause(call, message):
    with pytest.raises(th.Error, match=message):
        call()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_cluster_with_cold_cache_recovers_from_worker_failure(tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet", row_group_size=2000)

    def exit_on_tenth_read(rows, directory=tmp_path):
        """The tenth partition to be read, which is in the second pass, kills its worker."""
        with (directory / "reads").open("ab") as reads:
            os.write(reads.fileno(), b".")
            if os.lseek(reads.fileno(), 0, os.SEEK_CUR) == 10:
                os._exit(1)
        return rows

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path), "silence_logs": 50}
    environment = {"THETAHAT_CACHE": str(tmp_path / "cache")}
    with LocalCluster(n_workers=2, threads_per_worker=1, env=environment, **options) as cluster, Client(cluster):
        table = dd.read_parquet(tmp_path / "rows.parquet", split_row_groups=True)
        failing_table = table.map_partitions(exit_on_tenth_read, meta=table._meta)
        assert_fits_equal(th.fit("weibull", "hours", data=failing_table), th.fit("weibull", ROWS.hours))
        assert_fits_equal(th.fit("normal", "x", data=table), th.fit("normal", ROWS.x))
        for family, formulas in [(TYPED_WEIBULL, None), ("weibull", {"scale": "x + site"})]:
            options = {"formulas": formulas, "covariance": "sandwich"}
            expected = th.fit(family, "hours", data=ROWS, **options)
            assert_fits_equal(th.fit(family, "hours", data=table, **options), expected)
        null = th.fit("normal", "hours", data=table)
        alternative = th.fit("normal", "hours", data=table, formulas={"mu": "x"})
        assert th.lrtest(null, alternative).df == 1
    assert (tmp_path / "reads").stat().st_size > 12
    assert any((tmp_path / "cache").iterdir())
