"""Regenerate the manual: python docs/generate.py [PAGE ...]

This rewrites the output of each example, the whole catalogue page and, with README.md, the README's picture.
Without arguments it rewrites every page.
"""

import ast
import contextlib
import io
import itertools
import re
import shlex
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import scipy.stats
from matplotlib.figure import Figure

import thetahat as th
from thetahat.cli import main as run_command
from thetahat.family.catalogue import CATALOGUE

ROOT = Path(__file__).resolve().parents[1]
README = ROOT / "README.md"
MANUAL_PAGES = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, *MANUAL_PAGES]
# A code block, and the text block of its output if one follows.
EXAMPLE_PATTERN = re.compile(
    r"```(?P<language>python|sh)\n(?P<code>(?:(?!```).)*)```(?:\n\n```text\n(?P<output>(?:(?!```).)*)```)?", re.DOTALL
)

# Each family's density in R, in terms of its parameters here, or None if there is no well-known one.
R_DENSITIES = {
    "normal": "dnorm(x, mu, sigma)",
    "logistic": "dlogis(x, loc, scale)",
    "laplace": "extraDistr::dlaplace(x, loc, scale)",
    "cauchy": "dcauchy(x, loc, scale)",
    "student_t": "dt((x - loc) / scale, df) / scale",
    "skew_normal": "sn::dsn(x, loc, scale, shape)",
    "johnson_su": 'SuppDists::dJohnson(x, list(gamma=a, delta=b, xi=loc, lambda=scale, type="SU"))',
    "gumbel": "evd::dgumbel(x, loc, scale)",
    "gev": "evd::dgev(x, loc, scale, shape)",
    "genpareto": "evd::dgpd(x, 0, scale, shape)",
    "frechet": "evd::dfrechet(x, 0, scale, shape)",
    "exponential": "dexp(x, rate)",
    "pareto": "actuar::dpareto1(x, shape, scale)",
    "gamma": "dgamma(x, shape, rate)",
    "weibull": "dweibull(x, shape, scale)",
    "lognormal": "dlnorm(x, mu, sigma)",
    "loglogistic": "actuar::dllogis(x, shape, scale=scale)",
    "rayleigh": "VGAM::drayleigh(x, scale)",
    "half_normal": "extraDistr::dhnorm(x, scale)",
    "inverse_gaussian": "actuar::dinvgauss(x, mean, shape)",
    "inverse_gamma": "actuar::dinvgamma(x, shape, scale=scale)",
    "lomax": "actuar::dpareto(x, shape, scale)",
    "burr": "actuar::dburr(x, k, c, scale=scale)",
    "gompertz": "extraDistr::dgompertz(x, rate, shape)",
    "nakagami": "VGAM::dnaka(x, omega, m)",
    "rice": "VGAM::drice(x, sigma, nu)",
    "birnbaum_saunders": "VGAM::dbisa(x, scale, shape)",
    "weibull3": "dweibull(x - loc, shape, scale)",
    "gamma3": "dgamma(x - loc, shape, rate)",
    "lognormal3": "dlnorm(x - loc, mu, sigma)",
    "uniform": "dunif(x, lower, upper)",
    "beta": "dbeta(x, a, b)",
    "kumaraswamy": "VGAM::dkumar(x, a, b)",
    "von_mises": "circular::dvonmises(x, mu, kappa)",
    "bernoulli": "dbinom(x, 1, p)",
    "binomial": "dbinom(x, trials, p)",
    "poisson": "dpois(x, rate)",
    "geometric": "dgeom(x - 1, p)",
    "geometric_failures": "dgeom(x, p)",
    "logseries": "actuar::dlogarithmic(x, p)",
    "negative_binomial": "dnbinom(x, size, mu=mean)",
    "beta_binomial": "extraDistr::dbbinom(x, trials, a, b)",
    "zero_inflated_poisson": "VGAM::dzipois(x, rate, zero)",
    "zero_inflated_negative_binomial": "VGAM::dzinegbin(x, size, munb=mean, pstr0=zero)",
    "zipf": "VGAM::dzeta(x, exponent - 1)",
}

CATALOGUE_INTRODUCTION = """# The catalogue

`th.families()` lists these. The SciPy and R columns give the same distribution in terms of the parameters here: a
call in `scipy.stats`, and R's density at `x`. `dist.to_scipy()` returns a frozen SciPy distribution for every family,
and supplies its own where SciPy has none.

- A positive `shape` is a heavy tail in `gev` and `genpareto`. SciPy's `genextreme` has the opposite sign.
- The CDF of `von_mises` starts at -π, also in `to_scipy()`. That of SciPy's `vonmises` starts at `mu` - π.
- `trials` is given in `fixed`, as a number, a value for each row or a column's name.
- For any other distribution, see [Your own model](models.md).
"""


