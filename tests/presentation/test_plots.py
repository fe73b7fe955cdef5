"""The contents of plots, read back from their axes."""

import io
import math
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import thetahat as th
from thetahat.api.plots import render_plot
from thetahat.inference.plot_data.probability_papers import PROBABILITY_PAPERS

BEARINGS = th.datasets.load("bearings")
DIAGNOSTIC_KINDS = ("density", "cdf", "survival", "qq", "pp", "paper", "return_level")


@pytest.fixture(scope="module")
def fit():
    return th.fit("weibull", BEARINGS)


@pytest.fixture(scope="module")
def large_sample():
    return 100 * np.random.default_rng(0).weibull(1.7, 10**6)


@pytest.fixture(scope="module")
def large_fit(large_sample):
    return th.fit("weibull", large_sample)


def draw_plot(result, kind=None, **options):
    return result.plot(kind, Figure(), **options)


def get_line_data(ax, label_prefix):
    return next(line for line in ax.lines if line.get_label().startswith(label_prefix)).get_xydata().T


def get_main_line_data(ax):
    return next(line for line in ax.lines if line.get_gid()).get_xydata().T


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_titles(axes):
    return [ax.get_title("left") for ax in axes]


def test_likelihood_plot_shows_curve_estimate_and_confidence_interval():
    likelihood = th.likelihood("poisson", [9, 8, 6, 5])
    estimate = likelihood.fit().estimate("rate")
    ax = draw_plot(likelihood, "likelihood")
    rate, values = get_main_line_data(ax)
    assert values == pytest.approx(likelihood(rate=rate))
    assert get_line_data(ax, "Estimate").ravel() == pytest.approx([7, 2.51595186704e-4])
    limits, threshold = get_line_data(ax, "95% confidence interval 4.7 to 9.9")
    assert limits == pytest.approx([estimate.lower, estimate.upper])
    assert threshold == pytest.approx(likelihood(rate=limits), rel=1e-3)


def test_loglik_plot_spans_the_given_limits():
    likelihood = th.likelihood("poisson", [9, 8, 6, 5])
    rate, loglik = get_main_line_data(draw_plot(likelihood, "log", limits=(0.1, 30)))
    assert (rate[0], rate[-1]) == (0.1, 30)
    assert loglik == pytest.approx(likelihood.log(rate=rate))


def test_overlaid_series_differ_in_color_and_line_style_and_labels_are_literal():
    ax = Figure().add_subplot()
    for label, counts in {r"$5 to $6 \frac": [9, 8, 6, 5], "_other": [4, 11, 13, 6]}.items():
        assert th.likelihood("poisson", counts).plot(ax=ax, label=label) is ax
    first, second = (line for line in ax.lines if line.get_gid())
    assert first.get_color() != second.get_color()
    assert first.get_linestyle() != second.get_linestyle()
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert r"$5 to $6 \frac" in svg.getvalue()
    assert "_other" in svg.getvalue()


@pytest.mark.parametrize("n", [4, 50, 3000, 10**6])
def test_profile_likelihood_of_normal_mean_matches_closed_form(n):
    x = np.random.default_rng(n).normal(5, 2, n)
    mu, relative_loglik = get_main_line_data(draw_plot(th.fit("normal", x), "profile", of="mu"))
    assert relative_loglik == pytest.approx(-n / 2 * np.log1p((mu - x.mean()) ** 2 / x.var()), abs=0.02)
    assert max(relative_loglik[0], relative_loglik[-1]) < -3


def test_profile_of_expression_reaches_critical_value_at_confidence_limits(fit):
    x, relative_loglik = get_main_line_data(draw_plot(fit, "profile", of="1/shape"))
    estimate = fit.estimate("1/shape")
    assert np.interp([estimate.lower, estimate.upper], x, relative_loglik) == pytest.approx([-1.92, -1.92], abs=0.02)


@pytest.mark.parametrize("n", [23, 2000, 10**6])
def test_95_percent_contour_lies_at_critical_loglik(n, large_sample):
    fit = th.fit("weibull", large_sample[:n])
    contour = draw_plot(fit, "contour").collections[1].get_paths()[2]
    shape, scale = contour.vertices[::40].T
    assert fit.likelihood.log(shape=shape, scale=scale) - fit.loglik == pytest.approx(math.log(0.05), abs=0.04)


