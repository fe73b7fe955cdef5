"""A family's compiled kernels, each generated and compiled when first needed, or loaded from the cache."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from thetahat.compiler.kernel import Kernel
from thetahat.compiler.kernel_sets import KernelSource, RowKernels, RowSource, SumKernels, SumSource, load_source
from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import REAL, Domain
from thetahat.family.declaration import Family
from thetahat.family.source_records import RootFunctionSource, StructureSource

Arguments = ParamSpec("Arguments")
SourceT = TypeVar("SourceT")


class Breakpoint(NamedTuple):
    """An end of the support, or a kink of the density, whose position depends on the one parameter `name`."""

    name: str
    role: str  # "lower", "upper" or "kink".
    value: Kernel | None  # Computes the parameter value that puts the breakpoint at x. None if that is x itself.


@dataclass(frozen=True, eq=False)
class Structure:
    """The roles of the parameters, as derived from the formulas."""

    location_names: list[str]  # The parameters that are subtracted from x.
    data_unit_names: frozenset[str]  # The unbounded parameters that are in the data's units.
    # Computes the two ends of the support, and the location and scale for quadrature.
    geometry: Kernel = field(default_factory=lambda: Kernel([]))
    breakpoints: list[Breakpoint] = field(default_factory=list)
    nonsmooth_names: list[str] = field(default_factory=list)  # The parameters whose estimate may be a data point.
    support_end_names: Sequence[Sequence[str]] = ((), ())  # The parameters of the lower end, and of the upper end.
    support_names: frozenset[str] = frozenset()  # The parameters of either end.
    has_kink: bool = False  # Whether the log-density takes an absolute value.
    has_moving_kink: bool = False  # Whether it or its gradient jumps at an x that depends on the parameters.

    @classmethod
    def from_locations(cls, domains: Mapping[str, Domain], location_names: list[str]) -> "Structure":
        """The structure of a likelihood with no breakpoints and a fixed support."""
        return cls(location_names, frozenset(name for name in location_names if domains[name] == REAL))


@functools.cache
def get_sum_kernels(family: Family, formula: str) -> SumKernels:
    return SumKernels(_load_sum_source(family, formula), (get_sum_kernels, (family, formula)))


@functools.cache
def get_row_kernels(family: Family, formula: str, varying_names: tuple[str, ...]) -> RowKernels:
    arguments = (family, formula, varying_names)
    return RowKernels(_load_row_source(*arguments), (get_row_kernels, arguments))


def list_inputs(family: Family, x: Numbers, trials: Floats | None) -> tuple[Numbers, ...]:
    """The `inputs` of the family's sum and row kernels."""
    if not family.trials_name:
        return (x,)
    assert trials is not None
    return x, trials


@functools.cache
def get_structure(family: Family) -> Structure:
    source = _load_structure_source(family)
    data_unit_names = set(source.location_names)
    for end_names in source.support_end_names:
        if family.user_definition or len(end_names) == 1:
            data_unit_names.update(end_names)
    return Structure(
        location_names=source.location_names,
        data_unit_names=frozenset(name for name in data_unit_names if family.params[name] == REAL),
        geometry=Kernel(source.geometry),
        breakpoints=[
            Breakpoint(point.name, point.role, None if point.value is None else Kernel(point.value))
            for point in source.breakpoints
        ],
        nonsmooth_names=list(dict.fromkeys(point.name for point in source.breakpoints if point.is_nonsmooth)),
        support_end_names=source.support_end_names,
        support_names=frozenset(name for end_names in source.support_end_names for name in end_names),
        has_kink=source.has_kink,
        has_moving_kink=source.has_moving_kink,
    )


@functools.cache
def get_pointwise_kernel(family: Family, formula: str) -> Kernel:
    """The kernel for the packed derivatives of `formula` at each row."""
    return Kernel(_load_pointwise_source(family, formula))


@functools.cache
def get_root_functions(family: Family) -> tuple[Kernel, int]:
    """The kernel for the functions whose roots are breakpoints for quadrature, and their number."""
    source = _load_root_function_source(family)
    return Kernel(source.kernel), source.function_count


def _cache_on_disk(
    generate: Callable[Concatenate[Family, Arguments], SourceT],
) -> Callable[Concatenate[Family, Arguments], SourceT]:
    """Call `generate` only on a cache miss, so that it can defer the import of SymPy until then."""

    def load(family: Family, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> SourceT:
        key_parts = (generate.__name__, family.compilation_key, args, kwargs)
        return load_source(lambda: generate(family, *args, **kwargs), __file__, *key_parts)

    return load


@_cache_on_disk
def _load_sum_source(family: Family, formula: str) -> SumSource:
    from thetahat.family import kernel_source

    return kernel_source.generate_sum_source(family, formula)


@_cache_on_disk
def _load_row_source(family: Family, formula: str, varying_names: tuple[str, ...]) -> RowSource:
    from thetahat.family import kernel_source

    return kernel_source.generate_row_source(family, formula, varying_names)


@_cache_on_disk
def _load_pointwise_source(family: Family, formula: str) -> KernelSource:
    from thetahat.family import kernel_source

    return kernel_source.generate_pointwise_source(family, formula)


@_cache_on_disk
def _load_root_function_source(family: Family) -> RootFunctionSource:
    from thetahat.family import kernel_source

    return kernel_source.generate_root_function_source(family)


@_cache_on_disk
def _load_structure_source(family: Family) -> StructureSource:
    from thetahat.family import kernel_source

    return kernel_source.generate_structure_source(family)
