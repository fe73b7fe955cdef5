"""The factors of a model formula, such as `log(dose)` or `C(site)`. They are interpreted here, and never executed."""

import ast
import keyword
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, ModelError
from thetahat.data.design.transforms import STATEFUL_TRANSFORMS, parse_options
from thetahat.data.labels import Labels, format_levels

QUOTED_PATTERN = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_NAME_CHARACTER = r"(?:[\w.]|[^\x00-\x7f\s])"  # \w alone omits combining marks.
# As in R, a name may contain dots. A number, a lone dot and the prefix of a string literal are not names.
NAME_PATTERN = rf"""(?<!{_NAME_CHARACTER})(?!\.?\d|\.(?!\w)){_NAME_CHARACTER}+(?!{_NAME_CHARACTER}|['"])"""
CONSTANTS = {"pi": "pi", "np.pi": "pi", "True": "True", "False": "False"}  # Each name's spelling in the syntax tree.
_FUNCTION_ALIASES = {"factor": "C", "as.factor": "C"}
_NUMPY_FUNCTION_NAMES = "log log2 log10 log1p exp sqrt abs sin cos tanh floor minimum maximum"
_UFUNCS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in _NUMPY_FUNCTION_NAMES.split()},
    "I": np.positive,
    "offset": np.positive,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTION_NAMES = ("C", *_FUNCTION_ALIASES, "Q", *_UFUNCS, *STATEFUL_TRANSFORMS)
_MAX_QUOTED_LENGTH = 60  # Of source text in an error message.


