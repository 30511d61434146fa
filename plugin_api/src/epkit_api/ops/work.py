"""What running a node takes, as expressions over its sizes. Core places nodes by it.

These are estimates, and need not be exact. They must not fail: a size may be unknown, and a node
in a body may be malformed.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from epkit_api.dims import Dim, product, symbol, total
from epkit_api.graph import DType, Node, Value

UNKNOWN = symbol("unknown")
"""Stands for any size of a tensor whose rank is not known."""

_PER_ELEMENT = 8  # a product does about this many operations while other code handles one element


class Work(NamedTuple):
    operations: Dim = 0
    """Multiplications and additions, or as many as a product would do in the same time."""
    nbytes: Dim = 0
    """Read and written."""
    launches: Dim = 1
    """How many steps must follow one another. A view has none."""
    dtype: DType | None = None
    """What a product multiplies. All other arithmetic counts as float32."""
    is_heavy: bool = False
    """Whether it does many operations for each element."""
    fuses: bool = False
    """Whether it can join the step that writes its operand, and then costs only its arithmetic.

    Every elementwise operator can. So can some others, such as a Transpose or a QuantizeLinear.
    """
    bodies: Sequence[Mapping[str, Dim]] = ()
    """The ways that it may go, each with how often it runs which body. The dearest counts."""


WorkRule: TypeAlias = Callable[[Node], Work]


def size(value: Value | None, axis: int) -> Dim:
    shape = (value.shape if value else None) or ()
    return shape[axis] if -len(shape) <= axis < len(shape) else UNKNOWN


def elements(value: Value | None, first_axis: int = 0) -> Dim:
    return UNKNOWN if value is None or value.shape is None else product(value.shape[first_axis:])


def nbytes(*values: Value) -> Dim:
    return total(elements(v) * (1 if v.dtype is None else v.dtype.itemsize) for v in values)


def written(node: Node) -> Dim:
    """The elements of the first output."""
    return elements(next(iter(node.writes), None))


def one_pass(node: Node) -> Work:
    """The default: it reads each input and writes each output once, and runs each body once."""
    values = [value for value in node.inputs + node.outputs if value]
    bodies = [dict.fromkeys(node.bodies, 1)] if node.bodies else []
    return Work(_PER_ELEMENT * total(map(elements, values)), nbytes(*values), bodies=bodies)


def view(node: Node) -> Work:
    return Work(launches=0)


def by_element(node: Node) -> Work:
    return Work(_PER_ELEMENT * written(node), nbytes(*node.reads, *node.writes), fuses=True)


def picking(node: Node) -> Work:
    """Of its first input, it reads only what it writes."""
    return Work(_PER_ELEMENT * written(node), 2 * nbytes(*node.writes))


def multiplying(node: Node, multiplications: Dim) -> Work:
    dtype = node.reads[0].dtype if node.reads else None
    return Work(2 * multiplications, nbytes(*node.reads, *node.writes), dtype=dtype, is_heavy=True)


def terms_per_output(terms: Callable[[Node], Dim]) -> WorkRule:
    """The rule of an operator each of whose output elements is a sum of this many products."""
    return lambda node: multiplying(node, written(node) * terms(node))


def in_bytes(rule: WorkRule) -> WorkRule:
    """For an operator that quantizes its input to 8 bits before it multiplies."""
    return lambda node: rule(node)._replace(dtype=np.dtype(np.int8))


def matrix_product(node: Node) -> Work:
    depth = size(node.input(0), -2 if node.attributes.get("transA") else -1)
    return multiplying(node, written(node) * depth)


def convolving(weights: int) -> WorkRule:
    """`weights` is the position of the input that holds a filter for each output channel."""
    return terms_per_output(lambda node: elements(node.input(weights), 1))


def interpolating(node: Node) -> Work:
    """Each output element is mixed from four inputs, wherever they lie."""
    return multiplying(node, 4 * _PER_ELEMENT * written(node))


def attending(node: Node) -> Work:
    """Two products over all keys: those of the present cache, or of the second input."""
    keys = node.outputs[1] if node.has_output(1) else node.input(1) or node.input(0)
    return multiplying(node, 2 * written(node) * size(keys, -2))


def recurring(node: Node) -> Work:
    x = node.input(0)
    weights = elements(node.input(1)) + elements(node.input(2))
    steps = size(x, 1 if node.attributes.get("layout") else 0)
    return multiplying(node, size(x, 0) * size(x, 1) * weights)._replace(launches=1 + steps)
