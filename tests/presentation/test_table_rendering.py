"""Tables rendered as plain text and as HTML for notebooks."""

import numpy as np
import pytest
from bs4 import BeautifulSoup

import thetahat as th
from thetahat.api.summary import build_summary
from thetahat.presentation import html_tables, table_builders, text_tables

MARKUP = "</title><script>document.title='ran'</script><b>$x$ & {{ 7 * 7 }}"


def parse_html(markup):
    return BeautifulSoup(markup, "html.parser")


def test_html_tables_have_same_content_as_text_tables():
    hours = th.datasets.load("bearings")
    fit = th.fit("weibull", np.minimum(hours, 100), event=hours <= 100, truncate=(15, None))
    moment_fit = th.moments("poisson", [1, 4])
    quantiles = fit.quantile([0.1, 0.5])
    for result, markup in [
        (fit, fit._repr_html_()),
        (moment_fit, moment_fit._repr_html_()),
        (quantiles, html_tables.render_table(table_builders.build_estimate_table([quantiles]))),
    ]:
        assert parse_html(markup).get_text(" ").split() == str(result).split()


def test_html_catalogue_has_one_row_for_each_family():
    assert len(parse_html(th.families()._repr_html_()).select("tr")) == 1 + len(th.families())


def test_markup_in_table_is_escaped():
    table = table_builders.build_table([MARKUP], {MARKUP: [MARKUP], "b": [MARKUP]}, [MARKUP])
    page = parse_html(html_tables.render_table(table))
    assert page.text.count(MARKUP) == 5
    assert not page.select("script, b")


@pytest.mark.parametrize(("parameter_count", "expected_column_count"), [(4, 3), (5, 0)])
def test_correlations_are_shown_for_at_most_four_parameters(parameter_count, expected_column_count):
    start = dict.fromkeys("abcde"[:parameter_count], 0)
    fit = th.maximize(lambda **params: -sum((value - 1) ** 2 for value in params.values()), start)
    assert (
        text_tables.render_table(table_builders.build_fit_table(build_summary(fit._state))).count("corr.")
        == expected_column_count
    )
    assert fit._repr_html_().count("corr.") == expected_column_count