class FactorExpression:
    """One factor of a formula, parsed and validated.

    `is_column` says that `text` is a bare column name. `state` is shared with the other factors and stored with the
    fit: it gets the levels and the transforms' states from the first data that are evaluated. `shadowed_constants`
    lists the names in CONSTANTS that refer to columns instead.
    """

    def __init__(self, text: str, is_column: bool, state: dict[str, Any], shadowed_constants: Collection[str]) -> None:
        self.text = text
        self.columns: list[str] = []  # The names of the columns that it reads.
        self.has_stateful_transform = False
        self._matrix_column_count = 0  # Of a transform that gives a matrix.
        self._state = state
        source = f"Q({text!r})" if is_column else _translate_to_python(text, shadowed_constants)
        try:
            self._tree: Any = ast.parse(source, mode="eval").body
        except (SyntaxError, ValueError):
            raise ModelError(
                f"{text} cannot be read. Put a column's name in backticks if it is not a plain word."
            ) from None
        self.is_offset = _get_function_name(self._tree) == "offset"
        self._is_categorical_call = _get_function_name(self._tree) == "C"
        self._reference_level: Any = None
        if self._is_categorical_call:
            self._tree, self._reference_level = self._parse_categorical_call(self._tree)
        self._validate_node(self._tree, is_outermost=not self._is_categorical_call)
        is_bare_column = isinstance(self._tree, ast.Name) or _get_function_name(self._tree) == "Q"
        self.is_categorical_column = self._is_categorical_call and is_bare_column  # Whether it is C(column).
        self.may_be_categorical = is_bare_column or self._is_categorical_call
        if not self.columns:
            raise ModelError(f"{text} names no column.")

    def evaluate(self, table: Mapping[str, Any], weights: Floats | None, is_fitted: bool) -> Any:
        """Return Labels with the fitted levels, a numeric column or a matrix. Unless `is_fitted`, record the levels."""
        value = self.evaluate_without_recoding(table, weights)
        if not isinstance(value, Labels):
            if self.text not in self._state:
                return value
            if isinstance(self._state[self.text][0], str):
                raise DataError(f"{self.text} was fitted as text, and cannot be given as numbers.")
            value = Labels.from_values(value, self.text)
        if self.text not in self._state:
            if is_fitted:
                raise DataError(f"{self.text} was fitted as numbers, and cannot be given as text or categories.")
            self.record_levels(value)
        return value.recode(self._state[self.text], self.text)

    def evaluate_without_recoding(self, table: Mapping[str, Any], weights: Floats | None) -> Any:
        """Like `evaluate`, but Labels have the levels of `table`."""
        with np.errstate(all="ignore"):
            value = self._evaluate_node(self._tree, table, weights)
        if not self._is_categorical_call or isinstance(value, Labels):
            return value
        if isinstance(self._tree, ast.Compare):  # Its levels are named False and True.
            value = value.astype(bool)
        return Labels.from_values(value, self.text)

    def build_placeholder(self) -> Any:
        """Return one row of the form that `evaluate` gives, once any levels are recorded."""
        if self.text in self._state:
            return Labels(np.zeros(1, int), self._state[self.text])
        return np.zeros((1, self._matrix_column_count) if self._matrix_column_count else 1)

    def record_levels(self, labels: Labels) -> None:
        """Store the observed levels in the state, with the reference level first."""
        levels = labels.find_observed_levels()
        if self._reference_level is not None and self._reference_level not in levels:
            raise DataError(
                f"{self.text} has no level {self._reference_level!r}. Its levels are {format_levels(levels)}."
            )
        if len(levels) < 2:
            raise DataError(
                f"{self.text} has only the level {format_levels(levels)}, so its effect cannot be estimated."
            )
        self._state[self.text] = sorted(levels, key=lambda level: level != self._reference_level)

    def _parse_categorical_call(self, call: Any) -> tuple[Any, Any]:
        """Return the node x and the reference level of C(x), C(x, "level") or C(x, Treatment("level"))."""
        match call.args, call.keywords:
            case [values], []:
                return values, None
            case [values, reference], []:
                if isinstance(reference, ast.Call) and ast.unparse(reference.func) in ("Treatment", "contr.treatment"):
                    arguments = [*reference.args, *(argument.value for argument in reference.keywords)]
                    reference = arguments[0] if arguments else None
                if isinstance(reference, ast.Constant) and isinstance(reference.value, str | int | float):
                    return values, reference.value
        raise ModelError(f"Write {self.text} as C(column), or as C(column, 'level') to choose the reference level.")

    def _validate_node(self, node: Any, is_outermost: bool = False) -> None:
        """Raise ModelError for unsupported syntax. Set `columns` and `has_stateful_transform`."""
        name = _get_function_name(node)
        match node:
            case ast.Name(id="pi"):
                return
            case ast.Name(id=column) | ast.Call(args=[ast.Constant(value=str(column))], func=ast.Name(id="Q")):
                if column not in self.columns:
                    self.columns.append(column)
                return
            case ast.Constant(value=int() | float()):
                return
            case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(value=str())]):
                operands = [left]
            case ast.BinOp(op=op, left=left, right=right) | ast.Compare(ops=[op], left=left, comparators=[right]) if (
                type(op) in _OPERATORS
            ):
                operands = [left, right]
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                operands = [operand]
            case ast.Call(args=operands, keywords=[]) if name in _UFUNCS and len(operands) == _UFUNCS[name].nin:
                if name == "offset" and not is_outermost:
                    raise ModelError(f"In {self.text}, offset() must be a term of its own.")
            case ast.Call(args=[operand, *_]) if name in STATEFUL_TRANSFORMS:
                if options := parse_options(name, node, self.text):
                    if not is_outermost:
                        raise ModelError(f"In {self.text}, {name}() gives several columns and must stand alone.")
                    self._matrix_column_count = options[0]
                operands = [operand]
                self.has_stateful_transform = True
            case _:
                raise ModelError(
                    f"A formula cannot hold {ast.unparse(node)[:_MAX_QUOTED_LENGTH]}. It may have columns, numbers, "
                    "arithmetic, comparisons and these functions, each with its own arguments: "
                    f"{', '.join(_FUNCTION_NAMES)}."
                )
        for operand in operands:
            self._validate_node(operand)

    def _evaluate_node(self, node: Any, table: Mapping[str, Any], weights: Floats | None) -> Any:
        def evaluate_numeric(operand: Any) -> Any:
            value = self._evaluate_node(operand, table, weights)
            if isinstance(value, Labels):
                raise DataError(f"{self.text} needs numbers, but {ast.unparse(operand)} holds text or dates.")
            return value

        match node:
            case ast.Name(id=column):
                return math.pi if column == "pi" else table[column]
            case ast.Constant(value=value):
                # Adding 0 makes a Boolean an integer. Through a string, a huge integer overflows to infinity.
                return np.float64(str(value + 0))  # type: ignore[operator]
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(column))]):
                return table[column]
            case ast.Compare(left=left, ops=[op], comparators=[ast.Constant(value=str(string))]):
                labels = self._evaluate_node(left, table, weights)
                if not isinstance(labels, Labels):
                    raise DataError(f"{self.text} compares a column of numbers with text.")
                results_by_level = [_OPERATORS[type(op)](level, string) for level in labels.levels]
                return np.array(results_by_level, np.float64)[labels.codes]
            case ast.BinOp(op=op, left=left, right=right) | ast.Compare(ops=[op], left=left, comparators=[right]):
                return np.asarray(_OPERATORS[type(op)](evaluate_numeric(left), evaluate_numeric(right)), np.float64)
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)](evaluate_numeric(operand))
        name = _get_function_name(node)
        if name in _UFUNCS:
            return _UFUNCS[name](*map(evaluate_numeric, node.args))
        return self._apply_transform(name, node, np.atleast_1d(evaluate_numeric(node.args[0])), weights)

    def _apply_transform(self, name: str, call: ast.Call, values: Floats, weights: Floats | None) -> Floats:
        """Apply a stateful transform, and compute its state if this is the first time."""
        transform = STATEFUL_TRANSFORMS[name]
        state_key = f"{ast.unparse(call)} learnt"  # Stored fits contain this key.
        if state_key not in self._state:
            if not np.isfinite(values).all():
                return values  # The caller reports the non-finite row.
            if weights is None:
                weights = np.ones(len(values))
            self._state[state_key] = transform.compute_state(values, weights, *parse_options(name, call, self.text))
        return transform.apply(values, self._state[state_key])


def _translate_to_python(text: str, shadowed_constants: Collection[str]) -> str:
    """Write as Q('name') every column whose name Python would reject, normalize or take for a constant."""

    def translate_match(match: re.Match[str]) -> str:
        name = match["name"]
        if name is None:
            return f"Q({match[0][1:-1]!r})" if match[0][0] == "`" else match[0]
        suffix = text[match.end() :].lstrip()
        if re.match(r"\(|=(?!=)", suffix):  # A function, or the keyword of an argument.
            return _FUNCTION_ALIASES.get(name, name)
        if name in CONSTANTS:
            return f"Q({name!r})" if name in shadowed_constants else CONSTANTS[name]
        is_identifier = name.isidentifier() and not keyword.iskeyword(name) and unicodedata.is_normalized("NFKC", name)
        return name if is_identifier else f"Q({name!r})"

    return re.sub(rf"{QUOTED_PATTERN}|(?P<name>{NAME_PATTERN})", translate_match, text)


def _get_function_name(node: Any) -> str:
    """Return the name of the function that `node` calls, without the prefix np., or "" if it is not a call."""
    return ast.unparse(node.func).removeprefix("np.") if isinstance(node, ast.Call) else ""
