"""The generated source of a family's kernels, as the disk cache stores it. Loading a record does not import SymPy."""

from typing import NamedTuple

from thetahat.compiler.kernel_sets import KernelSource


class RootFunctionSource(NamedTuple):
    """The source of the kernel for the functions whose roots are breakpoints for quadrature."""

    kernel: KernelSource
    function_count: int


class BreakpointSource(NamedTuple):
    """The source of a `kernels.Breakpoint`."""

    name: str
    role: str
    value: KernelSource | None
    is_nonsmooth: bool  # Whether the estimate may lie at the breakpoint.


class StructureSource(NamedTuple):
    """The source of `kernels.Structure`."""

    geometry: KernelSource
    breakpoints: list[BreakpointSource]
    location_names: list[str]
    support_end_names: list[list[str]]
    has_kink: bool
    has_moving_kink: bool