def test_underflowing_likelihood_is_drawn_relative_to_its_maximum(large_fit):
    ax = draw_plot(large_fit, "likelihood", of="shape")
    _, values = get_main_line_data(ax)
    assert ax.get_ylabel() == "Relative likelihood"
    assert values.max() == 1


def test_truncated_data_are_compared_with_conditional_distribution(large_sample):
    sample = large_sample[:50_000]
    fit = th.fit("weibull", sample[sample > 80], truncate=(80, None))
    ax = draw_plot(fit, "density")
    x, density = get_main_line_data(ax)
    assert ax.get_title("left") == "Density, given X > 80"
    assert density == pytest.approx(fit.dist.pdf(x) / fit.dist.sf(80))
    bin_centers, bar_heights = np.array([(bar.get_center()[0], bar.get_height()) for bar in ax.patches]).T
    assert bar_heights == pytest.approx(np.interp(bin_centers, x, density), abs=1e-3)
    x, p = get_line_data(draw_plot(fit, "paper"), "Data")
    assert p == pytest.approx(fit.dist.cdf(x), abs=0.01)


def test_thinning_of_large_sample_keeps_extreme_values(large_sample, large_fit):
    _, plotted_values = get_line_data(draw_plot(large_fit, "qq"), "Data")
    sorted_values = np.sort(large_sample)
    assert len(plotted_values) < 600
    assert (plotted_values[:20] == sorted_values[:20]).all()
    assert (plotted_values[-20:] == sorted_values[-20:]).all()
    assert len(render_plot(large_fit, "svg")) < 400_000


@pytest.mark.parametrize("family, paper", [("weibull", "weibull"), ("normal", "normal"), ("exponential", "weibull")])
def test_fit_is_straight_on_default_probability_plot(family, paper):
    ax = draw_plot(th.fit(family, BEARINGS), "paper")
    display_x, display_y = ax.transData.transform(get_main_line_data(ax).T).T
    assert ax.get_title("left").startswith(PROBABILITY_PAPERS[paper].title)
    assert np.corrcoef(display_x, display_y)[0, 1] == pytest.approx(1)


def test_rows_with_different_trials_are_compared_with_average_distribution():
    trials = np.array([3, 3, 5, 8])
    fit = th.fit("binomial", [1, 2, 2, 5], fixed={"trials": trials})
    counts, mass = get_main_line_data(draw_plot(fit, "density"))
    assert mass == pytest.approx(stats.binom.pmf(counts[:, None], trials, 10 / 19).mean(axis=1))
    cdf = stats.binom.cdf(np.arange(9)[:, None], trials, 10 / 19).mean(axis=1)
    fitted_quantiles, _ = get_line_data(draw_plot(fit, "qq"), "Data")
    assert fitted_quantiles.tolist() == np.searchsorted(cdf, [1 / 8, 1 / 2, 7 / 8]).tolist()


