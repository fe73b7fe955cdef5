"""Forward-mode differentiation on jets: a value with its first and second derivatives in two variables, A and B.

All of it is inlined, so a caller with one variable does not pay for the parts that it never reads.
"""

from thetahat.compiler.jit import compile_inlined

Jet = tuple[float, float, float, float, float, float]  # f, f_A, f_B, f_AA, f_AB, f_BB

ZERO: Jet = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@compile_inlined
def add(f: Jet, g: Jet) -> Jet:
    return f[0] + g[0], f[1] + g[1], f[2] + g[2], f[3] + g[3], f[4] + g[4], f[5] + g[5]


@compile_inlined
def shift(f: Jet, c: float) -> Jet:
    """f + c for a constant c."""
    return f[0] + c, f[1], f[2], f[3], f[4], f[5]


@compile_inlined
def scale(c: float, f: Jet) -> Jet:
    """c f for a constant c."""
    return c * f[0], c * f[1], c * f[2], c * f[3], c * f[4], c * f[5]


@compile_inlined
def multiply(f: Jet, g: Jet) -> Jet:
    f_value, f_a, f_b, f_aa, f_ab, f_bb = f
    g_value, g_a, g_b, g_aa, g_ab, g_bb = g
    return (
        f_value * g_value,
        f_a * g_value + f_value * g_a,
        f_b * g_value + f_value * g_b,
        f_aa * g_value + 2.0 * f_a * g_a + f_value * g_aa,
        f_ab * g_value + f_a * g_b + f_b * g_a + f_value * g_ab,
        f_bb * g_value + 2.0 * f_b * g_b + f_value * g_bb,
    )


@compile_inlined
def exponential(value: float, log_jet: Jet) -> Jet:
    """The jet that has this `value`, and whose logarithm has the derivatives of `log_jet`."""
    _, a, b, aa, ab, bb = log_jet
    f_a, f_b = value * a, value * b
    return value, f_a, f_b, value * aa + f_a * a, value * ab + f_a * b, value * bb + f_b * b


@compile_inlined
def logarithm(value: float, f: Jet) -> Jet:
    """The jet of log f. The caller supplies its `value`, which may be more accurate than log(f[0])."""
    _, a, b, aa, ab, bb = scale(1.0 / f[0], f)
    return value, a, b, aa - a * a, ab - a * b, bb - b * b


@compile_inlined
def reciprocal(f: Jet) -> Jet:
    return exponential(1.0 / f[0], scale(-1.0, logarithm(0.0, f)))
