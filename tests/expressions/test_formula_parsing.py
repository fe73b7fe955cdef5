"""Parsing of user formulas, supports and parameter declarations."""

import math
import random
import re
import time

import pytest
import sympy
from scipy import special, stats
from sympy import Abs, Rational, exp, log, oo, pi, sqrt

from thetahat.core.errors import ModelError
from thetahat.expressions.builtin_parser import parse_builtin_formula
from thetahat.expressions.parsing.density import Range
from thetahat.expressions.parsing.identifiers import MAX_DEPTH, MAX_LENGTH
from thetahat.expressions.parsing.user_parser import MAX_PARAMETERS, parse_density, parse_expression

x, a, b, n, theta, sigma = sympy.symbols("x a b n theta sigma", real=True)
NAMES = {symbol.name: symbol for symbol in (x, a, b, n, theta, sigma)}


def parse_formula(text, *positive_names):
    return parse_expression(text, NAMES | {name: sympy.Symbol(name, positive=True) for name in positive_names})


def get_error_message(parser, *arguments, **options):
    with pytest.raises(ModelError) as exception_info:
        parser(*arguments, **options)
    return str(exception_info.value)


def format_range(value_range):
    endpoints = (
        endpoint.subs({s: sympy.Symbol(s.name) for s in endpoint.free_symbols})
        for endpoint in (value_range.lower, value_range.upper)
    )
    prefix = "integer " if value_range.is_integer else ""
    opener = "[" if value_range.lower_closed else "("
    closer = "]" if value_range.upper_closed else ")"
    return f"{prefix}{opener}{', '.join(map(str, endpoints))}{closer}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -(x**2)),
        ("2^3^2", 512),
        ("2**-x**2", 2 ** -(x**2)),
        ("x^-2", 1 / x**2),
        ("a - b - x", a - b - x),
        ("a/b/x", a / (b * x)),
        ("a/b*x", a * x / b),
        ("a*-x", -a * x),
        ("e^-x", exp(-x)),
        ("E^x", exp(x)),
        ("e^-e^-x", exp(-exp(-x))),
        ("2x", 2 * x),
        ("2 pi", 2 * pi),
        ("theta x^(theta-1)", theta * x ** (theta - 1)),
        ("θx", theta * x),
        ("𝜃𝑥", theta * x),
        ("thetax", theta * x),
        ("ax^2", a * x**2),
        ("θ²xe^(-θx)", theta**2 * x * exp(-theta * x)),
        ("x(1-x)^2", x * (1 - x) ** 2),
        ("6x^2(1-x)", 6 * x**2 * (1 - x)),
        ("a^x(1-a)^(1-x)", a**x * (1 - a) ** (1 - x)),
        ("x^2exp(-x)", x**2 * exp(-x)),
        ("x^a b", x**a * b),
        ("x 2^x", x * 2**x),
        ("(a)(b)", a * b),
        ("[a + {b}]e^{-x}", (a + b) * exp(-x)),
        ("1e-3", Rational(1, 1000)),
        ("2e^x", 2 * exp(x)),
        ("2e-x", 2 * sympy.E - x),
        ("0.1 + .2 + 3.", Rational(33, 10)),
        ("a^x e^-a/x!", a**x * exp(-a) / sympy.factorial(x)),
        ("e^-x/(1 + e^-x)^2", exp(-x) / (1 + exp(-x)) ** 2),
        ("e^-x / 2", exp(-x) / 2),
        ("(n-x)!", sympy.factorial(n - x)),
        ("-3!^2", -36),
        ("log x + 1", log(x) + 1),
        ("lnx", log(x)),
        ("exp(log(2)) + e^(3 ln 2)", 10),
        ("xlog(x)^2", x * log(x) ** 2),
        ("log x^2", log(x**2)),
        ("log|x|a", log(Abs(x)) * a),
        ("sin x cos x", sympy.sin(x) * sympy.cos(x)),
        ("sech^2(x) + sin²x", sympy.sech(x) ** 2 + sympy.sin(x) ** 2),
        ("||x| - 1|", Abs(Abs(x) - 1)),
        ("|x||a|", Abs(x) * Abs(a)),
        ("|x - |a||", Abs(x - Abs(a))),
        ("|x|e^(-a|x|)", Abs(x) * exp(-a * Abs(x))),
        ("1/(σ√(2π)) e^(−x²/(2σ²))", exp(-(x**2) / (2 * sigma**2)) / (sigma * sqrt(2 * pi))),
        ("1/theta exp(-x/theta)", exp(-x / theta) / theta),
        ("1/(b - a) x", x / (b - a)),
        ("2√x × a · b ÷ n", 2 * sqrt(x) * a * b / n),
        ("x⁻¹² + eˣ", x**-12 + exp(x)),
        ("binomial(10^6, x)", sympy.binomial(10**6, x)),
        ("exp(-(x - 1.7e9)^2)", exp(-((x - 1_700_000_000) ** 2))),
    ],
)
def test_notation_parses_to_expected_expression(text, expected):
    assert parse_formula(text) == expected


