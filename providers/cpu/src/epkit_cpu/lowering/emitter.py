"""The CPU's emitter: the primitives as calls of the kernels, and Python for all else.

Most primitives import their module when they are first used, which shortens start-up.
"""

from collections.abc import Callable, Sequence
from typing import Any

from epkit_api import Constant, Graph, Node, RunContext, Value
from epkit_api.dims import Dim, Facts, Shape, ceil_divide, static
from epkit_api.graph import DType, DTypes
from epkit_api.lowering import (
    DOUBLE,
    FLOAT,
    Activation,
    Apply,
    Attention,
    CacheStep,
    Convolution,
    Emitter,
    Epilogue,
    Lines,
    Lookup,
    Lowering,
    Norm,
    Operand,
    OperatorTable,
    Pooling,
    Product,
    Reduction,
    Resizing,
    Rotary,
    Rows,
    Term,
    View,
)
from epkit_api.ops.semantics.windows import Window
from epkit_api.toolkit.views import Buffer
from epkit_cpu.lowering.primitives import copy, indexing, maps, matmul, reductions
from epkit_cpu.lowering.primitives.functions import unary_of
from epkit_cpu.lowering.primitives.instructions import has_instructions
from epkit_cpu.plan.encoding import encode_step
from epkit_cpu.plan.machine import Machine
from epkit_cpu.plan.steps import THREADS, HostStep, NativeStep, PlainStep, Step
from epkit_cpu.plan.weights import filled


