"""An emitter whose steps are plain data."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from epkit_api.dims import Dim, Facts
from epkit_api.dims.plain import Plain
from epkit_api.graph import Constant, Graph, Node, TensorType, Value, dtype_to_onnx
from epkit_api.lowering.elements import INT32
from epkit_api.lowering.emitter import Emitter
from epkit_api.lowering.plan.steps import InPlace, Plan, Pointer, Step
from epkit_api.toolkit.memory_plan import Lifetime
from epkit_api.toolkit.views import Buffer, View


class Draft(NamedTuple):
    """A Step whose tensors have no places yet."""

    kind: str
    name: str
    work: Dim
    details: Plain
    arguments: Sequence[View | Dim]
    nodes: Sequence[Node]


class PlanEmitter(Emitter):
    steps: list[Draft]

    def __init__(self, graph: Graph, facts: Facts, *, fuse: bool = True) -> None:
        super().__init__(graph, facts, fuse=fuse)
        self._fault_cell = View.dense(Buffer("object"), INT32, ())
        self._faults: dict[str, int] = {}
        for value in graph.inputs:
            if value.contents is not None:  # it stays on the host, where steps cannot read it
                self.note(value, None)

    def add_step(
        self, kind: str, name: str, work: Dim, details: Plain, arguments: Sequence[View | Dim]
    ) -> None:
        """A view among the arguments becomes its address."""
        if work != 0:
            self.steps.append(Draft(kind, name, work, details, arguments, self.nodes))

    def call(self, name: str, *arguments: View | Dim, **details: Plain) -> None:
        """Add a step for a `StepProgram`, which gets each view with its type, shape and strides."""
        words: list[View | Dim] = []
        for item in arguments:
            words += [item, *item.shape, *item.strides] if isinstance(item, View) else [item]
        forms = [
            [dtype_to_onnx(a.dtype), a.rank] if isinstance(a, View) else None for a in arguments
        ]
        self.add_step(name, name, 1, [forms, details], words)

    def fault(self, message: str) -> tuple[View, int]:
        """An int32 cell and a number. If a step writes that there, the run fails with `message`."""
        text = f"{self.nodes[-1]}: {message}"
        return self._fault_cell, self._faults.setdefault(text, len(self._faults) + 1)

    def carry(self, past: View, present: View) -> None:
        first = len(self.steps)
        self.copy(past, present)
        self.note(("copies", present.buffer), list(range(first, len(self.steps))))

    def may_overwrite(self, source: View, output: View) -> None:
        """Note that the step which fills `output`'s buffer is also right on `source`'s memory."""
        if source.buffer.size == output.buffer.size:
            self.note(("overwrites", output.buffer), source.buffer)

    def from_sizes(self, value: Value) -> View:
        """As arguments its elements need no upload, which no recorded launch could hold."""
        dtype, elements = self.dtype(value), value.contents or ()
        flat = self.new((len(elements),), dtype)
        for index, element in enumerate(elements):
            self.sequence(flat.sliced(0, index, 1), self.known(element), 0)
        return View.dense(flat.buffer, dtype, self.shape(value))

    def plan(self, weights: dict[Hashable, tuple[int, Constant]]) -> Plan:
        """Call it once, after the last node. `weights` numbers those that any plan uses."""
        places = {buffer: Pointer("input", i, 0) for i, buffer in enumerate(self.inputs)}
        places[self._fault_cell.buffer] = Pointer("fault", 0, 0)
        outputs, in_place = [], []
        for index, value in enumerate(self.graph.outputs):
            type_ = TensorType(self.dtype(value), self.shape(value))
            is_on_host = value.contents is not None and self.graph.producer(value) is None
            outputs.append(Value(value.name, type_, None, value.contents if is_on_host else None))
            if is_on_host:
                continue
            result = self.result(value)
            places[result.buffer] = Pointer("output", index, 0)
            if (under := self.input_under(result)) is not None:
                in_place.append(InPlace(index, under, self.noted(("copies", result.buffer)) or []))
        numbers: dict[Buffer, int] = {}
        scratch: list[Lifetime] = []
        last_uses = {
            item.buffer: index
            for index, draft in enumerate(self.steps)
            for item in draft.arguments
            if isinstance(item, View)
        }

        def placed(item: View | Dim, step: int) -> Dim | Pointer:
            if not isinstance(item, View):
                return item
            buffer, offset = item.buffer, item.offset * item.dtype.itemsize
            if constant := buffer.constant:
                number, _ = weights.setdefault(constant.key, (len(weights), constant))
                return Pointer("weight", number, offset)
            if buffer.home == "object":
                return places[buffer]._replace(offset=offset)
            if buffer not in numbers:
                old = self.noted(("overwrites", buffer))
                is_free = old in numbers and last_uses[old] == step
                numbers[buffer] = numbers[old] if is_free else len(scratch)
            number = numbers[buffer]
            if number == len(scratch):
                scratch.append(Lifetime(buffer.size, step, step))
            scratch[number] = scratch[number]._replace(last=step)
            return Pointer("scratch", number, offset)

        steps = [
            Step(
                *draft[:4],
                [placed(item, index) for item in draft.arguments],
                [node.name for node in draft.nodes],
            )
            for index, draft in enumerate(self.steps)
        ]
        faults = list(self._faults)
        return Plan(self.graph.inputs, self.facts, steps, scratch, outputs, faults, in_place)
