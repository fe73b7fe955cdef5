"""HTML reports, parsed as text and run in Chromium, and the values behind their sliders."""

import json
import math
import re
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from bs4 import BeautifulSoup
from scipy import stats

import thetahat as th
from thetahat.api import reports
from thetahat.inference.resampling import subsamples
from thetahat.presentation import sliders

BEARINGS = th.datasets.load("bearings")
MARKUP_TITLE = "</title><script>document.title='ran'</script><b>$x$ & {{ 7 * 7 }}"
CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def parse_report(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def get_section_text(page, section_id):
    return " ".join(page.find(id=section_id).get_text(" ").split())


def get_table_rows(page):
    return [[cell.get_text() for cell in row(["th", "td"])] for row in page("tr")]


def capture_slider_grid(fit):
    """Return the grid that a report of this fit would pass to its slider panel."""
    grids = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sliders, sliders.build_slider_panel.__name__, lambda grid, _: grids.append(grid))
        reports.build_slider_section(fit._state)
    return grids[0]


def get_curve_vertices(page):
    return np.array(re.findall(r"[ML](\S+) ([^L]+)", page.get_attribute(".curve", "d")), float)


def get_point_position(page):
    return tuple(float(page.get_attribute(".point", name)) for name in ("cx", "cy"))


def get_displayed_loglik(page):
    return float(page.inner_text(".loglik").split()[1])


def write_report(fit, path):
    fit.report(path, title=MARKUP_TITLE, estimates=[fit.quantile(0.1), fit.mean(level=0.9)])
    return path


@pytest.fixture(scope="module")
def fit():
    return th.fit("weibull", np.minimum(BEARINGS, 100), event=BEARINGS <= 100, truncate=(15, None))


