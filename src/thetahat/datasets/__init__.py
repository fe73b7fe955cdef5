"""Small classic data sets, each a CSV file with a header and one column of numbers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from thetahat.core.errors import DataError


@dataclass(frozen=True)
class DatasetInfo:
    """The description and source of a bundled data set."""

    name: str
    about: str
    credit: str


DATASETS = {
    dataset.name: dataset
    for dataset in (
        DatasetInfo(
            "bearings",
            "Lives of 23 ball bearings, in millions of revolutions. "
            "The seventh is 48.48, which some reprints give as 48.40 or 48.80.",
            "Lieblein, J. and Zelen, M. (1956). Statistical investigation of the fatigue life of "
            "deep-groove ball bearings. Journal of Research of the National Bureau of Standards 57.",
        ),
        DatasetInfo(
            "horse_kicks",
            "Deaths by horse kick in 10 Prussian army corps over 20 years: 200 corps-years, sorted by count.",
            "von Bortkiewicz, L. (1898). Das Gesetz der kleinen Zahlen. Leipzig: Teubner.",
        ),
        DatasetInfo(
            "sea_levels",
            "Annual maximum sea levels at Dover, England, in metres: "
            "the 72 years on record from 1912 to 1992, in order.",
            "Coles, S. G. and Tawn, J. A. (1990). Statistics of coastal flood prevention. "
            "Phil. Trans. R. Soc. Lond. A 332, 457-476. Values as given in the R package evd (sealevel).",
        ),
    )
}


def path(name: str) -> Path:
    """Return the path of a data set's CSV file."""
    if name not in DATASETS:
        raise DataError(f"No data set is named {name!r}. The data sets are {', '.join(DATASETS)}.")
    return Path(__file__).with_name(f"{name}.csv")


def load(name: str) -> NDArray[np.float64]:
    """Return a data set's values."""
    return np.loadtxt(path(name), dtype=np.float64, skiprows=1)
