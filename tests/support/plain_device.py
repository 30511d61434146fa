"""The example's device, behind a provider that takes plain nodes and uses no shared lowering."""

import hashlib
import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from epkit_api import (
    HOST,
    Capability,
    Constant,
    DeviceTensor,
    Graph,
    MemoryInfo,
    Node,
    Option,
    Program,
    RunContext,
    SavingProvider,
)
from epkit_api.contract.memory import Tensor, stays_on_host
from epkit_api.toolkit.sharing import shared
from toy_provider import plugin
from toy_provider.driver import ToyAllocator, ToyStream, contents

KERNELS: dict[str, Callable[..., object]] = {
    "Add": np.add,
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Relu": lambda x, y: np.maximum(x, 0, out=y),
    "Sub": np.subtract,
}


class Step(NamedTuple):
    op_type: str
    reads: Sequence[int]
    write: int


class Recipe(NamedTuple):
    """Values are numbered, the inputs first."""

    on_host: Sequence[bool]
    steps: Sequence[Step]
    outputs: Sequence[int]


@dataclass(frozen=True)
class ToyProgram:
    recipe: Recipe
    constants: Mapping[int, Any]

    def __call__(self, inputs: Sequence[Any], context: RunContext) -> list[Any]:
        assert isinstance(context.stream, ToyStream)
        values = {**dict(enumerate(inputs)), **self.constants}
        outputs = self.recipe.outputs
        for op_type, reads, write in self.recipe.steps:
            operands = [values[number] for number in reads]
            first, last = operands[0], operands[-1]
            if op_type == "Reshape":  # its second input is on the host
                values[write] = first.view(_reshaped(first.shape, last.tolist()))
                continue
            if op_type == "MatMul":
                shape = (*first.shape[:-1], last.shape[-1])
            else:
                shape = np.broadcast_shapes(first.shape, last.shape)
            if write in outputs:
                result = context.output(outputs.index(write), shape, np.float32)
            else:
                result = context.empty(shape, np.float32)
            assert isinstance(result, DeviceTensor)
            context.stream.launch(KERNELS[op_type], *operands, result)
            values[write] = result
        return [values[number] for number in outputs]


def _reshaped(shape: tuple[int, ...], wanted: list[int]) -> tuple[int, ...]:
    sizes = [size or shape[axis] for axis, size in enumerate(wanted)]
    return np.broadcast_to(0, shape).reshape(sizes).shape


class ToyProvider(SavingProvider):
    def __init__(self, memory: MemoryInfo, operators: Sequence[str]) -> None:
        self.memory, self._operators = memory, operators

    def get_capability(self, graph: Graph) -> Capability:
        return Capability.by_node(graph, self._why_not)

    def compile(self, partition: Graph) -> Program:
        used = [value for node in partition.nodes for value in node.reads + node.writes]
        numbers = {v: i for i, v in enumerate(dict.fromkeys([*partition.inputs, *used]))}
        steps = [
            Step(node.op_type, [numbers[value] for value in node.reads], numbers[node.output])
            for node in partition.nodes
        ]
        on_host = [stays_on_host(value) for value in partition.inputs]
        recipe = Recipe(on_host, steps, [numbers[value] for value in partition.outputs])
        return self._program(recipe, {n: v.constant for v, n in numbers.items() if v.constant})

    def input_memories(self, partition: Graph, program: Program) -> Sequence[MemoryInfo]:
        assert isinstance(program, ToyProgram)
        return [HOST if on_host else self.memory for on_host in program.recipe.on_host]

    def compatibility_info(self) -> str:
        return "toy 1"

    def save(self, program: Program) -> bytes:
        assert isinstance(program, ToyProgram)
        arrays = {str(n): contents(DeviceTensor.of(t)) for n, t in program.constants.items()}
        file = io.BytesIO()
        np.savez(file, recipe=json.dumps(program.recipe), **arrays)
        return file.getvalue()

    def load(self, partition: Graph, data: bytes) -> Program:
        arrays = dict(np.load(io.BytesIO(data)))
        on_host, steps, outputs = json.loads(arrays.pop("recipe").item())
        digest = hashlib.sha256(data).digest()  # so that all who load these bytes share weights
        recipe = Recipe(on_host, [Step(*step) for step in steps], outputs)
        return self._program(
            recipe, {int(n): Constant.of(array, (digest, n)) for n, array in arrays.items()}
        )

    def _program(self, recipe: Recipe, constants: Mapping[int, Constant]) -> ToyProgram:
        return ToyProgram(recipe, {n: self._placed(constant) for n, constant in constants.items()})

    def _placed(self, constant: Constant) -> Tensor:
        def upload() -> DeviceTensor:
            tensor = ToyAllocator(self.memory).empty(constant.shape, constant.dtype)
            np.copyto(contents(tensor), constant.read())
            return tensor

        if constant.dtype != np.float32:
            return constant.read()
        return shared(("toy", self.memory, constant.key), upload)

    def _why_not(self, node: Node) -> str | None:
        if not node.is_a(*KERNELS, "Reshape") or node.op_type not in self._operators:
            return f"it has no {node.op_type}"
        last = node.reads[-1]
        if node.output.dtype != np.float32:
            return "it computes only float32"
        if node.is_a("MatMul") and len(last.shape or ()) != 2:
            return "its MatMul takes only a matrix on the right"
        if node.is_a("Reshape") and (last.contents is None or node.attributes.get("allowzero")):
            return "its Reshape takes only a plain shape that follows from others"
        return None


class ToyFactory(plugin.ToyFactory):
    options = (
        *plugin.ToyFactory.options,
        Option("operators", str, "Add MatMul Mul Neg Relu Reshape Sub", "The operators to claim"),
    )

    def create_provider(self, config):
        return ToyProvider(
            self._memory(config.options["device_id"]), config.options["operators"].split()
        )
