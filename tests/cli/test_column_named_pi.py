"""In the command's formulas, a column named pi takes precedence over the constant."""

import json

import numpy as np
import polars as pl
import pytest

from thetahat.cli import main


@pytest.mark.parametrize("options", [[], ["--scheduler", "threads"]])
def test_column_named_pi_shadows_constant(options, tmp_path, capsys):
    a, b, y = np.random.default_rng(0).normal(size=(3, 30))
    path = tmp_path / "table.parquet"
    arguments = ["fit", "normal", str(path), "--column", "y", "--formula", "mu=I(a - pi)", "--json", *options]
    for name, covariate in (("pi", a - b), ("other", a - np.pi)):
        pl.DataFrame({"a": a, "y": y, name: b}).write_parquet(path)
        main(arguments)
        slope = json.loads(capsys.readouterr().out)["params"]["mu.I(a - pi)"]
        assert slope == pytest.approx(np.polyfit(covariate, y, 1)[0])
    pl.DataFrame({"a": a, "y": y, "PI": b}).write_parquet(path)
    with pytest.raises(SystemExit):
        main(arguments)
    assert "the constant or a column" in capsys.readouterr().err