class CpuEmitter(Emitter):
    steps: list[Step]
    dtypes = DTypes(
        "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float double"
    )
    maps_transpose = False

    def __init__(
        self,
        graph: Graph,
        facts: Facts,
        machine: Machine,
        direct: Sequence[OperatorTable[Lowering]],
        *,
        fuse: bool,
    ) -> None:
        super().__init__(graph, facts, fuse=fuse)
        self.machine, self.library, self.direct = machine, machine.library, direct
        self.from_shapes: dict[Value, Buffer] = {}

    @property
    def floats(self) -> frozenset[DType]:
        return frozenset([FLOAT])

    @property
    def reals(self) -> frozenset[DType]:
        return frozenset([FLOAT, DOUBLE])

    def from_sizes(self, value: Value) -> Buffer:
        return self.from_shapes.setdefault(value, Buffer("object"))

    def scratch(self, floats: Dim) -> dict[str, Any]:
        """A kernel's Scratch argument, with room for this many floats for each thread."""
        size = ceil_divide(floats, 32) * 32
        return {"memory": self.new((THREADS, size)), "size": size * FLOAT.itemsize}

    def in_vectors(self, count: Dim) -> Dim:
        """`count`, rounded up to whole vectors."""
        return ceil_divide(count, self.library.lanes) * self.library.lanes

    def element_type(self, dtype: DType) -> int:
        return self.library.constant(f"TYPE_{dtype.name.upper()}")

    def unary(self, activation: Activation) -> dict[str, Any]:
        """A kernel's Unary argument."""
        found = unary_of(activation)
        assert found is not None
        return {**found._asdict(), "kind": self.library.constant(f"UNARY_{found.kind}")}

    def epilogue(self, terms: Epilogue) -> dict[str, Any]:
        """A kernel's Epilogue argument."""
        return {**terms._asdict(), "activation": terms.activation and self.unary(terms.activation)}

    def emit(
        self,
        kernel: str,
        operations: Dim = 0,
        *,
        in_integers: bool = False,
        worst_case: Dim = 0,
        **arguments: Any,
    ) -> None:
        """Add a call of `epkit_<kernel>`. The arguments are named as its struct's fields are."""
        words = encode_step(self.library, kernel, arguments)
        self.steps.append(
            NativeStep(kernel, words, self.nodes, operations, in_integers, worst_case)
        )

    def packed(
        self, dtype: DType, shape: Shape, fill: Callable[..., None], *arguments: Any
    ) -> View:
        """Weights that `fill(machine, array, *arguments)` packs, if some step comes to read them.

        Its arguments are as those of `Constant.derived`. See `epkit_cpu.packing`.
        """
        sizes = static(shape)
        assert sizes is not None
        recipe = self.machine, dtype, sizes, fill, *arguments
        return self.constant(Constant.derived(dtype, sizes, filled, *recipe))

    def emit_plain(
        self,
        node: Node,
        function: Callable[[list[Any], RunContext], Sequence[Any]],
        reads: Sequence[Operand | None] | None = None,
        reason: str = "",
    ) -> None:
        """`function` makes the node's outputs, from its inputs unless `reads` are given."""
        if reads is None:
            reads = [self.operand(v) if v else None for v in node.inputs + node.captures]
        writes = [self.note(v, Buffer("object")) if v else None for v in node.outputs]
        self.steps.append(PlainStep(node, function, reads, writes, reason))

    def emit_conversion(self, name: str, source: Operand, *arguments: int | str) -> Buffer:
        """Add a call of one of the plan's `conversions`, and give the object that it makes."""
        result = Buffer("object")
        self.steps.append(HostStep(name, arguments, self.nodes, source, result))
        return result

    def computes(self, term: Apply) -> bool:
        return has_instructions(term)

    def fits(self, term: Apply) -> bool:
        return maps.fits(term)

    def finishes(self, product: Product) -> bool:
        return product.activation is None or unary_of(product.activation) is not None

    def map(self, term: Term, output: View) -> None:
        assert isinstance(term, Apply)
        maps.emit(self, term, output)

    def copy(self, source: View, target: View) -> None:
        copy.emit(self, source, target)

    def overlap_add(self, source: View, target: View, windows: Sequence[Window]) -> None:
        copy.overlap_add(self, source, target)

    def carry(self, past: View, present: View) -> None:
        self.emit("carry_cache", past=past, present=present, bytes=past.size * past.dtype.itemsize)

    def sequence(self, output: View, start: Dim, step: Dim) -> None:
        indexing.sequence(self, output, start, step)

    def gather(self, lookup: Lookup) -> None:
        indexing.gather(self, lookup)

    def scatter(self, lookup: Lookup, reduction: str) -> None:
        indexing.scatter(self, lookup, reduction)

    def reduce(self, lines: Lines, kind: Reduction) -> None:
        reductions.reduce(self, lines, kind)

    def scan(self, lines: Lines, *, exclusive: bool, reverse: bool) -> None:
        reductions.scan(self, lines, exclusive=exclusive, reverse=reverse)

    def norm(self, rows: Rows, norm: Norm) -> None:
        self.emit(
            "normalize",
            **rows._asdict(),
            scale=norm.scale,
            bias=norm.bias,
            centre=int(norm.centre),
            epsilon=norm.epsilon,
        )

    def matmul(self, a: View, b: View, shape: Shape) -> View | Product:
        if a.dtype == DOUBLE:
            from epkit_cpu.lowering.primitives import doubles

            return doubles.matmul(self, a, b, shape)
        return matmul.matmul(self, a, b, shape)

    def conv(self, conv: Convolution) -> Product:
        from epkit_cpu.lowering.primitives import convolution

        return convolution.convolve(self, conv)

    def pool(self, x: View, windows: Sequence[Window], kind: Pooling, result: Value) -> View:
        from epkit_cpu.lowering.primitives import pooling

        return pooling.pool(self, x, windows, kind, result)

    def resize(self, resizing: Resizing) -> View:
        from epkit_cpu.lowering.primitives import resize

        return resize.resize(self, resizing)

    def attend(self, attention: Attention) -> None:
        from epkit_cpu.lowering.primitives.attention import attend

        attend(self, attention)

    def rotate(self, rotary: Rotary) -> None:
        from epkit_cpu.lowering.primitives import tokens

        tokens.rotate(self, rotary)

    def append_cache(self, step: CacheStep) -> None:
        from epkit_cpu.lowering.primitives import tokens

        tokens.append_cache(self, step)
