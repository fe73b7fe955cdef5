"""An unknown keyword to `report` or `plot` is named, with the valid ones."""

import pytest

import thetahat as th

VALUES = [1.0, 2.0, 4.0, 7.0, 12.0]


@pytest.mark.parametrize(
    ("create_result", "report_options", "plot_options"),
    [
        (lambda: th.fit("exponential", VALUES), "title, estimates, seed", "level, label, color, variable"),
        (lambda: th.compare(VALUES, ["exponential"]), "title, estimates, seed", "top, variable"),
        (lambda: th.simulate("exponential", {"rate": 1}, 5, reps=10, seed=1), "title", "n, target, estimator"),
    ],
    ids=["fit", "ranking", "study"],
)
def test_unknown_keyword_lists_valid_options(tmp_path, create_result, report_options, plot_options):
    result = create_result()
    with pytest.raises(TypeError, match=rf"\.report has no option 'fit'\. Valid options: {report_options}\.$"):
        result.report(tmp_path / "report.html", fit=1)
    assert not list(tmp_path.iterdir())
    with pytest.raises(TypeError, match=rf"has no option 'titel'\. Valid options: {plot_options}\.$"):
        result.plot(titel="x")
