"""The steps that the CUDA provider has: launches of its own kernels, and calls of libraries."""

import contextlib
from abc import ABC
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from epkit_api import Graph, Value
from epkit_api.dims import Dim, Facts, Shape, is_positive, minimum
from epkit_api.dims.plain import Plain
from epkit_api.graph import DType
from epkit_api.lowering import BFLOAT, FLOAT, Decline, View, copied
from epkit_api.lowering.plan import PlanEmitter
from epkit_api.toolkit.views import Order
from epkit_cuda.lowering.elements import C_TYPES
from epkit_cuda.lowering.grids import Grid
from epkit_cuda.lowering.source import Argument, Code, Kernel, entry
from epkit_cuda.step_kinds import EARLY_KERNEL, KERNEL, SPARE_KERNEL


@dataclass(frozen=True, kw_only=True)
class Target:
    """All that a plan depends on, beside its graph."""

    capability: int
    """90 for sm_90."""
    tf32: bool
    uses_cudnn: Callable[[], bool]
    """Asking loads that library, so only a convolution does."""


class Launches(PlanEmitter, ABC):
    dtypes = frozenset(C_TYPES)

    def __init__(
        self, graph: Graph, facts: Facts, target: Target, kernels: dict[str, Kernel], *, fuse: bool
    ) -> None:
        """`kernels` gets the text of each that is launched."""
        super().__init__(graph, facts, fuse=fuse)
        self.target, self._kernels = target, kernels
        self.condition: Dim = 1
        """1 at the sizes for which the steps now emitted run, and else 0."""

    @contextlib.contextmanager
    def only_if(self, flag: Dim) -> Iterator[None]:
        """Within it, steps run and new tensors take room only if the flag is 1, and not 0.

        So ask for the views of values beforehand, and key a note by `condition`.
        """
        outer, self.condition = self.condition, self.condition * flag
        try:
            yield
        finally:
            self.condition = outer

    def new(self, shape: Shape, dtype: DType = FLOAT, order: Order | None = None) -> View:
        view = super().new(shape, dtype, order)
        view.buffer.size *= self.condition
        return view

    def add_step(
        self, kind: str, name: str, work: Dim, details: Plain, arguments: Sequence[View | Dim]
    ) -> None:
        super().add_step(kind, name, work * self.condition, details, arguments)

    def is_given(self, view: View) -> bool:
        """Whether it is a weight or an input, which lies ready before the first step."""
        return view.buffer.constant is not None or view.buffer in self.inputs

    def dtype(self, value: Value) -> DType:
        if value.dtype == BFLOAT and self.target.capability < 80:
            raise Decline("bfloat16 needs sm_80 or later")
        return super().dtype(value)

    def aligned(self, view: View, order: Order | None = None) -> View:
        """Dense, and at an address that suits any load."""
        return view if view.is_dense(order) and view.offset == 0 else copied(self, view, order)

    def launch(
        self, header: str, function: Code, grid: Grid, *arguments: Argument, early: bool = False
    ) -> None:
        """Call a function in `kernels/<header>.cuh`. The step's details are a block's threads.

        An `early` kernel calls `wait_for_earlier_kernels`, so it may start before they end.
        """
        kernel, values = entry(header, function, arguments, grid.bounds)
        self._kernels[kernel.name] = kernel
        kind = EARLY_KERNEL if early and self.target.capability >= 90 else KERNEL
        self.add_step(kind, kernel.name, grid.blocks, grid.threads, values)

    def launch_spare(self, header: str, function: Code, grid: Grid, *arguments: Argument) -> None:
        """As `launch`, for what the last call of a library may leave undone."""
        self.launch(header, function, grid, *arguments)
        if grid.blocks * self.condition != 0:
            self.steps[-1] = self.steps[-1]._replace(kind=SPARE_KERNEL)

    def call_library(self, kind: str, work: Dim, arguments: Sequence[View | Dim]) -> None:
        self.add_step(kind, kind, work, 0, arguments)


def is_between(count: Dim, least: int, most: int) -> Dim:
    """A flag for `only_if`."""
    return is_positive(minimum(count - least, most - count) + 1) if least <= most else 0
