"""Return levels of truncated peaks and of excesses, in the library and the command."""

import json
import math

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy import stats

import thetahat as th
from thetahat.cli import main
from thetahat.cli.estimate_options import EstimateOptions

PROBABILITIES = (np.arange(150) + 0.5) / 150
EXCESSES = stats.genpareto(0.18, scale=7.4).ppf(PROBABILITIES)
PEAKS = 30 + EXCESSES
RAW_FLOWS = np.append(PEAKS, np.linspace(1, 29, 300))


def compute_truncated_quantiles(distribution, lower, upper=math.inf):
    start, stop = distribution.cdf([lower, upper])
    return distribution.ppf(start + (stop - start) * PROBABILITIES)


@pytest.fixture(scope="module")
def truncated_fit():
    return th.fit("genpareto", PEAKS, truncate=(30, None))


@pytest.mark.parametrize("threshold", [30, 0, None])
def test_truncated_peaks_and_excesses_give_equal_levels(truncated_fit, threshold):
    expected = th.fit("genpareto", EXCESSES).return_level([1, 100], threshold=30, per_period=3, method="wald")
    level = truncated_fit.return_level([1, 100], threshold=threshold, per_period=3, method="wald")
    assert np.array(tuple(level)) == approx(np.array(tuple(expected)), rel=1e-3)
    assert level.value == approx(expected.value, rel=1e-6)


@pytest.mark.parametrize("method", ["profile", "bootstrap"])
def test_truncated_peaks_and_excesses_give_equal_intervals(method):
    options = {"threshold": 30, "per_period": 3, "method": method, "seed": 1}
    expected = th.fit("exponential", EXCESSES).return_level(100, **options)
    level = th.fit("exponential", PEAKS, truncate=(30, None)).return_level(100, **options)
    assert level.value == approx(30 + EXCESSES.mean() * math.log(300))
    assert tuple(level) == approx(tuple(expected), rel=1e-4 if method == "profile" else 0.02)


@pytest.mark.parametrize("bounds", [(30, math.inf), (30, 60), (-math.inf, 60)])
@pytest.mark.parametrize("family", ["lognormal", "gumbel", stats.gumbel_r], ids=["lognormal", "gumbel", "scipy"])
def test_level_is_exceeded_once_in_the_period(family, bounds):
    fit = th.fit(family, compute_truncated_quantiles(stats.gumbel_r(35, 10), *bounds), truncate=bounds)
    level = fit.return_level(50, per_period=4)
    reference = fit.dist.to_scipy()
    assert 4 * 50 * reference.sf(level.value) == approx(np.diff(reference.cdf(bounds)).item())
    assert level.lower < level.value < level.upper


def test_level_of_truncated_counts_matches_scipy():
    fit = th.fit("poisson", compute_truncated_quantiles(stats.poisson(4), 6), truncate=(6, None))
    level = fit.return_level(100, per_period=3)
    reference = stats.poisson(*fit.params.values())
    assert level.value == reference.isf(reference.sf(6) / 300)
    assert level.lower <= level.value <= level.upper < level.value + 3


def test_level_of_truncated_regression_scales_with_covariate():
    data = {"peak": np.append(PEAKS, 30 + 2 * EXCESSES), "site": ["a"] * 150 + ["b"] * 150}
    fit = th.fit("exponential", "peak", data=data, formulas={"rate": "site"}, truncate=(30, None))
    level = fit.return_level(100, threshold=30, per_period=3, at={"site": ["a", "b"]})
    expected = th.fit("exponential", EXCESSES).return_level(100, per_period=3)
    assert level.value == approx(30 + np.array([1, 2]) * expected.value)
    assert level.upper == approx(30 + np.array([1, 2]) * expected.upper, rel=1e-4)