EDGE_CASE_FITS = {
    "four rows": lambda: th.fit("weibull", [30, 50, 80, 120], event=[1, 0, 1, 0]),
    "one row": lambda: th.fit("exponential", [3.0]),
    "no standard errors": lambda: th.fit("uniform", BEARINGS),
    "no free parameters": lambda: th.fit("weibull", BEARINGS, fixed={"shape": 2, "scale": 80}),
    "survey weights": lambda: th.fit("normal", BEARINGS, weights=BEARINGS / 99, covariance="sandwich"),
    "user-defined": lambda: th.fit(th.Family("theta * x^(theta - 1)", "0 < x < 1", ["theta > 0"]), BEARINGS / 200),
    "scipy": lambda: th.fit(stats.rayleigh, BEARINGS),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", EDGE_CASE_FITS)
def test_edge_case_fits_draw_every_diagnostic_plot(case):
    fit = EDGE_CASE_FITS[case]()
    figure = Figure((20, 10))
    axes = figure.subplots(3, 4).ravel()
    assert len(fit.plot(ax=axes[len(DIAGNOSTIC_KINDS) :])) == 4
    for kind, ax in zip(DIAGNOSTIC_KINDS, axes, strict=False):
        assert np.isfinite(get_main_line_data(fit.plot(kind, ax))).all()
    figure.draw_without_rendering()


def test_default_panel_depends_on_censoring(fit):
    assert get_titles(draw_plot(fit)) == ["Density", "Distribution function", "Q-Q", "Confidence regions"]
    censored_fit = th.fit("weibull", BEARINGS.clip(max=100), event=BEARINGS < 100)
    assert get_titles(draw_plot(censored_fit))[:2] == ["Survival", "Weibull probability plot"]
    assert censored_fit.plot(ax=Figure().add_subplot()).get_title("left") == "Survival"


def test_boundary_fit_shows_limiting_model_and_one_sided_likelihood():
    mass_ax, _, likelihood_ax = draw_plot(th.fit("poisson", [0, 0, 0]))
    assert get_legend_labels(mass_ax) == ["Limit: always_zero", "Data"]
    rate, relative_loglik = get_main_line_data(likelihood_ax)
    assert rate[0] == 0
    assert relative_loglik == pytest.approx(-3 * rate)


@pytest.mark.parametrize("quantity", ["sigma", "2*sigma"])
def test_profile_of_fixed_quantity_is_rejected(quantity):
    with pytest.raises(th.ModelError, match="is fixed"):
        draw_plot(th.fit("normal", BEARINGS, fixed={"sigma": 30}), "profile", of=quantity)


def test_maximized_function_has_only_likelihood_plots():
    fit = th.maximize(lambda a, b: -((a - 1) ** 2) - (b - a) ** 4 - b**2, {"a": 0, "b": 0})
    assert get_titles(draw_plot(fit)) == ["Profile log-likelihood", "Profile log-likelihood", "Confidence regions"]
    with pytest.raises(th.ModelError, match="no distribution"):
        draw_plot(fit, "qq")


def test_stored_fit_draws_distribution_without_data(fit):
    stored_fit = th.from_json(fit.to_json())
    assert [get_legend_labels(ax) for ax in draw_plot(stored_fit)] == [["weibull", "95% confidence band"]] * 2
    for kind in ("qq", "profile"):
        with pytest.raises(th.DataError, match="a stored fit has none"):
            draw_plot(stored_fit, kind)


@pytest.mark.parametrize(
    "kind, options, error, message",
    [
        ("histogram", {}, th.ModelError, "'density', 'cdf', 'survival'"),
        ("paper", {"paper": "graph"}, th.ModelError, "'normal', 'lognormal'"),
        ("profile", {"limits": (2, 1)}, th.ModelError, "a pair"),
        ("profile", {"of": "shape", "limits": (-2, -1)}, th.ModelError, "nothing to plot"),
        ("contour", {"of": ["shape"]}, th.ModelError, "two free parameters"),
        ("cdf", {"level": 95}, th.ModelError, "between 0 and 1"),
        ("return_level", {"per_period": 0}, th.DataError, "positive"),
        ("cdf", {"bins": 3}, TypeError, "no option 'bins'"),
    ],
)
def test_invalid_arguments_are_rejected_before_drawing(fit, kind, options, error, message):
    figure = Figure()
    with pytest.raises(error, match=message):
        fit.plot(kind, figure, **options)
    assert not figure.axes


def test_ranking_shows_criterion_differences_and_best_families():
    ranking = th.compare(BEARINGS, ["exponential", "normal", "weibull"])
    criterion_ax, density_ax = draw_plot(ranking, top=2)
    assert get_main_line_data(criterion_ax)[0] == pytest.approx(ranking.table()["delta"])
    assert [label.get_text() for label in criterion_ax.get_yticklabels()] == list(ranking.fits)
    assert get_legend_labels(density_ax) == ["weibull", "normal", "Data"]
    assert get_legend_labels(draw_plot(ranking, "qq")) == list(ranking.fits)


def test_study_shows_true_value_asymptotic_density_and_cramer_rao_bound():
    study = th.simulate("poisson", {"rate": 8}, [4, 40], seed=1)
    sampling_ax, bias_ax, mse_ax = draw_plot(study)
    x, density = get_line_data(sampling_ax, "Asymptotic normal")
    assert density == pytest.approx(stats.norm.pdf(x, 8, math.sqrt(2)))
    assert get_line_data(sampling_ax, "True value")[0].tolist() == [8, 8]
    # The estimates lie on a lattice, so bins that are not aligned with it would alternate in height.
    edges, bar_heights = get_line_data(sampling_ax, "n = 4")[:, 1:-1].reshape(2, -1, 2)
    assert bar_heights[:, 0] == pytest.approx(stats.norm.pdf(edges.mean(axis=1), 8, math.sqrt(2)), abs=0.035)
    table = study.table()
    for column, ax in {"bias": bias_ax, "mse": mse_ax, "coverage": draw_plot(study, "coverage")}.items():
        assert get_line_data(ax, "mle")[1] == pytest.approx(table[column])
    n, bound = get_line_data(mse_ax, "Cramér-Rao")
    assert n * bound == pytest.approx(8)
    with pytest.raises(th.ModelError, match="n must be one of 4, 40"):
        draw_plot(study, "sampling", n=5)


def test_nonregular_study_has_no_asymptotic_density_or_bound():
    study = th.simulate("uniform", {"upper": 2}, [4, 8], fixed={"lower": 0}, reps=200, seed=1)
    sampling_ax, _, mse_ax = draw_plot(study)
    assert get_legend_labels(sampling_ax) == ["n = 4", "n = 8", "True value, 2"]
    assert get_legend_labels(mse_ax) == ["mle"]


def test_image_export_writes_each_format_without_changing_global_style(fit):
    original_style = repr(dict.items(matplotlib.rcParams))
    for image_format, signature in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}.items():
        assert render_plot(fit, image_format, kind="qq", label="寿命").startswith(signature)
    assert repr(dict.items(matplotlib.rcParams)) == original_style
    with pytest.raises(th.ModelError, match="png, svg or pdf"):
        render_plot(fit, "bmp")


