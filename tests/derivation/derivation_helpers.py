"""Helpers shared by the derivation tests."""

import functools

import sympy

import thetahat as th

LONG_TIMEOUT = 600  # Seconds. No stage times out, even on a busy machine.
POWER_FAMILY_ARGUMENTS = ("theta x^(theta - 1)", "0 < x < 1", "theta > 0")

derive = functools.partial(th.derive, time_limit=LONG_TIMEOUT)
derive_cached = functools.cache(derive)


def evaluate_formula(formula, **values):
    """Evaluate a SymPy formula, with its symbols given by name."""
    return float(formula.subs({symbol: values[symbol.name] for symbol in formula.free_symbols}).evalf())


def is_equivalent(formula, expected_text):
    """Whether `formula` equals the parsed `expected_text`, ignoring the assumptions of its symbols."""
    # SymPy would parse these names as its own functions.
    reserved_symbols = {name: sympy.Symbol(name) for name in ("shape", "N")}
    without_assumptions = formula.subs({symbol: sympy.Symbol(symbol.name) for symbol in formula.free_symbols})
    return sympy.cancel(without_assumptions - sympy.parse_expr(expected_text, reserved_symbols)) == 0


def render_unwrapped(derivation):
    """Return the printed derivation on one line."""
    return " ".join(str(derivation).split())
