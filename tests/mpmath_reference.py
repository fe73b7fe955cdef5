"""A family's log-density in mpmath, with each special function taken from its definition."""

import mpmath as mp
import sympy

from thetahat.expressions.builtin_parser import parse_builtin_formula


def _compute_poisson_deviance(x, mean):
    return mean - x + (x * mp.log(x / mean) if x else 0)


DEFINITIONS = {
    "abs": abs,
    "deviance": lambda u: u - 1 - mp.log(u),
    "log1mexp": lambda u: mp.log(-mp.expm1(u)),
    "log1p_ratio": lambda u: mp.log1p(u) / u,
    "log_hurwitz": lambda s, a: mp.log(mp.zeta(s, a)),
    "log_i0e": lambda u: mp.log(mp.besseli(0, u)) - u,
    "log_ndtr": lambda u: mp.log(mp.ncdf(u)),
    "poisson_deviance": _compute_poisson_deviance,
    "softplus": lambda u: mp.log1p(mp.exp(u)),
    "stirling": lambda u: mp.loggamma(u + 1) + u - (u * mp.log(u) if u else 0),
    "versin": lambda u: 1 - mp.cos(u),
}


def build_log_pdf(family):
    """The log-density as a function of x and of the parameters in `family.names`."""
    return sympy.lambdify(
        sympy.symbols(["x", *family.names]),
        parse_builtin_formula(family.log_pdf),
        [DEFINITIONS, "mpmath", {"mpmath": mp}],
    )