@pytest.mark.slow
def test_matplotlib_is_imported_only_to_plot_and_pyplot_only_for_a_new_figure():
    script = f"""
import sys
import thetahat as th

fit = th.fit("poisson", [9, 8, 6, 5])
repr(fit)
assert "matplotlib" not in sys.modules
from {render_plot.__module__} import {render_plot.__name__} as render_image
render_image(fit, "png")
assert "matplotlib.pyplot" not in sys.modules
sys.modules["matplotlib"].use("agg")
assert fit.plot("cdf").figure is sys.modules["matplotlib.pyplot"].gcf()
"""
    assert subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True).stderr == b""


def test_mixture_of_regressions_shows_each_line_on_a_linear_axis():
    rng = np.random.default_rng(1)
    x = np.append(0.001, rng.uniform(0, 10, 199))
    y = np.where(rng.random(200) < 0.4, 1 + 2 * x, 18 - x) + rng.normal(size=200)
    fit = th.fit(th.mixture("normal", 2), y, data={"x": x}, formulas={"mu_1": "x", "mu_2": "x"})
    ax = fit.plot("fitted", ax=Figure().add_subplot())
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    for j in (1, 2):
        expected = fit.params[f"mu_{j}.Intercept"] + fit.params[f"mu_{j}.x"] * np.sort(x)
        assert lines[f"Component {j}"] == pytest.approx(expected)
    assert ax.get_xscale() == "linear"


@pytest.mark.parametrize("x", [BEARINGS, BEARINGS[::4]], ids=["closed", "cut off"])
def test_contour_labels_lie_within_the_axes(x):
    ax = th.fit("weibull", x).plot("contour", ax=Figure(figsize=(3.5, 3), layout="constrained").add_subplot())
    ax.figure.draw_without_rendering()
    assert sorted(text.get_text() for text in ax.texts) == ["50%", "80%", "95%", "99%"]
    assert all(ax.bbox.contains(*corner) for text in ax.texts for corner in text.get_window_extent().corners())
