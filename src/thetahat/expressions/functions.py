"""The functions available in built-in formulas, with their partial derivatives and numeric code templates."""

from itertools import combinations_with_replacement
from typing import NamedTuple


class LogArgumentDerivative(NamedTuple):
    """The derivative of a formula with respect to the log of one of its arguments."""

    argument: str
    formula: str


class Function(NamedTuple):
    """The declaration of one function: its derivatives, generated code and separation identities."""

    # The partial derivative in each argument, as a formula in u, v and w. None where none is needed.
    partials: tuple[str | LogArgumentDerivative | None, ...]
    # Code with {0}, {1}, ... for the arguments. By default, the function of that name in `special`.
    code: str | None = None
    # Identities for f(u*v) and f(u + v) that separate the data u from the parameters v.
    product_identity: str | None = None
    sum_identity: str | None = None
    # A function in `special` of the first argument alone, whose result is passed as an extra last argument.
    shared_helper: str | None = None
    # Whether it sums a series or calls libm, so that a loop over it cannot be vectorised.
    is_scalar_only: bool = False


def _declare_with_derivatives(name: str) -> dict[str, Function]:
    """Declare a function whose first two derivatives have their own numeric code, to avoid cancellation."""
    return {
        name: Function((f"{name}_d1(u)",)),
        f"{name}_d1": Function((f"{name}_d2(u)",)),
        f"{name}_d2": Function((None,)),
    }


def _declare_log_tail(
    name: str, shapes: str, sign: str, log_density: str, shared: str | None = None
) -> dict[str, Function]:
    """Declare a log tail probability and its derivatives. Its arguments are the shapes, then the point.

    `shapes` has one letter for each shape argument, and `sign` is "" for a lower tail or "-" for an upper tail. The
    numeric code returns the value and its derivatives with respect to the logs of the shapes. Derivatives with
    respect to the point follow from `log_density`.
    """
    arguments = "uvw"[: len(shapes) + 1]
    # Each multi-index lists the shapes of one derivative: "", "u", "v", "uu", "uv", "vv".
    multi_indices = [
        "".join(multi_index) for order in range(3) for multi_index in combinations_with_replacement(shapes, order)
    ]

    def format_name(multi_index: str) -> str:
        return f"{name}_{''.join(sorted(multi_index))}".rstrip("_")

    def format_call(multi_index: str) -> str:
        return f"{format_name(multi_index)}({', '.join(arguments)})"

    def build_partials(multi_index: str) -> tuple[str | LogArgumentDerivative | None, ...]:
        if len(multi_index) == 2:
            return (None,) * len(arguments)
        point_derivative = f"{sign}exp({log_density} - {format_call('')})"
        shape_partials = [f"{format_call(multi_index + shape)}/{shape}" for shape in shapes]
        point_partial = LogArgumentDerivative(multi_index, point_derivative) if multi_index else point_derivative
        return (*shape_partials, point_partial)

    argument_count = len(arguments) + 1 if shared else len(arguments)
    placeholders = ", ".join(f"{{{index}}}" for index in range(argument_count))
    code = f"special.{name}({placeholders})"
    return {
        format_name(multi_index): Function(
            build_partials(multi_index), f"{code}[{index}]", shared_helper=shared, is_scalar_only=True
        )
        for index, multi_index in enumerate(multi_indices)
    }


_GAMMA_LOG_DENSITY = "log(u) - stirling(u) - u*(expm1(v) - v)"
_BETA_LOG_DENSITY = (
    "log(u) - log1p(u/v) + stirling(u + v) - stirling(u) - stirling(v) - u*log_blend(v/u, -w) - v*log_blend(u/v, w)"
)
_STUDENT_LOG_DENSITY = (
    "stirling(u + 1/2) - stirling(u) + (u - 1/2)*log1p(1/(2*u)) - (1 + log(2*pi))/2 - (u + 1/2)*log1p(v**2/(2*u))"
)
_LOG_POWER = Function(("v", "u"), "special.select({0} == 0.0, 0.0, {0} * {1})")

