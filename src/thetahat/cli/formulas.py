"""The option --formula, which `fit` and `compare` share."""

import re

from thetahat.core.errors import ModelError


def parse_formulas(texts: list[str] | None) -> dict[str, str]:
    """Map each parameter to its formula, given as scale=age or as scale ~ age."""
    formulas = {}
    for text in texts or ():
        if not (match := re.fullmatch(r"\s*(\w+)\s*[=~](.+)", text, re.DOTALL)):
            raise ModelError(f"Write --formula as a parameter and what it depends on, as in scale=age; got {text!r}.")
        if match[1] in formulas:
            raise ModelError(f"{match[1]} has two formulas. Join their terms with +.")
        formulas[match[1]] = match[2].strip()
    return formulas


def find_covariates(texts: dict[str, str], column_names: list[str]) -> dict[str, bool]:
    """Map each column that the formulas use to whether they use it only as categorical."""
    if not texts:
        return {}
    from thetahat.data.design.formulas import Formulas

    design = Formulas(texts, data=dict.fromkeys(column_names))
    # The command matches names in any case, so a column PI makes pi ambiguous.
    lowercase_design = Formulas(texts, data=dict.fromkeys(map(str.lower, column_names)))
    if "pi" in lowercase_design.columns and "pi" not in design.columns:
        raise ModelError("pi could be the constant or a column. Write np.pi, or the column's name as in the file.")
    return {
        name: all(factor.is_categorical_column for factor in design.factors if name in factor.columns)
        for name in design.columns
    }
