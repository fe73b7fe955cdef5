"""Builders of the formulas and initial values that several families share.

Most families are a standard distribution of an increasing function of x. `log_jacobian` is the log of that function's
derivative. For a decreasing function, take the derivative's absolute value and apply `swap_tails`.
"""

import math
from typing import Any, TypedDict

import numpy as np

Z = "((x - loc)/scale)"
LOG_SQRT_2PI = "log(2*pi)/2"
EULER_GAMMA = 0.5772156649015329


class Formulas(TypedDict):
    log_pdf: str
    log_sf: str
    log_cdf: str


def build_normal_formulas(z: str, log_jacobian: str) -> Formulas:
    """The formulas of a family in which `z` is standard normal."""
    return {
        "log_pdf": f"{log_jacobian} - ({z})**2/2 - {LOG_SQRT_2PI}",
        "log_sf": f"log_ndtr(-({z}))",
        "log_cdf": f"log_ndtr({z})",
    }


def build_logistic_formulas(z: str, log_jacobian: str) -> Formulas:
    """The formulas of a family in which `z` is standard logistic."""
    return {
        "log_pdf": f"{log_jacobian} - softplus({z}) - softplus(-({z}))",
        "log_sf": f"-softplus({z})",
        "log_cdf": f"-softplus(-({z}))",
    }


def build_hazard_formulas(cumulative_hazard: str, log_jacobian: str) -> Formulas:
    """The formulas of a family with this cumulative hazard, which is standard exponential."""
    return {
        "log_pdf": f"{log_jacobian} - {cumulative_hazard}",
        "log_sf": f"-{cumulative_hazard}",
        "log_cdf": f"log1mexpexp(log({cumulative_hazard}))",
    }


def build_gumbel_min_formulas(z: str, log_jacobian: str) -> Formulas:
    """The formulas of a family in which `z` is standard Gumbel for minima: exp(z) is standard exponential."""
    return {"log_pdf": f"{log_jacobian} + {z} - exp({z})", "log_sf": f"-exp({z})", "log_cdf": f"log1mexpexp({z})"}


def build_gamma_formulas(shape: str, ratio: str, log_jacobian: str) -> Formulas:
    """The formulas of a family in which `ratio` is gamma with mean 1. `log_jacobian` is that of log(ratio)."""
    return {
        "log_pdf": f"{log_jacobian} + log({shape}) - stirling({shape}) - ({shape})*deviance({ratio})",
        "log_sf": f"log_gamma_upper({shape}, log({ratio}))",
        "log_cdf": f"log_gamma_lower({shape}, log({ratio}))",
    }


def swap_tails(formulas: Formulas) -> Formulas:
    """Adapt `formulas` to a standard variable that decreases with x."""
    return {"log_pdf": formulas["log_pdf"], "log_sf": formulas["log_cdf"], "log_cdf": formulas["log_sf"]}


def build_survival_formulas(log_pdf: str, log_sf: str) -> Formulas:
    """The formulas of a family whose distribution function is computed as the complement of `log_sf`."""
    return {"log_pdf": log_pdf, "log_sf": log_sf, "log_cdf": f"log1mexp({log_sf})"}


# Initial values are numbers, or arrays with one for each group.


def estimate_gamma_shape(log_sd: Any) -> Any:
    """The approximate shape of the gamma distribution whose log has this standard deviation."""
    return 1 / log_sd**2 + 1 / (log_sd**2 + 4) ** 0.5


def estimate_weibull_params(log_mean: Any, log_sd: Any) -> tuple[Any, Any]:
    """The shape and scale of the Weibull distribution whose log has these moments."""
    shape = math.pi / math.sqrt(6) / log_sd
    return shape, np.exp(log_mean + EULER_GAMMA / shape)


def clip(value: Any, lower: float, upper: float) -> Any:
    return np.minimum(np.maximum(value, lower), upper)


def replace_zero(value: Any, replacement: Any) -> Any:
    """`value`, or `replacement` where it is 0. Unlike `np.where`, this keeps a scalar a scalar."""
    return value + (value == 0) * replacement
