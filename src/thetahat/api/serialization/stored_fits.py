"""Writing and reading a fit as strict JSON, in stored format 1.

The top level holds the solution in the public parameters. The keys whose names do not explain them are:

    coordinates  the solution in the internal parameters, for a regression or a mixture
    definition   the model, as `model_definitions.restore_model` reads it
    limit        on a boundary, the solution of the limiting model
    near         on a boundary, the interior approximation of the parameters
    census       the row count of each censoring type
    lower_end    the fields of `LowerEnd`, with which `return_level` checks a threshold
    dropped      the number of rows that were dropped for missing values

Files that any release has written must stay readable, so keys are never renamed, and a new key is optional.
"""

import contextlib
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, get_args

import numpy as np

from thetahat.api.call_context import CallContext
from thetahat.api.serialization.model_definitions import restore_model
from thetahat.core.errors import DataError, Error, ModelError
from thetahat.data.dataset import Dataset
from thetahat.data.input_rows import InputRows
from thetahat.data.lower_end import LowerEnd
from thetahat.data.response import EMPTY_RESPONSE
from thetahat.data.stored_dataset import StoredDataset
from thetahat.estimation.solution import Optimality, Solution
from thetahat.inference.quantities.recurrence import get_shared_truncation
from thetahat.inference.records import Estimate, FitSummary
from thetahat.models.model import Model
from thetahat.presentation.strict_json import format_strict_json

FORMAT_VERSION = 1


class StoredFit(NamedTuple):
    """The arguments of `Fit`. The dataset has the sample's size and censoring counts, but no rows."""

    solution: Solution
    dataset: Dataset
    fixed_values: dict[str, float]
    context: CallContext


def serialize_fit(summary: FitSummary, solution: Solution, dataset: Dataset, context: CallContext) -> str:
    """`solution` is in the internal parameters, and that of `summary` in the public ones."""
    if solution.model.is_reparameterized:
        public_solution = replace(summary.solution, limit_solution=None, interior_approximation=None)
        solution_entries = {**_encode_solution(public_solution), "coordinates": _encode_solution(solution)}
    else:
        solution_entries = _encode_solution(solution)
    document = {
        "format": FORMAT_VERSION,
        **solution_entries,
        "optimality": solution.optimality,
        "params": summary.params,
        "notes": [*summary.solution.notes, *dataset.notes],
        "intervals": {name: _encode_interval(estimate) for name, estimate in summary.intervals.items()},
        "cov": summary.solution.cov.tolist(),
        "covariance": context.covariance,
        "n": summary.n,
        **{name.lower(): value for name, value in summary.criteria.items()},
        "census": summary.censoring_counts,
        "truncated": summary.is_truncated,
        "truncation_bounds": get_shared_truncation(dataset) if summary.is_truncated else None,
        "lower_end": dataset.measure_lower_end(),
        "dropped": dataset.input_rows.dropped_count,
    }
    return format_strict_json(document)


def deserialize_fit(text: str | bytes) -> StoredFit:
    try:
        return _decode_fit(json.loads(text))
    except Error:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"This is not the JSON of a fit ({type(error).__name__}: {error}).") from None


def _encode_interval(estimate: Estimate) -> dict[str, Any]:
    return {
        "lower": estimate.lower,
        "upper": estimate.upper,
        "open": estimate.open,
        "level": estimate.level,
        "method": estimate.method,
    }


def _encode_solution(solution: Solution) -> dict[str, Any]:
    return {
        "family": solution.model.name,
        "status": solution.status,
        "params": solution.params,
        "se": solution.se,
        "loglik": solution.loglik,
        "notes": solution.notes,
        "correlations": solution.correlation_matrix.tolist(),
        "definition": solution.model.describe(),
        "limit": _encode_solution(solution.limit_solution) if solution.limit_solution else None,
        "near": solution.interior_approximation,
    }


def _decode_fit(document: Mapping[str, Any]) -> StoredFit:
    if document["format"] != FORMAT_VERSION:
        raise DataError(f"This fit is stored in format {document['format']}, which needs a later thetahat.")
    solution = _decode_solution(document.get("coordinates", document))
    dataset = _decode_dataset(document, solution.model)
    solution.notes = tuple(note for note in document["notes"] if note not in dataset.notes)
    fixed_values = {name: value for name, value in solution.params.items() if name not in solution.se}
    # Without the optional key, only what the model itself proves is claimed.
    is_complete = not (document["census"] or document["truncated"])
    is_unimodal = solution.model.is_unimodal(is_complete, document["truncated"], fixed_values)
    solution.optimality = document.get("optimality", "global" if is_unimodal else "local")
    if solution.optimality not in get_args(Optimality):
        raise ValueError("unknown optimality")
    return StoredFit(solution, dataset, fixed_values, CallContext(None, document["covariance"]))


def _decode_dataset(document: Mapping[str, Any], model: Model) -> Dataset:
    trials = document["params"].get(model.trials_name)
    response = EMPTY_RESPONSE._replace(trials=None if trials is None else float(trials))
    if document["truncated"]:
        lower, upper = map(_decode_float, document.get("truncation_bounds", (None, None)))
        response = response._replace(truncation_lower=lower, truncation_upper=upper, is_truncated=True)
    lower_end = document.get("lower_end")
    return StoredDataset(
        response,
        input_rows=InputRows(dropped_count=document["dropped"]),
        size=float(document["n"]),
        censoring_counts=document["census"],
        lower_end=LowerEnd(*map(_decode_float, lower_end)) if lower_end else None,
    )


def _decode_solution(entries: Mapping[str, Any]) -> Solution:
    model = _restore_fitted_model(entries)
    params = _decode_parameters(entries["params"], model)
    se = _decode_parameters(entries["se"], model)
    if len(params) != len(model.params):
        raise KeyError("a parameter is missing")
    regular_count = sum(not math.isnan(error) for error in se.values())
    return Solution(
        model,
        params,
        se,
        np.array(entries["correlations"], np.float64).reshape(regular_count, regular_count),
        float(entries["loglik"]),
        "ok" if entries["status"] == "ok" else "boundary",
        tuple(entries["notes"]),
        _decode_solution(entries["limit"]) if entries["limit"] else None,
        _decode_parameters(entries["near"], model) if entries["near"] else None,
    )


def _restore_fitted_model(entries: Mapping[str, Any]) -> Model:
    """Version 0.1.0 stored a user's SciPy subclass by its name, as it did SciPy's own distributions.

    If SciPy has no distribution of that name that takes these parameters, only the numbers are restored.
    """
    if "scipy" not in entries["definition"]:
        return restore_model(entries["definition"])
    params = {name: _decode_float(value) for name, value in entries["params"].items()}
    with contextlib.suppress(ModelError):
        model = restore_model(entries["definition"])
        if params.keys() == model.params.keys() and not any(
            params[name] < lower or params[name] > upper for name, (lower, upper) in model.params.items()
        ):
            return model
    return restore_model({"function": list(params)})


def _decode_parameters(values: Mapping[str, Any], model: Model) -> dict[str, float]:
    """The values in the order of the model's parameters, in case a tool has sorted the keys."""
    return {name: _decode_float(values[name]) for name in model.params if name in values}


def _decode_float(value: Any) -> float:
    """Strict JSON has null for NaN, and strings for the infinities."""
    return math.nan if value is None else float(value)