def test_boundary_fit_gives_level_of_power_law():
    peaks = 30 * np.exp(stats.gamma(0.7, scale=0.3).ppf(PROBABILITIES))
    fit = th.fit("lognormal", peaks, truncate=(30, None))
    level = fit.return_level(100, per_period=3)
    assert fit.status == "boundary"
    assert level.value == approx(30 * 300 ** np.log(peaks / 30).mean())
    assert level.lower < level.value < level.upper
    with pytest.raises(th.ModelError, match="Subtract 300 from the peaks"):
        th.fit("genpareto", 300 + EXCESSES, truncate=(300, None)).return_level(100, per_period=3)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_return_level_is_scale_equivariant(unit):
    levels = th.datasets.load("sea_levels")
    unscaled = th.fit("gev", levels).return_level(100)
    assert np.divide(tuple(th.fit("gev", levels * unit).return_level(100)), unit) == approx(tuple(unscaled), rel=1e-5)
    assert unscaled.value == approx(th.fit("gev", levels).dist.to_scipy().isf(0.01))


def test_excesses_require_threshold_and_rate():
    fit = th.fit("genpareto", np.random.default_rng(0).exponential(2, 200))
    with pytest.raises(th.ModelError, match="threshold"):
        fit.return_level(100)
    assert fit.return_level(100, per_period=5, threshold=30).value == approx(30 + fit.dist.ppf(1 - 1 / 500))


def test_block_maxima_occur_once_in_each_period_despite_truncation():
    fit = th.fit("gumbel", compute_truncated_quantiles(stats.gumbel_r(35, 10), 30), truncate=(30, None))
    assert fit.return_level(100).value == approx(fit.dist.ppf(0.99))


def test_vacuous_and_constant_column_bounds_are_accepted():
    expected = 30 + EXCESSES.mean() * math.log(300)
    for values, lower in [(EXCESSES, 0), (PEAKS, np.full(150, 30))]:
        fit = th.fit("exponential", values, truncate=(lower, None))
        assert fit.return_level(100, threshold=30, per_period=3).value == approx(expected)


def test_stored_fit_keeps_its_truncation_bounds(truncated_fit):
    expected = truncated_fit.return_level(100, per_period=3, method="wald")
    restored = th.from_json(th.from_json(truncated_fit.to_json()).to_json())
    assert tuple(restored.return_level(100, threshold=30, per_period=3)) == approx(tuple(expected))
    record = json.loads(truncated_fit.to_json())
    del record["truncation_bounds"]
    without_bounds = th.from_json(json.dumps(record))
    assert without_bounds.params == truncated_fit.params
    with pytest.raises(th.ModelError, match="records no bounds"):
        without_bounds.return_level(100, threshold=30, per_period=3)


def test_ambiguous_arguments_are_rejected(truncated_fit):
    with pytest.raises(th.ModelError, match="needs per_period"):
        truncated_fit.return_level(100)
    with pytest.raises(th.ModelError, match="threshold 35 differs from the lower truncation bound 30"):
        truncated_fit.return_level(100, threshold=35, per_period=3)
    per_row = th.fit("exponential", PEAKS, truncate=(np.tile([29, 30], 75), None))
    for fit, message in [(per_row, "differ between rows"), (th.from_json(per_row.to_json()), "records no bounds")]:
        with pytest.raises(th.ModelError, match=message):
            fit.return_level(100, per_period=3)


def test_threshold_is_rejected_for_data_that_are_not_excesses():
    with pytest.raises(th.DataError, match="no value is below 30"):
        th.fit("exponential", PEAKS).return_level(100, threshold=30, per_period=3)
    with pytest.raises(th.DataError, match="is negative"):
        th.fit("gumbel", RAW_FLOWS - 30).return_level(100, threshold=30, per_period=3)
    # All excesses may exceed a threshold that is small against their scale.
    level = th.fit("exponential", EXCESSES).return_level(100, threshold=0.02, per_period=3)
    assert level.value == approx(0.02 + EXCESSES.mean() * math.log(300))


def test_plot_of_truncated_peaks_equals_that_of_their_excesses(truncated_fit):
    def get_plotted_points(fit):
        axes = fit.plot("return_level", ax=Figure().add_subplot(), threshold=30, per_period=3)
        band = axes.collections[-1].get_paths()[0].vertices
        return np.concatenate([*(line.get_xydata() for line in axes.lines), band])

    assert get_plotted_points(truncated_fit) == approx(get_plotted_points(th.fit("genpareto", EXCESSES)), rel=1e-4)