class Expression:
    """A symbolic argument of a `scipy_factory`. It records the operations applied to it as a syntax tree."""

    def __init__(self, node):
        self.node = node

    def __add__(self, other):
        return record_operation(self, ast.Add(), other)

    def __sub__(self, other):
        return record_operation(self, ast.Sub(), other)

    def __mul__(self, other):
        return record_operation(self, ast.Mult(), other)

    def __truediv__(self, other):
        return record_operation(self, ast.Div(), other)

    def __rtruediv__(self, other):
        return record_operation(other, ast.Div(), self)

    def __neg__(self):
        return Expression(ast.UnaryOp(ast.USub(), self.node))

    def __array_ufunc__(self, ufunc, method, *args):
        return record_call(ufunc.__name__, *args)


def convert_to_node(value):
    return value.node if isinstance(value, Expression) else ast.Constant(value)


def record_operation(left, operator, right):
    return Expression(ast.BinOp(convert_to_node(left), operator, convert_to_node(right)))


def record_call(function_name, /, *args, **kwargs):
    keywords = [ast.keyword(name, convert_to_node(value)) for name, value in kwargs.items()]
    return Expression(ast.Call(ast.Name(function_name), [convert_to_node(arg) for arg in args], keywords))


class StatsRecorder:
    """Replaces the `stats` argument of a `scipy_factory`. Each of its functions returns the call as an `Expression`."""

    def __init__(self):
        self.function_names = []

    def __getattr__(self, name):
        self.function_names.append(name)
        return partial(record_call, name)


def format_scipy_call(family):
    """The call in `scipy.stats` that gives `family`, an entry of `th.families()`, or None if SciPy lacks it."""
    recorder = StatsRecorder()
    symbols = [Expression(ast.Name(name)) for name in family.params]
    call = CATALOGUE[family.name].scipy_factory(recorder, *symbols)
    if not all(hasattr(scipy.stats, name) for name in recorder.function_names):
        return None
    return ast.unparse(call.node)


def format_code(text):
    return f"`{text}`" if text else "none"


def format_family_row(family):
    cells = [
        format_code(f"{family.name}({', '.join(family.params)})"),
        family.support,
        family.about.removeprefix("the "),
        format_code(format_scipy_call(family)),
        format_code(R_DENSITIES[family.name]),
    ]
    return f"| {' | '.join(cells)} |"


def render_catalogue():
    lines = [CATALOGUE_INTRODUCTION]
    for kind, families in itertools.groupby(th.families().values(), key=lambda family: family.kind):
        lines += [f"## {kind}", "", "| Family | Support | What it is | SciPy | R |", "|---|---|---|---|---|"]
        lines += [*map(format_family_row, families), ""]
    lines += [
        "## Data sets",
        "",
        "`th.datasets.load(name)` gives the values, and `th.datasets.path(name)` the file.",
        "",
        "| Name | What it is | Source |",
        "|---|---|---|",
    ]
    lines += [f"| `{dataset.name}` | {dataset.about} | {dataset.credit} |" for dataset in th.datasets.DATASETS.values()]
    return "\n".join(lines) + "\n"


def run_example(language, code, namespace):
    """Run a Python block in `namespace`, or the `thetahat` commands of a shell block, and return what it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        if language == "python":
            exec(code, namespace)
        else:
            for arguments in re.findall(r"(?:^|bin/)thetahat (.*)", code, re.MULTILINE):
                run_command(shlex.split(arguments))
    return stdout.getvalue()


def refresh_examples(text):
    """Run the examples in `text` in order and in one namespace. Return `text` with their current output."""
    namespace = {}

    def refresh_example(match):
        output = run_example(match["language"], match["code"], namespace)
        if match["output"] is None:
            return match[0]
        return f"```{match['language']}\n{match['code']}```\n\n```text\n{output}```"

    # Examples write files, open figures, and read data by paths relative to the repository's root.
    with tempfile.TemporaryDirectory() as working_directory, contextlib.chdir(working_directory):
        shutil.copytree(ROOT / "tests/data/worked", "tests/data/worked")
        shutil.copy(ROOT / "tests/data/lives.csv", "tests/data")
        plt.switch_backend("agg")
        try:
            return EXAMPLE_PATTERN.sub(refresh_example, text)
        finally:
            plt.close("all")


def render_page(page):
    """The up-to-date text of the file `page`."""
    if page.name == "catalogue.md":
        return render_catalogue()
    return refresh_examples(page.read_text(encoding="utf-8"))


def save_readme_picture(path):
    fit = th.fit("weibull", th.datasets.load("bearings"))
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    survival_axes, contour_axes = figure.subplots(1, 2)
    fit.plot("survival", survival_axes, variable="Millions of revolutions")
    fit.plot("contour", contour_axes)
    figure.savefig(path, dpi=90)


def main(page_paths):
    for page in [Path(path).resolve() for path in page_paths] or PAGES:
        page.write_text(render_page(page), encoding="utf-8")
        if page == README:
            save_readme_picture(ROOT / "docs/bearings.png")


if __name__ == "__main__":
    main(sys.argv[1:])
