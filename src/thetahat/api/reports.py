"""The sections of the HTML report of a fit, a ranking and a simulation study."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Any

import matplotlib.style

import thetahat
from thetahat.api import derivation, goodness_of_fit, plots, summary
from thetahat.api.arguments import Seed, require_known_options
from thetahat.api.fit_state import FitState
from thetahat.api.plots.likelihoods import build_profile
from thetahat.api.plots.plot_set import PlotSet
from thetahat.api.uncertainty import DEFAULT_LEVEL
from thetahat.core.errors import DataError, Error, ModelError
from thetahat.core.files import write_atomically
from thetahat.estimation import pipeline
from thetahat.estimation.likelihood_surface import LikelihoodSurface
from thetahat.inference.plot_data import profile_curves, slider_grids
from thetahat.inference.plot_data.records import ProfileCurve, ProfileSurface
from thetahat.inference.records import Estimate
from thetahat.inference.resampling import subsamples
from thetahat.inference.resampling.replicates import convert_seed
from thetahat.presentation import captions, html_report, mathml, sliders, table_builders
from thetahat.presentation.html_report import ReportElement, SvgImage, UnavailableNotice
from thetahat.presentation.plots import figures
from thetahat.presentation.table_builders import Table

Path = str | PathLike[str]
SectionBuilder = Callable[[], list[ReportElement]]

_FIT_OPTIONS = ("title", "estimates", "seed")
_STUDY_OPTIONS = ("title",)
_SENTENCE_BREAK = re.compile(r"(?<=\.) (?=[A-Z])")


def write_fit_report(state: FitState, path: Path, options: Mapping[str, Any]) -> None:
    require_known_options(options, _FIT_OPTIONS, "Fit.report")
    sections = _list_fit_sections(state, options.get("estimates", ()), options.get("seed", 0))
    _write_report(path, options.get("title") or f"Maximum likelihood fit: {state.model.name}", sections)


def write_ranking_report(
    build_table: Callable[[], Table], plot_set: PlotSet, best: FitState, path: Path, options: Mapping[str, Any]
) -> None:
    """Write the ranking's table and plots, followed by the report of the `best` fit."""
    require_known_options(options, _FIT_OPTIONS, "Ranking.report")

    def build_ranking_section() -> list[ReportElement]:
        description = "The families' information criteria, and the best families against the data"
        panel = _build_or_explain(lambda: _render_panel(plot_set, description))
        return [build_table(), captions.RANKING_CAPTION, *panel, captions.describe_best_family(best.model.name)]

    fit_sections = _list_fit_sections(best, options.get("estimates", ()), options.get("seed", 0))
    title = options.get("title") or "Comparison of distributions"
    _write_report(path, title, {"Ranking": build_ranking_section, **fit_sections})


def write_study_report(
    build_table: Callable[[], Table], plot_set: PlotSet, path: Path, options: Mapping[str, Any]
) -> None:
    require_known_options(options, _STUDY_OPTIONS, "Study.report")
    sections: dict[str, SectionBuilder] = {
        "Results": lambda: [build_table(), captions.STUDY_CAPTION],
        "Plots": lambda: _render_panel(plot_set, "The distributions of the estimators, and their errors"),
    }
    _write_report(path, options.get("title") or "Simulation study", sections)


def _write_report(path: Path, title: str, section_builders: Mapping[str, SectionBuilder]) -> None:
    # The user's style could be dark, or crop the charts under the sliders. The salt makes the SVG reproducible.
    with matplotlib.style.context(["default", {"svg.hashsalt": "thetahat"}]):
        sections = {heading: _build_or_explain(build_section) for heading, build_section in section_builders.items()}
    write_atomically(path, html_report.render_report(title, sections, thetahat.__version__))


def _build_or_explain(build_section: SectionBuilder) -> list[ReportElement]:
    """The section's elements, or a notice that says why it is unavailable."""
    try:
        return build_section()
    except Error as error:
        # The later sentences of a message advise the programmer, who is not the report's reader.
        first_sentence = _SENTENCE_BREAK.split(str(error))[0]
        return [UnavailableNotice(first_sentence)]