def run_command(values, options):
    text = " ".join(map(str, values))
    arguments = f"--return-period 100 --per-period 3 --json {options}".split()
    main(["fit", "exponential", "--values", text, *arguments])


@pytest.mark.parametrize(
    ("values", "options", "threshold"),
    [
        (EXCESSES, "--threshold 30 --excesses", 30),
        (EXCESSES, "--threshold 200", 200),
        (PEAKS, "--truncate-below 30", 30),
        (PEAKS, "--truncate-below 30 --threshold 30", 30),
    ],
)
def test_command_gives_the_level(capsys, values, options, threshold):
    run_command(values, options)
    (level,) = json.loads(capsys.readouterr().out)["estimates"]
    assert level["value"] == approx(threshold + EXCESSES.mean() * math.log(300))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (RAW_FLOWS, "--threshold 30", "could be raw values or excesses"),
        (RAW_FLOWS, "--threshold 30 --truncate-below 30", "outside their truncation"),
        (RAW_FLOWS, "--threshold 30 --truncate-below 0", "could be raw values or excesses"),
        (PEAKS, "--threshold 30", "--truncate-below 30"),
        (PEAKS, "--threshold 30 --excesses", "no value is below 30"),
        (PEAKS, "--threshold 30 --excesses --truncate-below 30", "only the option that matches"),
        (EXCESSES, "--excesses", "needs --threshold"),
    ],
)
def test_command_rejects_a_threshold_that_may_not_have_been_subtracted(capsys, values, options, message):
    with pytest.raises(SystemExit, match="2"):
        run_command(values, options)
    assert message in capsys.readouterr().err


def test_threshold_without_a_return_period_is_rejected():
    EstimateOptions(threshold=30).validate("return_level")
    with pytest.raises(th.ModelError, match="apply only to --return-period"):
        EstimateOptions(threshold=30, quantile=[0.99]).validate(None)


@pytest.mark.parametrize(("values", "threshold"), [(PEAKS, 30), (np.append(PEAKS, 29), 30), (PEAKS, 35)])
def test_peaks_are_not_taken_for_excesses_before_or_after_storage(values, threshold):
    fit = th.fit("genpareto", values)
    for candidate in (fit, th.from_json(fit.to_json())):
        with pytest.raises(th.DataError, match="as with peaks"):
            candidate.return_level(100, threshold=threshold, per_period=3)


@pytest.mark.parametrize("family", ["genpareto", "exponential", "gamma"])
@pytest.mark.parametrize("record", [stats.gamma(2, scale=8), stats.lognorm(0.8, scale=10)], ids=["gamma", "lognormal"])
def test_whole_record_is_not_taken_for_excesses_before_or_after_storage(family, record):
    fit = th.fit(family, record.rvs(3650, random_state=1))
    for candidate in (fit, th.from_json(fit.to_json())):
        with pytest.raises(th.DataError, match="Keep the independent peaks above 30"):
            candidate.return_level(100, threshold=30, per_period=3)


@pytest.mark.parametrize(
    "observe",
    [
        lambda x: {"x": x},
        lambda x: {"x": np.sort(x)},
        lambda x: {"x": np.ceil(x / 5) * 5},
        lambda x: {"x": x.clip(max=2), "event": x < 2},
        lambda x: {"x": th.censored(np.where(x < 8, 0, x), x.clip(min=8))},
        lambda x: {"x": x[:50], "weights": np.full(50, 1e4), "weight_type": "sampling", "covariance": "sandwich"},
    ],
    ids=["exact", "sorted", "rounded", "right-censored", "left-censored", "sampling weights"],
)
def test_excesses_with_a_flat_density_are_accepted_and_labelled(observe):
    fit = th.fit("exponential", **observe(np.random.default_rng(0).uniform(0, 40, 10_000)))
    level = fit.return_level(100, threshold=1.5, per_period=3, method="wald")
    assert level.value == approx(1.5 + math.log(300) / fit.params["rate"])
    assert level.label == "return level 100 (data as excesses over 1.5)"
