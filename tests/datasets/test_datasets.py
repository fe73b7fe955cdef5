"""The bundled data sets, against their published summaries."""

import numpy as np
import pytest
from scipy import stats

from thetahat import datasets
from thetahat.cli.files.reading import read_table
from thetahat.core.errors import DataError


def test_bearings_give_the_published_weibull_fit():
    lifetimes = datasets.load("bearings")
    shape, _, scale = stats.weibull_min.fit(lifetimes, floc=0)
    assert len(lifetimes) == 23
    assert lifetimes[6] == 48.48
    assert (round(shape, 3), round(scale, 2)) == (2.102, 81.88)


def test_horse_kicks_give_the_published_table():
    deaths = datasets.load("horse_kicks")
    assert np.bincount(deaths.astype(int)).tolist() == [109, 65, 22, 3, 1]
    expected = 200 * stats.poisson.pmf(range(5), deaths.mean())
    assert expected.round(1).tolist() == [108.7, 66.3, 20.2, 4.1, 0.6]


def test_sea_levels_give_the_fit_of_the_evd_package():
    levels = datasets.load("sea_levels")
    minus_shape, loc, scale = stats.genextreme.fit(levels, 0, loc=3.6, scale=0.2)
    assert len(levels) == 81 - 9
    assert levels.sum() == pytest.approx(266.75)
    assert levels.max() == 4.57  # The flood of 1953.
    assert (loc, scale, -minus_shape) == pytest.approx((3.5925, 0.2020, -0.0211), abs=2e-4)


@pytest.mark.parametrize("name", datasets.DATASETS)
def test_dataset_file_has_exactly_one_numeric_column(name):
    table = read_table(str(datasets.path(name)))
    np.testing.assert_array_equal(table.read_numbers(table.find_numeric_column()), datasets.load(name), strict=True)


@pytest.mark.parametrize("function", [datasets.path, datasets.load])
def test_unknown_name_error_lists_available_datasets(function):
    with pytest.raises(DataError, match="bearings, horse_kicks, sea_levels"):
        function("iris")