def _list_fit_sections(state: FitState, estimates: Iterable[Estimate], seed: Seed) -> dict[str, SectionBuilder]:
    """The builder of each section of a fit's report, by heading."""
    estimates = [estimates] if isinstance(estimates, Estimate) else list(estimates)
    entropy = convert_seed(seed)
    if not all(isinstance(estimate, Estimate) for estimate in estimates):
        raise ModelError("estimates must be results such as fit.quantile(0.1) or fit.mean().")
    # A table's heading names one level and one method.
    estimate_tables = [
        table_builders.build_estimate_table(list(group))
        for _, group in itertools.groupby(estimates, lambda estimate: (estimate.level, estimate.method))
    ]

    def build_estimates_section() -> list[ReportElement]:
        fit_table = table_builders.build_fit_table(summary.build_summary(state))
        return [fit_table, *estimate_tables, captions.ESTIMATES_CAPTION]

    return {
        "Estimates": build_estimates_section,
        "Plots": lambda: _render_panel(
            plots.build_fit_plots(state), "The fitted distribution against the data, and the likelihood"
        ),
        "Goodness of fit": lambda: _build_goodness_of_fit_section(state, entropy),
        "Try other values": lambda: build_slider_section(state),
        "Derivation": lambda: _build_derivation_section(state),
    }


def _render_panel(plot_set: PlotSet, description: str) -> list[ReportElement]:
    svg = figures.render_image(lambda figure: plot_set.draw(None, figure, {}), "svg")
    return [SvgImage(svg, description)]


def _build_goodness_of_fit_section(state: FitState, entropy: int) -> list[ReportElement]:
    """A large dataset is tested on a random subsample, to bound the time that a report takes."""
    dataset = state.require_rows("A goodness-of-fit test")
    max_size, reps = subsamples.MAX_TESTED_OBSERVATIONS, subsamples.MIN_REPLICATES
    if _is_single_family(state):
        max_size, reps = subsamples.choose_test_size(state.model, dataset, state.fixed_values)
    elif state.n > max_size:
        raise DataError(f"A report tests the fit of such a model on at most {max_size:,} observations.")
    tested_state = state
    if state.n > max_size and not dataset.has_sampling_weights:
        tested_state = _fit_subsample(state, max_size, entropy)
    tests = goodness_of_fit.run_tests(tested_state, reps, entropy)
    return [
        table_builders.build_goodness_of_fit_table(tests, tests.notes),
        captions.describe_goodness_of_fit(reps, tested_state.n, state.n),
    ]


def _fit_subsample(state: FitState, size: int, entropy: int) -> FitState:
    try:
        subsample = subsamples.draw_subsample(state.dataset, size, entropy)
        solution = pipeline.fit_model(state.model, subsample, state.fixed_values, {})
    except Error as error:
        raise DataError(f"The test would use a random {size:,} observations, and those have no fit.") from error
    return FitState(solution, subsample, state.fixed_values, state.context)


def build_slider_section(state: FitState) -> list[ReportElement]:
    """Sliders for the free parameters, which move the distribution and a marker on the profile likelihood."""
    free_names = list(state.public_solution.se)
    if not _is_single_family(state):
        raise ModelError("Sliders need a single distribution to draw, which this model does not have.")
    if len(free_names) not in (1, 2):
        raise ModelError(f"Sliders are for one or two free parameters, and this fit has {len(free_names) or 'none'}.")
    surface = LikelihoodSurface(state.model, state.require_data("The likelihood"), state.fixed_values)
    profiles = [build_profile(state, name) for name in free_names]
    profile_data: ProfileCurve | ProfileSurface
    if len(profiles) == 1:
        profile_data = profile_curves.compute_profile_curve(profiles[0], DEFAULT_LEVEL)
        axes = [profile_data.curve.x]
    else:
        profile_data = profile_curves.compute_profile_surface(profiles)
        axes = [profile_data.x, profile_data.y]
    grid = slider_grids.compute_slider_grid(
        state.problem, surface, state.solution, dict(zip(free_names, axes, strict=True))
    )
    caption = captions.describe_sliders(grid, state.solution.status == "boundary")
    return [caption, sliders.build_slider_panel(grid, profile_data)]


def _build_derivation_section(state: FitState) -> list[ReportElement]:
    model, dataset, free_names = state.model, state.dataset, state.public_solution.se.keys()
    if not model.family:
        raise ModelError("A derivation needs the density as one formula, which this model does not give.")
    if not free_names:
        raise ModelError("Every parameter is fixed, so there is no estimator to derive.")
    # The derivation is for a complete, unweighted sample. The caption says how the data differ from one.
    has_varying_trials = bool(model.trials_name) and not isinstance(dataset.response.trials, float)
    differences = {
        "censored": bool(dataset.count_censoring_types()),
        "truncated": dataset.response.is_truncated,
        "weighted by fractions": dataset.has_sampling_weights,
        f"from unequal numbers of {model.trials_name}": has_varying_trials,
    }
    result = derivation.derive_for_family(model.family, [name for name in model.params if name not in free_names])
    return [
        captions.describe_derivation([description for description, applies in differences.items() if applies]),
        mathml.typeset_derivation(result._document),
    ]


def _is_single_family(state: FitState) -> bool:
    """Whether the model is one built-in, typed or SciPy family, without covariates."""
    return bool(state.model.family or state.model.scipy_factory)
