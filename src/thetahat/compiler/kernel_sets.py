"""The kernels that together evaluate one expression, and the disk cache of their source. Neither imports SymPy."""

import pickle
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from numba.core.compiler_lock import global_compiler_lock

from thetahat.compiler import cache
from thetahat.compiler.jit import announce_compiling
from thetahat.compiler.kernel import Kernel
from thetahat.core.interrupts import defer_interrupts

SourceT = TypeVar("SourceT")
KernelSource = list[str]  # The lines of a kernel's body.
Factory = tuple[Callable[..., Any], tuple[Any, ...]]  # A memoised function and its arguments, as `__reduce__` returns.

CENTERING_CONSTANT_COUNT = 3  # The minimum, mean and maximum of an input.


class SumSource(NamedTuple):
    """The source of `SumKernels`, which documents the fields."""

    prepare: KernelSource
    step: KernelSource
    solve: KernelSource
    closed_form_dependencies: dict[str, list[str]]
    centered_count: int
    statistic_count: int
    column_count: int
    reads_input: bool
    is_memory_bound: bool
    is_scalar_loop: bool


class RowSource(NamedTuple):
    """The source of `RowKernels`."""

    prepare: KernelSource
    step: KernelSource
    column_count: int


class SumKernels:
    """The kernels for the weighted sum of one expression over the rows.

    `prepare` runs once, and computes the sufficient statistics and the columns that depend on the inputs alone. `step`
    computes the packed derivatives at one value of the parameters. `solve` evaluates the closed-form estimates. Their
    `constants` are the centering constants of the first `centered_count` inputs, and then the statistics.
    """

    def __init__(self, source: SumSource, factory: Factory) -> None:
        self._factory = factory
        self.prepare = Kernel(source.prepare)
        self.step = Kernel(source.step)
        self.solve = Kernel(source.solve)
        self.centered_count = source.centered_count
        self.statistic_count = source.statistic_count
        self.column_count = source.column_count
        self.reads_input = source.reads_input  # Whether the only column is the first input, which then needs no copy.
        self.is_memory_bound = source.is_memory_bound  # Whether `prepare` costs little more than reading the data.
        self.is_scalar_loop = source.is_scalar_loop  # Whether `step` calls a function that is not vectorised.
        # For each parameter with a closed form, in the order of solving, the parameters that it depends on.
        self.closed_form_dependencies = source.closed_form_dependencies

    def __reduce__(self) -> Factory:
        return self._factory

    def has_closed_forms(self, fixed_names: Collection[str], free_names: Collection[str]) -> bool:
        """Whether closed forms give every free parameter."""
        solved_names = set(fixed_names)
        for name, dependencies in self.closed_form_dependencies.items():
            if solved_names.issuperset(dependencies):
                solved_names.add(name)
        return solved_names.issuperset(free_names)


class RowKernels:
    """The kernels for one expression's packed derivatives at each row, where some parameters vary by row.

    `prepare` computes the columns that depend on the inputs alone, and `step` computes the derivatives from them.
    """

    def __init__(self, source: RowSource, factory: Factory) -> None:
        self._factory = factory
        self.prepare = Kernel(source.prepare)
        self.step = Kernel(source.step)
        self.column_count = source.column_count

    def __reduce__(self) -> Factory:
        return self._factory


def load_source(generate: Callable[[], SourceT], module_file: str, *key_parts: object) -> SourceT:
    """Call `generate` only on a cache miss, so that it can defer the import of SymPy until then.

    `module_file` is the `__file__` of a module that imports the generator, perhaps inside a function.
    """
    key = cache.compute_key(*key_parts, cache.compute_source_hash(Path(module_file)))
    if (payload := cache.read(key)) is not None:
        return cast(SourceT, pickle.loads(payload))
    announce_compiling()
    # A fork waits for the lock, so the child never inherits a partly imported SymPy.
    with defer_interrupts(), global_compiler_lock:
        source = generate()
    cache.write(key, pickle.dumps(source))
    return source
