"""A kernel, compiled to machine code on first use."""

import math
from collections.abc import Callable
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from thetahat.compiler import cache, special
from thetahat.compiler.abi import SIGNATURE
from thetahat.compiler.jit import compile_callback


class Kernel:
    """A function with the signature in `compiler.abi`. `source` is that function, or the lines of a generated body."""

    def __init__(self, source: Callable[..., None] | list[str]) -> None:
        self._source = source
        self._compiled: Any = None
        self._address = 0

    @property
    def compiled(self) -> Any:
        """The Numba callback."""
        # In Python 3.11 a cached property has a lock of its own, which a forked child could inherit while acquired.
        if self._compiled is None:
            with global_compiler_lock:
                self._compiled = self._compiled or self._compile()
        return self._compiled

    @property
    def address(self) -> int:
        if not self._address:
            self._address = int(self.compiled.address)
        return self._address

    def _compile(self) -> Any:
        if callable(self._source):
            return compile_callback(self._source, SIGNATURE, self._source.__qualname__)
        body = "\n    ".join([*self._source, "return"])
        key = cache.compute_key(body)
        # The key is in the name because machine code from different runs shares one symbol table.
        source = f"def kernel_{key}(theta, constants, inputs, weights, columns, stride, n, out):\n    {body}"
        scope: dict[str, Any] = {"__name__": __name__, "special": special, "math": math, "inf": math.inf}
        exec(source, scope)
        return compile_callback(scope[f"kernel_{key}"], SIGNATURE, key)