@pytest.mark.parametrize(
    ("spellings", "function"),
    [
        ("log ln", math.log),
        *((name, getattr(math, name)) for name in ("exp", "log10", "log2", "log1p", "expm1", "sqrt", "asinh")),
        *((name, getattr(math, name)) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc")),
        ("abs Abs", abs),
        ("sign", lambda u: 1),
        ("sech", lambda u: 1 / math.cosh(u)),
        ("atan arctan", math.atan),
        ("gamma Gamma Γ", math.gamma),
        ("loggamma lgamma", math.lgamma),
        ("factorial", lambda u: math.gamma(u + 1)),
        ("Phi Φ", stats.norm.cdf),
        ("zeta ζ", special.zeta),
        ("I0 I₀", special.i0),
    ],
)
def test_unary_functions_match_reference_values(spellings, function):
    for name in spellings.split():
        assert float(parse_formula(f"{name}(x)").subs(x, 1.3)) == pytest.approx(function(1.3))


def test_binary_functions_match_reference_values():
    for name in ("beta", "Beta", "B"):
        assert float(parse_formula(f"{name}(x, 2.5)").subs(x, 1.3)) == pytest.approx(special.beta(1.3, 2.5))
    assert [parse_formula(f"{name}(500, 3)") for name in ("binomial", "choose", "C")] == [math.comb(500, 3)] * 3
    assert parse_formula("besseli(0, x)") == sympy.besseli(0, x)


def test_sympy_introduces_no_unsupported_function():
    assert parse_formula("tan(x + pi/2)") == -1 / sympy.tan(x)
    assert {type(call) for call in parse_formula("|exp(sqrt(x))|").atoms(sympy.Function)} == {Abs, exp}


def test_decimal_power_does_not_create_large_integers():
    value = parse_formula("(x/1200)^1.347")
    assert float(value.subs(x, 900)) == pytest.approx(0.75**1.347)
    assert len(str(value)) < 100


@pytest.mark.parametrize("name", ["lambda", "beta", "gamma", "N", "S", "E", "I", "C", "e", "pi", "λ", "mu_1"])
def test_declared_names_shadow_constants_and_functions(name):
    symbol = sympy.Symbol(name, positive=True)
    assert parse_formula(f"2 {name} exp(-{name} x)", name) == 2 * symbol * exp(-symbol * x)


def test_argument_count_distinguishes_variable_from_function():
    beta, gamma = sympy.symbols("beta gamma", positive=True)
    assert parse_formula("beta(1 - x)/beta(a, beta)", "beta") == beta * (1 - x) / sympy.beta(a, beta)
    assert parse_formula("gamma^a/Gamma(a) + Γ(γ)", "gamma") == gamma**a / sympy.gamma(a) + sympy.gamma(gamma)
    assert "gamma*(...) for a product, or Gamma(...)" in get_error_message(parse_formula, "gamma^a/gamma(a)", "gamma")


def test_a_symbol_keeps_its_declared_spelling():
    density = parse_density("theta x^(θ - 1) + μ₁", "0 < x < 1", ["θ > 0", "mu1"])
    assert [param.name for param, _ in density.params] == ["θ", "mu1"]


@pytest.mark.parametrize(
    ("text", "first_interpretation", "second_interpretation"),
    [
        ("1/2x", 1 / (2 * x), x / 2),
        ("1/2 x", 1 / (2 * x), x / 2),
        ("1/ab", 1 / (a * b), b / a),
        ("x^2/2sigma^2", x**2 / (2 * sigma**2), x**2 * sigma**2 / 2),
        ("1/pi(1+x^2)", 1 / (pi * (1 + x**2)), (1 + x**2) / pi),
        ("1/log(a) log(b)", 1 / (log(a) * log(b)), log(b) / log(a)),
        ("1/(a)(b)", 1 / (a * b), b / a),
        ("e^-2x", exp(-2 * x), exp(-2) * x),
        ("e^-theta x", exp(-theta * x), exp(-theta) * x),
        ("e^-x^2/2", exp(-(x**2) / 2), exp(-(x**2)) / 2),
        ("x^1/2", sqrt(x), x / 2),
        ("x^-3/2", x ** Rational(-3, 2), x**-3 / 2),
        ("x / a e^x", x / (a * exp(x)), x * exp(x) / a),
        ("a^2x", a ** (2 * x), a**2 * x),
        ("log 2x", log(2 * x), log(2) * x),
        ("sin x/2", sympy.sin(x / 2), sympy.sin(x) / 2),
        ("√2πσ", sqrt(2 * pi * sigma), sqrt(2) * pi * sigma),
    ],
)
def test_ambiguous_formula_is_rejected_with_both_interpretations(text, first_interpretation, second_interpretation):
    spellings = re.search(r"two ways\. Write (.*) or (.*)\.\n", get_error_message(parse_formula, text)).groups()
    assert [parse_formula(spelling) for spelling in spellings] == [first_interpretation, second_interpretation]


def test_ambiguous_names_exponents_and_bars_are_rejected():
    assert "Write a bx or ab x" in get_error_message(parse_expression, "abx", {"a": a, "x": x, "ab": b, "bx": n})
    assert "2*10^(-3) or 2*e-3" in get_error_message(parse_formula, "2e-3", "e")
    assert "paired in two ways" in get_error_message(parse_formula, "|2|x| - 1|")


@pytest.mark.parametrize(
    ("text", "offset", "expected_message"),
    [
        ("2*thetta", 2, "Did you mean 'theta'"),
        ("2 gama(x)", 2, "Did you mean 'gamma'"),
        ("a*X", 2, "Did you mean 'x'"),
        ("acos(x)", 0, "no function 'acos'"),
        ("gamma x", 0, "needs brackets"),
        ("sin^-1(x)", 0, "after the argument"),
        ("1 + exp(-x", 7, "never closed"),
        ("(x + 1]", 6, "no opening bracket"),
        ("x² + * 2", 5, "before '*'"),
        ("x +", 3, "missing at the end"),
        ("(x - a)2", 7, "missing before 2"),
        ("1 000", 2, "missing before 000"),
        ("0,5", 1, "','"),
        ("x!!", 2, "'!'"),
        ("f(x) = x", 5, "right-hand side"),
        ("\\theta", 0, "LaTeX"),
        ("log(x, 2)", 0, "takes 1 argument"),
        ("besseli(1, x)", 0, "order 0"),
        ("x/(a - a)", 1, "infinite"),
        ("x + log(0)", 4, "infinite"),
        ("x*oo", 2, "infinity"),
        ("x sqrt(-1)", 2, "not a real number"),
        ("(-8)^(1/3)", 4, "not a real number"),
        ("x.real", 1, "'.'"),
        ("__import__('os')", 11, "cannot contain"),
    ],
)
def test_error_caret_marks_source_offset(text, offset, expected_message):
    problem, source_line, caret = get_error_message(parse_formula, text).split("\n")
    assert expected_message in problem
    assert (source_line, caret) == (f"    {text}", f"    {' ' * offset}^")


def test_long_formula_is_truncated_around_error():
    _, source_line, caret = get_error_message(parse_formula, "x + " * 200 + "$" + " + x" * 200).split("\n")
    assert len(source_line) < 140
    assert source_line[len(caret) - 1] == "$"


@pytest.mark.parametrize(
    "text",
    [
        "9^9^9^9",
        "1e999999999",
        "1e-999999999",
        "1e" + "9" * 1000,
        "7" * 1000,
        "1e200*1e200",
        "(10^9)!",
        "gamma(10^9)",
        "gamma(10^9 + 1/2)",
        "loggamma(10^9)",
        "beta(10^9, 10^9)",
        "binomial(10^9, 10^8)",
        "binomial(x, 10^9 + 1/2)",
        "binomial(pi, 900)",
        "zeta(10^6)",
        "zeta(-10^6)",
        "(2x)^(10^9)",
        "(x + 1)^(10^9)",
        "((x^99)^99)^99",
        "|x^100 - 3x^77 + x - 1|",
        "(a - " * 15 + "1" + ")^2" * 15,
        "Phi(1 + " * 15 + "1" + ")" * 15,
        "2^(x + 10^9)",
        "(2^(10^9 n))^(1/n)",
        "12^0.123456789",
        "exp(10^9*log(2))",
        "e^(x + 10^9 log(2))",
        "exp(x(10^9 log(2) + log(3)))",
        "expm1(10^9 log(2))",
        "exp(exp(exp(exp(9))))",
        "erfc(1e200)",
        "(" * (MAX_DEPTH + 1) + "x" + ")" * (MAX_DEPTH + 1),
        "x^" * 900 + "x",
        "√" * 1900 + "x",
        "x" * 1900,
        "x+" * MAX_LENGTH + "x",
    ],
    ids=lambda text: text[:30],
)
def test_formula_exceeding_resource_limits_is_rejected_quickly(text):
    start = time.process_time()
    get_error_message(parse_formula, text)
    assert time.process_time() - start < 1


def test_formula_within_resource_limits_is_parsed():
    assert parse_formula("(" * MAX_DEPTH + "x" + ")" * MAX_DEPTH) == x
    assert parse_formula("-" * 1998 + "x") == x
    assert parse_formula("x+" * 999 + "x") == 1000 * x
    assert parse_formula(f"sqrt({10**299 + 7})") ** 2 == 10**299 + 7


def test_caller_can_supply_additional_functions():
    total, mean = sympy.Function("total"), sympy.Function("mean")
    functions = {"sum": total, "mean": lambda u: mean(u), "max": sympy.Max}
    estimator = parse_expression("sum((x - mean(x))^2)/(n - 1) + max(a, b)", NAMES, functions)
    assert estimator == total((x - mean(x)) ** 2) / (n - 1) + sympy.Max(a, b)
    assert "mean cannot be evaluated" in get_error_message(parse_expression, "mean(x, a)", NAMES, functions)
    assert parse_expression("mean*mean(x, a)", {"mean": b} | NAMES, {"mean": mean}) == b * mean(x, a)
    assert parse_expression("1/mean", {"mean": b}, functions) == 1 / b


def test_a_sympy_expression_is_matched_by_name():
    u, t = sympy.symbols("x θ")
    assert parse_formula(0.1 * t * exp(-t * u) / sympy.gamma(u)) == theta * exp(-theta * x) / sympy.gamma(x) / 10
    assert parse_formula(2 * t * (u + 1)) == 2 * theta * (x + 1)


@pytest.mark.parametrize(
    "formula",
    [
        sympy.Symbol("y"),
        sympy.Symbol("x); import os; (x"),
        sympy.I * x,
        oo * x,
        sympy.floor(x),
        sympy.Function("f")(x),
        sympy.Integral(x, x),
        sympy.Piecewise((x, x > 0), (0, True)),
        sympy.besseli(1, x),
        sympy.Pow(9, 10**9, evaluate=False),
        sympy.Float("1e999") * x,
        sympy.Add(*(x**k * a**j for k in range(40) for j in range(40))),
        x > 0,
        None,
        math.exp,
    ],
    ids=lambda formula: type(formula).__name__,
)
def test_invalid_sympy_expression_is_rejected(formula):
    get_error_message(parse_formula, formula)


@pytest.mark.parametrize(
    ("support", "expected", "sign"),
    [
        (None, "(-oo, oo)", None),
        ("-oo < x < oo", "(-oo, oo)", None),
        ("−∞ ≤ x ≤ +inf", "(-oo, oo)", None),
        ("x ∈ ℝ", "(-oo, oo)", None),
        ("0<x<1", "(0, 1)", "positive"),
        ("1 > x >= 0", "[0, 1)", "nonnegative"),
        ("x > 0 and x < 2pi", "(0, 2*pi)", "positive"),
        ("x ≤ 0", "(-oo, 0]", "nonpositive"),
        ("x < -t", "(-oo, -t)", "negative"),
        ("x >= t", "[t, oo)", "positive"),
        ("x >= b - a", "[-a + b, oo)", "positive"),
        ("a <= x <= b", "[a, b]", None),
        ("a <= x <= a + 1", "[a, a + 1]", None),
        ("|x| < t", "(-t, t)", None),
        ("abs(x - a) <= t", "[a - t, a + t]", None),
        ("(0, 1]", "(0, 1]", "positive"),
        ("x in [0, inf)", "[0, oo)", "nonnegative"),
    ],
)
def test_continuous_support_sets_range_and_assumptions(support, expected, sign):
    density = parse_density("a b t x", support, ["a", "b > a", "t > 0"])
    assert format_range(density.support) == expected
    assert density.x == sympy.Symbol("x", real=True, **({sign: True} if sign else {}))
    assert density.formula.free_symbols == {density.x, *dict(density.params)}


@pytest.mark.parametrize(
    ("support", "expected"),
    [
        (None, "(-oo, oo)"),
        ("x > 0", "[1, oo)"),
        ("-0.5 <= x < 5", "[0, 4]"),
        ("0 <= x < k", "[0, k)"),
        ("x = 0, 1, 2, ...", "[0, oo)"),
        ("x = 1,2,…,k", "[1, k]"),
        ("k, k + 1, ...", "[k, oo)"),
        ("x in {0, 1}", "[0, 1]"),
        ("{..., -1, 0, 1, ...}", "(-oo, oo)"),
    ],
)
def test_discrete_support_is_restricted_to_integers(support, expected):
    density = parse_density("1/k", support, "integer k >= 1", discrete=True)
    assert format_range(density.support) == f"integer {expected}"
    assert density.x.is_integer


@pytest.mark.parametrize(
    ("entry", "name", "expected", "assumptions"),
    [
        ("t", "t", "(-oo, oo)", {}),
        ("R > 0", "R", "(0, oo)", {"positive": True}),
        ("t in R", "t", "(-oo, oo)", {}),
        ("t >= 0", "t", "[0, oo)", {"nonnegative": True}),
        ("t < 0", "t", "(-oo, 0)", {"negative": True}),
        ("t > -1", "t", "(-1, oo)", {}),
        ("0 < t < pi", "t", "(0, pi)", {"positive": True}),
        ("0 < pi < 1", "pi", "(0, 1)", {"positive": True}),
        ("|t| < 1", "t", "(-1, 1)", {}),
        ("t in (0, 1]", "t", "(0, 1]", {"positive": True}),
        ("a < t", "t", "(a, oo)", {"positive": True}),
        ("t >= a - 1", "t", "[a - 1, oo)", {"positive": True}),
        ("integer k > 0", "k", "integer [1, oo)", {"positive": True, "integer": True}),
        ("integer k", "k", "integer (-oo, oo)", {"integer": True}),
    ],
)
def test_parameter_declaration_sets_range_and_assumptions(entry, name, expected, assumptions):
    symbol, value_range = parse_density(f"a {name}", None, ["a > 1", entry]).params[1]
    assert (symbol, format_range(value_range)) == (sympy.Symbol(name, real=True, **assumptions), expected)


@pytest.mark.parametrize(
    ("formula", "support", "params", "expected_message"),
    [
        ("theta x", None, (), "declared in params, as 'theta' or 'theta > 0'"),
        ("beta^2 x", None, None, "declared in params"),
        ("a x", None, ["a", "b"], "b is declared, but"),
        ("a/a", None, "a", "a is declared, but"),
        ("θ", None, ["theta", "θ > 0"], "declared twice"),
        ("x", None, "x > 0", "x stands for the data"),
        ("a", None, "a > x", "x stands for the data"),
        ("a b", None, "a, b > 0", "one parameter"),
        ("a b", None, ["b > a", "a"], "Both b and a are new"),
        ("a b", None, ["b > 2a", "a"], "only the parameters before it"),
        ("a pi", None, ["0 < a < pi", "pi > 0"], "before it is declared"),
        ("a", None, "1 < a < 0", "empty"),
        ("a", None, "1 <= a <= 1", "single point"),
        ("a", None, "integer 0 < a < 1", "empty"),
        ("a", None, "a = 2", "Write a range"),
        ("a", None, "a != 0", "one interval"),
        ("a", None, "a >", "missing after '>'"),
        ("a", None, "0 < 1", "No parameter"),
        ("a", None, "", "empty"),
        ("a", None, {"a": (0, 1)}, "list of texts"),
        ("a", None, [f"a{i}" for i in range(MAX_PARAMETERS + 1)], "the limit is 20"),
        ("1", "b <= x <= a", ["a", "b > a"], "empty"),
        ("1", "x > oo", (), "empty"),
        ("1", "0 < y < 1", (), "x must stand alone"),
        ("1", "x^2 < 1", (), "x must stand alone"),
        ("1", "|x| > 1", (), "x must stand alone"),
        ("1", "x < 2x", (), "cannot depend on x"),
        ("1", "0 < x > 1", (), "already has its lower end"),
        ("1", "x < 0 or x > 1", (), "one interval"),
        ("1", "x < t", (), "only declared parameters"),
        ("1", "x < sqrt(-1)", (), "not a real number"),
        ("1", "x = 0, 1, ...", (), "discrete=True"),
        ("1", "x in {0, 2}", (), "steps of 1"),
        ("1", "x = 0, ..., n", "n > 0", "integer n"),
        ("1", (0, 1), (), "The support is text"),
        (" ", None, (), "The formula is empty"),
    ],
)
def test_invalid_density_is_rejected_with_explanation(formula, support, params, expected_message):
    assert expected_message in get_error_message(parse_density, formula, support, params)


@pytest.mark.parametrize(
    ("formula", "support", "params", "reference_density"),
    [
        ("β^α x^(α-1) e^(-βx)/Γ(α)", "x > 0", ["α > 0", "β > 0"], stats.gamma(0.4, scale=1 / 2.5).pdf),
        (
            "(a/b)*(x/b)**(a-1)*exp(-(x/b)**a)",
            "x > 0",
            ["a > 0", "b > 0"],
            stats.weibull_min(0.4, 0, 2.5).pdf,
        ),
        ("e^(-|x - mu|/b)/(2b)", None, ["mu", "b > 0"], stats.laplace(0.4, 2.5).pdf),
        ("Γ(x+r)p^r (1-p)^x/(Γ(r)x!)", "x >= 0", ["0 < p < 1", "r > 0"], stats.nbinom(2.5, 0.4).pmf),
    ],
)
def test_textbook_densities_match_scipy(formula, support, params, reference_density):
    density = parse_density(formula, support, params)
    values = dict(zip(dict(density.params), (0.4, 2.5), strict=True))
    assert float(density.formula.subs(values | {density.x: 3})) == pytest.approx(reference_density(3))


def test_a_density_may_have_no_parameters():
    density = parse_density("2x", "0 < x < 1")
    assert (density.params, density.support) == ((), Range(0, 1))


@pytest.mark.slow
def test_builtin_formulas_are_not_evaluated():
    u, shape = sympy.symbols("u E")
    unevaluated = sympy.Function("log")(sympy.Function("exp")(u))
    assert parse_builtin_formula("-log(exp(u))*E**-2 + 1e-05*pi") == -unevaluated / shape**2 + pi / 100_000
    assert parse_builtin_formula(" + ".join(["u"] * 3000)) == 3000 * u
    for text in ("eval(u)", "u!", "|u|", "u.real", ""):
        get_error_message(parse_builtin_formula, text)


WORDS = "x a b theta θ e pi gamma beta log exp binomial zeta Γ in and integer oo 0 1 2 9 0.5 1e9 1e-300 999"
MUTATION_TOKENS = [*WORDS.split(), *"+-*/^!|()[]{},()²⁻√<>=._'\\½₁ \n\0", "**", "<=", "..."]


def mutate_text(rng, text):
    """Apply up to three random token insertions, deletions or replacements to `text`."""
    parts = re.findall(r"\w+|.", text)
    for _ in range(rng.randint(0, 3)):
        index = rng.randrange(len(parts) + 1)
        parts[index : index + rng.randint(0, 2)] = rng.choices(MUTATION_TOKENS, k=rng.randint(0, 3))
    return "".join(parts)


def generate_formula(rng, depth):
    """Return a random formula's text, its operator precedence, and its value at x = 0.7 and theta = 1.9."""
    if depth == 0 or rng.random() < 0.15:
        leaves = [
            ("x", 0.7),
            ("theta", 1.9),
            ("θ", 1.9),
            ("2", 2),
            ("0.25", 0.25),
            ("3e-1", 0.3),
            ("π", math.pi),
        ]
        text, value = rng.choice(leaves)
        return text, 4, value

    def generate_operand(min_precedence):
        text, precedence, value = generate_formula(rng, depth - 1)
        if precedence < min_precedence or rng.random() < 0.1:
            text = rng.choice(["({})", "[{}]", "{{{}}}", "( {} )"]).format(text)
        return text, value

    # Templates, result precedence, minimum precedence of each operand, and reference implementation.
    forms = [
        (["{}+{}", "{} + {}"], 0, (0, 1), lambda u, v: u + v),
        (["{}-{}", "{} − {}"], 0, (0, 1), lambda u, v: u - v),
        (["{}*{}", "{} × {}", "{}·{}"], 1, (1, 2), lambda u, v: u * v),
        (["{} {}", "{}({})"], 1, (3, 3), lambda u, v: u * v),
        (["{}/{}", "{} / {}"], 1, (1, 2), lambda u, v: u / v),
        (["-{}"], 2, (2,), lambda u: -u),
        (["{}²", "{}^2", "{} ** 2"], 3, (4,), lambda u: u * u),
        (["abs({})^{}", "abs({})**{}"], 3, (0, 2), lambda u, v: abs(u) ** v),
        (["e^{}", "exp({})"], 3, (2,), math.exp),
        (["(|{}|)", "abs({})"], 4, (0,), abs),
        (["√(1 + {}²)", "sqrt[1 + {}^2]"], 4, (4,), lambda u: math.hypot(1, u)),
        (["atan({})", "arctan({})"], 4, (0,), math.atan),
    ]
    templates, precedence, operand_precedences, function = rng.choice(forms)
    texts, values = zip(*map(generate_operand, operand_precedences), strict=True)
    return rng.choice(templates).format(*texts), precedence, function(*values)


def check_round_trip(rng):
    """Return whether a random formula was accepted, and assert that an accepted one has the expected value."""
    try:
        text, _, value = generate_formula(rng, 4)
        expression = parse_formula(text)
    except (ModelError, ArithmeticError):
        return False
    result = expression.evalf(subs={x: Rational(7, 10), theta: Rational(19, 10)})
    assert float(result) == pytest.approx(value, rel=1e-7, abs=1e-9), text
    return True


def try_mutated_density(rng):
    """Mutate one part of a valid density declaration, and return whether it still parses."""
    parts = [
        ["theta x^(theta-1)", "e^-theta * theta^x / x!", "|x - a|/(2 B(a, theta))"],
        ["0 < x < 1", "x = 0, 1, ...", "|x - a| <= theta", "x in (a, oo)"],
        ["a", "integer a >= 1"],
        ["theta > 0", "a < theta and theta < 9"],
    ]
    texts = [rng.choice(choices) for choices in parts]
    index = rng.randrange(len(texts))
    texts[index] = mutate_text(rng, texts[index])
    try:
        parse_density(texts[0], texts[1], texts[2:], discrete=rng.random() < 0.5)
    except ModelError:
        return False
    return True


def test_random_formulas_parse_to_expected_values():
    rng = random.Random(1)
    assert sum(check_round_trip(rng) for _ in range(200)) > 150


@pytest.mark.slow
def test_mutated_text_is_parsed_or_raises_model_error():
    rng = random.Random(2)
    accepted_count = sum(try_mutated_density(rng) for _ in range(1500))
    assert accepted_count == 275