@pytest.fixture(scope="module")
def report_path(fit, tmp_path_factory):
    return write_report(fit, tmp_path_factory.mktemp("report") / "fit.html")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("There is no Chromium on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)


@pytest.fixture
def browser_page(browser):
    """An offline page. The test fails if it requests a resource, logs a message or raises an error."""
    page = browser.new_page(offline=True)
    problems = []

    def record_request(request):
        if not request.is_navigation_request():
            problems.append(request.url)

    page.on("request", record_request)
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    yield page
    page.close()
    assert not problems


@pytest.mark.slow
def test_report_contains_every_section(fit, report_path):
    page = parse_report(report_path)
    assert get_table_rows(page)[1][:3] == str(fit).splitlines()[4].split()[:3]
    assert "5 right-censored), truncated" in get_section_text(page, "estimates")
    assert re.search("95% profile.*quantile 0.1 .*90% profile.*mean", get_section_text(page, "estimates"))
    assert page.select_one("#plots img")["src"].startswith("data:image/svg+xml")
    assert f"{fit.gof(seed=0)['ad'].pvalue:.4g}" in get_section_text(page, "goodness-of-fit")
    assert "for complete data from one distribution, and these data are censored and truncated" in page.text
    assert page.select("#derivation math mfrac")
    assert page.select("#derivation code")
    assert "\\" not in get_section_text(page, "derivation")
    assert "default-src 'none'" in page.find("meta", {"http-equiv": True})["content"]


@pytest.mark.slow
def test_report_is_reproducible_under_any_matplotlib_style(fit, report_path, tmp_path):
    with matplotlib.rc_context({"savefig.bbox": "tight", "axes.facecolor": "black"}):
        second_path = write_report(fit, tmp_path / "second.html")
    assert second_path.read_bytes() == report_path.read_bytes()


@pytest.mark.slow
def test_sliders_update_curve_point_and_loglik(fit, report_path, browser_page):
    page = browser_page
    page.goto(report_path.as_uri())
    grid = capture_slider_grid(fit)
    initial_vertices = get_curve_vertices(page)
    initial_x, initial_y = get_point_position(page)
    assert page.inner_text(".loglik") == f"Log-likelihood {fit.loglik:.2f} (the same as the fit's)"

    page.get_by_role("slider", name="scale").press("End")
    page.get_by_role("slider", name="shape").press("ArrowRight")
    moved_x, moved_y = get_point_position(page)
    assert moved_x > initial_x
    assert moved_y < initial_y
    shape = grid.parameter_values["shape"][grid.initial_indices[0] + 1]
    scale = grid.parameter_values["scale"][-1]
    displayed_values = [float(text) for text in page.locator("label output").all_inner_texts()]
    assert displayed_values == pytest.approx([shape, scale], 0.005)
    assert get_displayed_loglik(page) == pytest.approx(fit.likelihood.log(shape=shape, scale=scale), abs=0.006)

    def compute_truncated_cdf(shape, scale):
        distribution = stats.weibull_min(shape, scale=scale)
        return 1 - distribution.sf(grid.cdf_plot.fitted.x) / distribution.sf(15)

    # The linear map from probabilities to screen coordinates is the same for the initial and the moved curve.
    screen_coefficients = np.polyfit(compute_truncated_cdf(**fit.params), initial_vertices[:, 1], 1)
    expected_y = np.polyval(screen_coefficients, compute_truncated_cdf(shape, scale))
    assert get_curve_vertices(page)[:, 1] == pytest.approx(expected_y, abs=0.05)

    page.get_by_role("button", name="Reset").click()
    assert np.array_equal(get_curve_vertices(page), initial_vertices)
    assert get_point_position(page) == (initial_x, initial_y)


@pytest.mark.slow
def test_browser_renders_escaped_title_images_and_mathml_without_overflow(report_path, browser_page):
    page = browser_page
    page.goto(report_path.as_uri())
    assert page.title() == page.inner_text("h1") == MARKUP_TITLE
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    numerator, denominator = (child.bounding_box() for child in page.locator("mfrac").first.locator("> *").all())
    assert numerator["y"] + numerator["height"] <= denominator["y"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_single_slider_starts_on_boundary_and_draws_step_function(tmp_path, browser_page):
    page = browser_page
    path = tmp_path / "zeros.html"
    th.fit("poisson", [0] * 20).report(path)
    page.goto(path.as_uri())
    assert page.inner_text("label output") == "0"
    assert "the same as" in page.inner_text(".loglik")
    initial_curve = page.get_attribute(".curve", "d")
    assert "L" not in initial_curve
    page.get_by_role("slider").press("End")
    rate = float(page.inner_text("label output"))
    assert get_displayed_loglik(page) == pytest.approx(-20 * rate, abs=0.02)
    assert page.get_attribute(".curve", "d") != initial_curve


def test_slider_grid_accounts_for_weights_and_truncation():
    counts, weights = np.arange(1, 5), np.array([65, 22, 3, 1])
    grid = capture_slider_grid(th.fit("poisson", counts, weights=weights, truncate=(0, None)))
    poisson = stats.poisson(grid.parameter_values["rate"][:, None])
    assert grid.loglik == pytest.approx((poisson.logpmf(counts) - poisson.logsf(0)) @ weights)
    assert grid.model_cdfs == pytest.approx((1 - poisson.sf(grid.cdf_plot.fitted.x) / poisson.sf(0)).clip(0))
    assert np.unique(grid.cdf_plot.data.y.round(9)) == pytest.approx(np.append(0, weights.cumsum()) / 91)


def test_slider_starts_at_largest_value_for_infinite_estimate():
    fit = th.fit("negative_binomial", [2, 3, 3, 4, 3, 2, 4, 3])
    grid = capture_slider_grid(fit)
    assert fit.params["size"] == math.inf
    assert grid.initial_indices[1] == len(grid.parameter_values["size"]) - 1
    assert fit.loglik - 0.1 < grid.loglik[grid.initial_indices] < fit.loglik
    assert grid.cdf_plot.fitted.y == pytest.approx(stats.poisson(3).cdf(grid.cdf_plot.fitted.x))


def test_slider_grid_keeps_truncation_that_limiting_model_does_not_need():
    fit = th.fit("negative_binomial", [1, 2, 3, 9, 40], weights=[60, 12, 5, 2, 1], truncate=(0, None))
    grid = capture_slider_grid(fit)
    mean, size = grid.parameter_values["mean"][-1], grid.parameter_values["size"][-1]
    distribution = stats.nbinom(size, size / (size + mean))
    expected_cdf = (1 - distribution.sf(grid.cdf_plot.fitted.x) / distribution.sf(0)).clip(0)
    assert fit.dist.family == "logseries"
    assert grid.model_cdfs[-1, -1] == pytest.approx(expected_cdf)


@pytest.mark.slow
def test_report_of_large_sample_is_small_and_states_its_approximations(tmp_path):
    path = tmp_path / "large.html"
    th.fit("weibull", np.random.default_rng(1).weibull(2, 10**6)).report(path)
    page = parse_report(path)
    assert path.stat().st_size < 800_000
    caption = get_section_text(page, "goodness-of-fit")
    assert re.search("199 samples.*a random 10,000 of the 1,000,000 observations", caption)
    assert "difference from the fit" in get_section_text(page, "try-other-values")
    assert len(json.loads(page.select_one(".sliders")["data-table"])["points"]) < 150


def test_report_subsample_treats_frequency_weights_as_rows():
    sample = th.fit("poisson", [0, 1, 2], weights=[900_000, 99_999, 1])._state.dataset
    subsample = subsamples.draw_subsample(sample, 10_000, 0)
    assert subsample.n == 10_000
    assert subsample.weights[0] == pytest.approx(9000, abs=120)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_fit", "expected_reasons"),
    [
        (lambda: th.fit(stats.expon, BEARINGS), {"derivation": "one formula"}),
        (lambda: th.fit("weibull", th.censored(BEARINGS, 2 * BEARINGS)), {"goodness-of-fit": "intervals overlap"}),
        (
            lambda: th.from_json(th.fit("poisson", [1, 4]).to_json()),
            {"goodness-of-fit": "stored fit has none", "try-other-values": "stored fit has none"},
        ),
        (
            lambda: th.maximize(lambda mu: -((BEARINGS - mu) ** 2) / 2000, {"mu": 1}),
            {"goodness-of-fit": "function hides", "try-other-values": "single distribution", "derivation": "formula"},
        ),
        (
            lambda: th.fit("poisson", [1, 4], fixed={"rate": 2}),
            {"try-other-values": "has none", "derivation": "no estimator"},
        ),
    ],
    ids=["scipy", "overlapping", "stored", "function", "fixed"],
)
def test_unavailable_section_gives_reason_in_one_sentence(make_fit, expected_reasons, tmp_path):
    make_fit().report(tmp_path / "fit.html")
    notices = parse_report(tmp_path / "fit.html").select(".unavailable")
    reasons = {notice.parent["id"]: notice.contents[-1] for notice in notices}
    assert reasons.keys() == expected_reasons.keys()
    for section_id, reason in reasons.items():
        assert expected_reasons[section_id] in reason
        assert reason.count(".") == 1


@pytest.mark.slow
def test_ranking_report_lists_families_and_describes_best_fit(tmp_path):
    th.compare([2, 3, 3, 4, 3, 2, 4, 3], ["negative_binomial", "poisson"]).report(tmp_path / "ranking.html")
    page = parse_report(tmp_path / "ranking.html")
    assert [row[0] for row in get_table_rows(page)[1:3]] == ["poisson", "negative_binomial"]
    assert "poisson by maximum likelihood" in get_section_text(page, "estimates")
    assert page.select("#ranking img")


def test_study_report_has_title_table_and_plots(tmp_path):
    th.simulate("poisson", {"rate": 8}, [4, 40], reps=200, seed=1).report(tmp_path / "study.html", title="Counts")
    page = parse_report(tmp_path / "study.html")
    assert page.h1.text == "Counts"
    assert [row[2] for row in get_table_rows(page)] == ["n", "4", "40"]
    assert page.select("#plots img")


@pytest.mark.parametrize(("option", "value"), [("estimates", ["shape"]), ("seed", -1)])
def test_invalid_option_is_rejected_before_writing(fit, option, value, tmp_path):
    with pytest.raises(th.ModelError, match=option):
        fit.report(tmp_path / "fit.html", **{option: value})
    assert not list(tmp_path.iterdir())


def test_fitting_and_printing_do_not_import_report_dependencies():
    script = "import sys, thetahat as th; str(th.fit('poisson', [1, 4])); print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"jinja2", "latex2mathml", "matplotlib"} & set(process.stdout.split())
