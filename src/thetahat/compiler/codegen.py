"""Generates the Python source of a kernel's body from expression graphs."""

from collections.abc import Iterable, Mapping

from thetahat.expressions.functions import FUNCTIONS
from thetahat.expressions.graph import Node, add, get_factors, get_summands, make_number, multiply, power


def indent_lines(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class FunctionBuilder:
    """Builds a function body that has one loop over rows.

    Common subexpressions are evaluated once, and loop invariants are hoisted. `supplied_code` gives the code that reads
    each node whose value the caller supplies. `inputs` are the columns that the kernel's `inputs` argument points to.
    """

    def __init__(self, supplied_code: Mapping[Node, str], inputs: Iterable[Node] = ()) -> None:
        self._supplied_code = supplied_code
        self._input_indices = {column: index for index, column in enumerate(inputs)}
        self._variables: dict[Node | str, str] = {}  # The variable that holds each node, and each piece of code.
        self._prologue: list[str] = []
        self._loop_body: list[str] = []
        self._epilogue: list[str] = []
        self._invariant_lines = self._prologue  # Where loop invariants go: the epilogue once the loop is closed.

    def build_lines(self) -> list[str]:
        loop = ["for i in range(n):", *indent_lines(self._loop_body)] if self._loop_body else []
        return self._prologue + loop + self._epilogue

    def store(self, target: str, node: Node, in_loop: bool = False) -> None:
        """Assign the value of `node` to `target`, in the loop or after it."""
        line = f"{target} = {self._emit_node(node)}"
        lines = self._loop_body if in_loop else self._epilogue
        lines.append(line)

    def store_code(self, target: str, code: str) -> None:
        """Assign the Python expression `code` to `target` after the loop."""
        self._epilogue.append(f"{target} = {code}")

    def accumulate(self, node: Node) -> str:
        """Emit the weighted sum of `node` over the rows, and return the accumulator's name."""
        term = self._emit_node(node)
        total = f"total{len(self._loop_body)}"
        self._prologue.append(f"{total} = 0.0")
        self._loop_body.append(f"{total} = special.add_any_order({total}, weights[i] * {term})")
        return total

    def close_loop(self, accumulators: Mapping[Node, str]) -> None:
        """Emit all further code after the loop, where it may use the nodes in `accumulators`."""
        self._variables.update(accumulators.items())
        self._invariant_lines = self._epilogue

    def _emit_node(self, node: Node) -> str:
        """Return a literal or a variable with the value of `node`, emitting its computation on first use."""
        if node.kind == "number":
            return f"({float(node.number)!r})"
        if node not in self._variables:
            code = self._supplied_code.get(node) or self._format_operation(node)
            self._variables[node] = self._emit_assignment(code, node.depends_on_row)
        return self._variables[node]

    def _emit_assignment(self, code: str, in_loop: bool) -> str:
        """Return a variable with the value of `code`, emitting its assignment on first use."""
        if code not in self._variables:
            self._variables[code] = f"v{len(self._variables)}"
            lines = self._loop_body if in_loop else self._invariant_lines
            lines.append(f"{self._variables[code]} = {code}")
        return self._variables[code]

    def _format_operation(self, node: Node) -> str:
        if node.kind == "leaf":
            # The pointer is loaded before the loop: a store might alias it, so LLVM would not hoist it or vectorise.
            index = self._input_indices[node]
            self._prologue.append(f"input{index} = inputs[{index}]")
            return f"input{index}[i]"
        if node.kind == "sum":
            return self._format_sum(node)
        if node.kind == "product":
            return self._format_product(node)
        if node.kind == "scaled":
            return " * ".join(self._emit_node(arg) for arg in node.args)
        return self._format_call(node)

    def _format_call(self, node: Node) -> str:
        args = [self._emit_node(arg) for arg in node.args]
        function = FUNCTIONS[node.name]
        if function.shared_helper:
            args.append(
                self._emit_assignment(f"special.{function.shared_helper}({args[0]})", node.args[0].depends_on_row)
            )
        template = function.code or f"special.{node.name}({', '.join(args)})"
        code = template.format(*args)
        # A function that returns a tuple is called once, and subscripted for each use.
        call_code, bracket, subscript = code.partition("[")
        if bracket:
            return f"{self._emit_assignment(call_code, node.depends_on_row)}[{subscript}"
        return code

    def _format_sum(self, node: Node) -> str:
        terms = get_summands(node)
        invariant = make_number(node.number)
        if node.depends_on_row:
            invariant = add(
                [invariant, *(make_number(weight) * term for term, weight in terms if not term.depends_on_row)]
            )
            terms = [(term, weight) for term, weight in terms if term.depends_on_row]
        operands = []
        for term, weight in terms:
            variable = self._emit_node(term)
            operands.append(variable if weight == 1 else f"{float(weight)!r} * {variable}")
        if invariant is not make_number(0):
            operands.append(self._emit_node(invariant))
        return " + ".join(operands)

    def _format_product(self, node: Node) -> str:
        _, powers = get_factors(node)
        if not node.depends_on_row:
            return self._format_powers([(self._emit_node(base), exponent) for base, exponent in powers], in_loop=False)
        row_powers = []
        for base, exponent in powers:
            if base.depends_on_row:
                variable = self._emit_node(base)
                if exponent < 0:  # A base is inverted once, however many terms divide by it.
                    variable = self._emit_assignment(f"1.0 / {variable}", in_loop=True)
                row_powers.append((variable, abs(exponent)))
        invariant = multiply(power(base, exponent) for base, exponent in powers if not base.depends_on_row)
        code = self._format_powers(row_powers, in_loop=True)
        return code if invariant is make_number(1) else f"{code} * {self._emit_node(invariant)}"

    def _format_powers(self, powers: list[tuple[str, int]], in_loop: bool) -> str:
        """A product of (variable, exponent) pairs, by simultaneous exponentiation by squaring.

        This needs no `pow` call, and it multiplies large factors by small ones before it squares them.
        """
        half_powers = [(variable, int(exponent / 2)) for variable, exponent in powers if abs(exponent) > 1]
        numerators = [variable for variable, exponent in powers if exponent % 2 and exponent > 0]
        denominators = [variable for variable, exponent in powers if exponent % 2 and exponent < 0]
        if half_powers:
            root = self._emit_assignment(self._format_powers(half_powers, in_loop), in_loop)
            numerators = [root, root, *numerators]
        return " / ".join([" * ".join(numerators) or "1.0", *denominators])
