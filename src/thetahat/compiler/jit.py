"""Decorators that compile with Numba, using shared options and `compiler.cache` in place of Numba's own cache.

Numba's cache serves stale code when an inlined helper changes, and crashes on a corrupt file.
"""

import contextlib
import functools
import inspect
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core import ccallback, compiler, config, registry, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from thetahat.compiler import cache
from thetahat.core.interrupts import defer_interrupts

F = TypeVar("F", bound=Callable[..., Any])

_COMMON_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_HELPER_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
_TOOLCHAIN_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
# Any other setting, including one that a later Numba adds, is assumed to affect machine code.
_IRRELEVANT_SETTINGS = re.compile("CUDA|THREAD|CACHE|COLOR_SCHEME|GDB_BINARY|DISABLE_JIT")


def compile_entry_point(function: F) -> F:
    """Compile a function that Python calls. It runs without the GIL."""
    return _compile(function, nogil=True, no_cfunc_wrapper=True)


def compile_helper(function: F) -> F:
    """Compile a function that only compiled code calls. It has no reference counting, and cannot allocate."""
    return _compile(function, **_HELPER_OPTIONS)


def compile_inlined(function: F) -> F:
    """Compile a helper that is always inlined, so that its callers' loops can be vectorised."""
    return _compile(function, forceinline=True, **_HELPER_OPTIONS)


def compile_callback(function: Callable[..., None], signature: Any, key: str) -> Any:
    """Compile a function that compiled code calls through its `address`.

    `key` identifies the function's generated source. Its globals must come from the imports of its `__module__`.
    """
    compiled = ccallback.CFunc(function, (signature.args, signature.return_type), {}, dict(_COMMON_OPTIONS))
    compiled._cache = _OverloadCache(function, key)
    with _enable_compiler():
        compiled.compile()
    return compiled


@functools.cache
def announce_compiling() -> None:
    """Explain the delay on the first cache miss, if stderr is a terminal."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("thetahat: compiling for this machine; later runs start at once.", file=sys.stderr, flush=True)


def _compile(function: F, **options: bool) -> F:
    # `numba.njit` would return the plain function under NUMBA_DISABLE_JIT.
    dispatcher = registry.CPUDispatcher(function, targetoptions={"nopython": True, **_COMMON_OPTIONS, **options})
    dispatcher._cache = _OverloadCache(function, function.__qualname__)
    dispatcher.compile = _enable_compiler()(dispatcher.compile)
    return cast(F, dispatcher)


@contextlib.contextmanager
def _enable_compiler() -> Iterator[None]:
    """Defer Ctrl-C, and suspend NUMBA_DISABLE_JIT: our functions use raw addresses, and cannot run as Python."""
    with defer_interrupts(), global_compiler_lock:
        config.reload_config()  # Otherwise Numba applies a changed environment after the cache lookup.
        previous_setting, config.DISABLE_JIT = config.DISABLE_JIT, 0
        try:
            yield
        finally:
            config.DISABLE_JIT = previous_setting


def _get_compiler_settings() -> list[tuple[str, Any]]:
    return sorted(
        (name, value)
        for name, value in vars(config).items()
        if name.isupper() and not _IRRELEVANT_SETTINGS.search(name)
    )


# Numba reads some settings once, when it creates its target, and others at each compilation.
_INITIAL_SETTINGS = _get_compiler_settings()


class _OverloadCache:
    """Numba's cache interface for one function, with one entry per signature, CPU and compiler configuration."""

    cache_path = None

    def __init__(self, function: Callable[..., Any], key: str) -> None:
        # Every helper and constant in a function's machine code comes from its module's transitive imports.
        module_path = Path(inspect.getfile(sys.modules[function.__module__]))
        self._function_key = cache.compute_key(function.__module__, key, cache.compute_source_hash(module_path))

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = cache.read(self._compute_entry_key(signature, context.codegen()))
        if payload is None:
            announce_compiling()
            return None
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        cache.write(self._compute_entry_key(signature, result.codegen), serialize.dumps(result._reduce()))

    def _compute_entry_key(self, signature: Any, codegen: Any) -> str:
        settings = _INITIAL_SETTINGS, _get_compiler_settings()
        return cache.compute_key(
            self._function_key, str(signature), codegen.magic_tuple(), _TOOLCHAIN_VERSIONS, settings
        )
