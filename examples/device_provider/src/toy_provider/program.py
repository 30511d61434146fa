"""A compiled partition: weights on the device, and steps that it enqueues without waiting."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from epkit_api import DeviceTensor, RunContext
from toy_provider.driver import ToyStream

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