FUNCTIONS: dict[str, Function] = {
    "exp": Function(("exp(u)",)),
    "log": Function(("1/u",), product_identity="log(u) + log(v)"),
    "log1p": Function(("1/(1 + u)",)),
    "expm1": Function(("exp(u)",)),
    "sqrt": Function(("1/(2*sqrt(u))",), "math.sqrt({0})"),
    "asinh": Function(("1/sqrt(1 + u**2)",)),
    "sin": Function(("1 - versin(u)",), sum_identity="sin(u)*(1 - versin(v)) + (1 - versin(u))*sin(v)"),
    # 1 - cos(u)
    "versin": Function(
        ("sin(u)",),
        "2.0 * special.sin(0.5 * {0}) ** 2",
        sum_identity="versin(u)*(1 - versin(v)) + versin(v) + sin(u)*sin(v)",
    ),
    "atan": Function(("1/(1 + u**2)",), "math.atan({0})", is_scalar_only=True),
    # An angle in (0, π).
    "arccot": Function(("-1/(1 + u**2)",), "math.atan2(1.0, {0})", is_scalar_only=True),
    # The same angle, in [-π, π].
    "wrap": Function((None,), "math.atan2(math.sin({0}), math.cos({0}))"),
    "abs": Function(("sign(u)",), "abs({0})"),
    "sign": Function(("0",), "1.0 if {0} > 0.0 else -1.0 if {0} < 0.0 else 0.0"),
    # max(u, 0)
    "ramp": Function(("(1 + sign(u))/2",), "{0} if {0} > 0.0 else 0.0"),
    # The argument of larger magnitude, as a unit of measurement: 1 if that is zero or infinite.
    "larger": Function(
        (None, None), "({0} if abs({0}) > abs({1}) else {1}) if 0.0 < abs({0}) + abs({1}) < inf else 1.0"
    ),
    # v where u > 0 and w elsewhere. Its derivatives are selected likewise, so the other branch may be NaN.
    "select": Function((None, None, None), "special.select({0} > 0.0, {1}, {2})"),
    "is_less": Function(("0", "0"), "special.select({0} < {1}, 1.0, 0.0)"),
    # log(u*exp(v) + ...) for any number of pairs. `expand_log_sums` replaces it.
    "log_sum": Function(()),
    "log_abs": Function(("1/u",), "special.log(abs({0}))"),
    # u - v for two logs: 0 for equal infinities, and limited so that its exponential is finite.
    "log_ratio": Function(
        ("1", "-1"), "special.select({0} == {1}, 0.0, special.select({0} - {1} > 700.0, 700.0, {0} - {1}))"
    ),
    # u*v for an exponent and the log of a base, with 0**0 = 1.
    "log_power": _LOG_POWER,
    # The same, except that a sum over rows takes it as u*v, which separates into sufficient statistics.
    "separable_log_power": _LOG_POWER,
    # log(0**u)
    "log_zero_power": Function(("0",), "special.select({0} == 0.0, 0.0, -inf * {0})"),
    # A log with -inf made finite, so that x**k*log(x), the derivative of x**k, is 0 at x = 0.
    "clip_log": Function(("1",), "special.select({0} < -1e100, -1e100, {0})"),
    # A constraint: 0 where u >= 0, and undefined elsewhere.
    "require": Function(("0",), "0.0 if {0} >= 0.0 else math.nan"),
    # v where u > 0 and 0 elsewhere, whatever v is there.
    "where": Function((None, None), "special.select({0} > 0.0, {1}, 0.0)"),
    # The log of the Heaviside step function, with -inf at u = 0.
    "log_step": Function((None,), "special.select({0} > 0.0, 0.0, -inf)"),
    "loggamma": Function(("stirling_d1(u) + log(u) - 1/u",), "math.lgamma({0}) if {0} >= 0.0 else math.nan"),
    # log(1 + exp(u))
    "softplus": Function(("sigmoid(u)",)),
    "sigmoid": Function(("sigmoid(u)*sigmoid(-u)",)),
    # log(1 - exp(u))
    "log1mexp": Function(("exp(u)/expm1(u)",)),
    # log((1 + u*exp(v))/(1 + u))
    "log_blend": Function(("(sigmoid(log(u) + v) - u/(1 + u))/u", "sigmoid(log(u) + v)")),
    # u - 1 - log(u)
    "deviance": Function(("(u - 1)/u",), product_identity="deviance(u) + deviance(v) + (u - 1)*(v - 1)"),
    # u*log(u/v) + v - u, which is v at u = 0
    "poisson_deviance": Function(("log(u/v)", "(v - u)/v")),
    # log(1 - exp(-exp(u)))
    **_declare_with_derivatives("log1mexpexp"),
    # log1p(u)/u
    **_declare_with_derivatives("log1p_ratio"),
    # log Φ(u)
    **_declare_with_derivatives("log_ndtr"),
    # log(Φ(-u)/φ(u))
    **_declare_with_derivatives("log_mills"),
    # log(u!) - u*log(u) + u
    "stirling": Function(("stirling_d1(u)",), "special.stirling({1})", shared_helper="stirling_scaled"),
    "stirling_d1": Function(("stirling_d2(u)",), "special.stirling_d1({0}, {1})", shared_helper="stirling_scaled"),
    "stirling_d2": Function((None,), "special.stirling_d2({0}, {1})", shared_helper="stirling_scaled"),
    # log(I₀(u)) - u
    **_declare_with_derivatives("log_i0e"),
    # log ζ(u, v)
    "log_hurwitz": Function(("log_hurwitz_d1(u, v)", None), "special.log_hurwitz({0}, {1})[0]"),
    "log_hurwitz_d1": Function(("log_hurwitz_d2(u, v)", None), "special.log_hurwitz({0}, {1})[1]"),
    "log_hurwitz_d2": Function((None, None), "special.log_hurwitz({0}, {1})[2]"),
    # The tails of a gamma with shape u, at exp(v) times its mean.
    **_declare_log_tail("log_gamma_lower", "u", "", _GAMMA_LOG_DENSITY, "stirling_scaled"),
    **_declare_log_tail("log_gamma_upper", "u", "-", _GAMMA_LOG_DENSITY, "stirling_scaled"),
    # The lower tail of a beta with shapes u and v, at logit(x) = log(u/v) + w.
    **_declare_log_tail("log_beta_tail", "uv", "", _BETA_LOG_DENSITY),
    # The upper tail of Student's t with 2*u degrees of freedom, at v.
    **_declare_log_tail("log_student_tail", "u", "-", _STUDENT_LOG_DENSITY),
}
