"""Lowering a partition to its plans."""

import contextlib
from collections.abc import Callable

from epkit_api import Graph, InvalidModel, TensorType, Unsupported, Value
from epkit_api.dims import Dim, Facts
from epkit_api.inference import Simplifier
from epkit_api.toolkit.memory_plan import Lifetime
from epkit_api.toolkit.signature import Signature
from epkit_api.toolkit.views import Buffer, View
from epkit_cuda.lowering.assumptions import (
    Cautious,
    are_unrelated,
    assumes_only_limits,
    signature_of,
    unrelated,
)
from epkit_cuda.lowering.builder import Builder, Target, Weights
from epkit_cuda.lowering.chain import compute
from epkit_cuda.lowering.nodes import lower_node
from epkit_cuda.lowering.raising import raised
from epkit_cuda.lowering.registry import Decline
from epkit_cuda.lowering.source import module_text
from epkit_cuda.plan.steps import Bundle, Plan, Pointer, Step


def lower_partition(
    graph: Graph, simplifier: Simplifier, target: Target, compile_text: Callable[[str], bytes]
) -> Bundle:
    weights = Weights()

    def lower(signature: Signature, facts: type[Facts]) -> _Lowered:
        known = facts(signature.symbols)
        simple = simplifier(graph, signature.inputs, known)
        return _Lowered(raised(simple, target) if target.fuse else simple, known, target, weights)

    lowered = _variants(signature_of(graph), lower)
    used: dict[Buffer, int] = {}
    plans = [each.plan(used) for each in lowered]
    kernels = {call.kernel for each in lowered for call in each.builder.calls if call.kernel}
    cubin = compile_text(module_text(kernels)) if kernels else b""
    return Bundle(plans, [weights.constants[buffer] for buffer in used], cubin)


def _variants(
    signature: Signature, lower: Callable[[Signature, type[Facts]], "_Lowered"]
) -> list["_Lowered"]:
    """The plan for the likely case, and then the most general that there is."""
    likely = []
    with contextlib.suppress(Decline, InvalidModel):  # an assumption may be to blame
        likely.append(lower(signature, Facts))
    is_cautious = bool(likely) and assumes_only_limits(likely[0].builder.facts)
    if not are_unrelated(signature.inputs):
        with contextlib.suppress(Decline):  # a node may need to know that two sizes are equal
            return [*likely, lower(unrelated(signature.inputs), Cautious)]
    try:
        return likely if is_cautious else [*likely, lower(signature, Cautious)]
    except Decline as reason:
        raise Unsupported(str(reason)) from None


class _Lowered:
    def __init__(self, graph: Graph, facts: Facts, target: Target, weights: Weights) -> None:
        self.builder = builder = Builder(graph, facts, target, weights)
        for node in graph.nodes:
            lower_node(builder, node)
        self._places = {b: Pointer("input", i, 0) for i, b in enumerate(builder.inputs.values())}
        self._places[builder.fault_cell.buffer] = Pointer("fault", 0, 0)
        self._outputs = [self._output(i, value) for i, value in enumerate(graph.outputs)]

    def _output(self, index: int, value: Value) -> Value:
        """Steps write an output in place, if it fills its buffer."""
        builder = self.builder
        type_ = TensorType(builder.dtype(value), builder.shape(value))
        if value.contents is not None and builder.graph.producer(value) is None:
            return Value(value.name, type_, contents=value.contents)
        builder.nodes = [node for node in [builder.graph.producer(value)] if node]
        view = builder.view(value)
        fills = view.offset == 0 and view.buffer.size == view.size * view.dtype.itemsize
        if view.buffer.home != "arena" or not fills or not view.is_dense():
            source, view = view, builder.new(view.shape, view.dtype)
            compute(builder, source, view)
        view.buffer.home = "object"
        self._places[view.buffer] = Pointer("output", index, 0)
        return Value(value.name, type_)

    def plan(self, weights: dict[Buffer, int]) -> Plan:
        """`weights` numbers those that any plan uses."""
        numbers: dict[Buffer, int] = {}
        scratch: list[Lifetime] = []

        def placed(item: View | Dim, step: int) -> Dim | Pointer:
            if not isinstance(item, View):
                return item
            buffer, offset = item.buffer, item.offset * item.dtype.itemsize
            if buffer.home == "object":
                return self._places[buffer]._replace(offset=offset)
            if buffer.home == "constant":
                return Pointer("weight", weights.setdefault(buffer, len(weights)), offset)
            number = numbers.setdefault(buffer, len(numbers))
            if number == len(scratch):
                scratch.append(Lifetime(buffer.size, step, step))
            scratch[number] = scratch[number]._replace(last=step)
            return Pointer("scratch", number, offset)

        steps = [
            Step(
                call.kind,
                call.name,
                *call.grid,
                [placed(item, index) for item in call.arguments],
                [node.name for node in call.nodes],
            )
            for index, call in enumerate(self.builder.calls)
        ]
        return Plan(
            self.builder.graph.inputs,
            self.builder.facts,
            steps,
            scratch,
            self._outputs,
            self.builder.faults,
        )
