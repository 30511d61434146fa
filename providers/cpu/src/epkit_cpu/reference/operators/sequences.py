"""Sequences, which are lists that nobody changes, and optionals, which may be None."""

from typing import TypeAlias

import numpy as np

from epkit_api.graph import Array, Node
from epkit_cpu.reference.common.arguments import axis_from_front, scalar, size, sizes
from epkit_cpu.reference.operators.movement import split_along
from epkit_cpu.reference.registry import implements

Element: TypeAlias = Array | list[Array]


@implements("SequenceEmpty", "SequenceConstruct")
def sequence_construct(node: Node, *tensors: Array) -> list[Array]:
    return list(tensors)


@implements("SequenceAt")
def sequence_at(node: Node, sequence: list[Array], position: Array) -> Array:
    return sequence[_position(sequence, position, len(sequence) - 1)]


@implements("SequenceInsert")
def sequence_insert(
    node: Node, sequence: list[Array], tensor: Array, position: Array | None = None
) -> list[Array]:
    if sequence and sequence[0].dtype != tensor.dtype:
        raise ValueError(
            f"the tensor is {tensor.dtype}, but the sequence holds {sequence[0].dtype}"
        )
    at = len(sequence) if position is None else _position(sequence, position, len(sequence))
    return [*sequence[:at], tensor, *sequence[at:]]


@implements("SequenceErase")
def sequence_erase(node: Node, sequence: list[Array], position: Array | None = None) -> list[Array]:
    at = _position(sequence, np.array(-1) if position is None else position, len(sequence) - 1)
    return sequence[:at] + sequence[at + 1 :]


def _position(sequence: list[Array], position: Array, last: int) -> int:
    at, length = int(scalar(position, "the position")), len(sequence)
    if not -length <= at <= last:
        raise IndexError(f"position {at} is out of range for a sequence of size {length}")
    return at + length if at < 0 else at


@implements("SequenceLength")
def sequence_length(node: Node, sequence: list[Array]) -> Array:
    return np.array(len(sequence), np.int64)


@implements("SplitToSequence")
def split_to_sequence(node: Node, x: Array, split: Array | None = None) -> list[Array]:
    axis = axis_from_front(node.attributes["axis"], x.ndim)
    if split is not None and split.ndim:
        return split_along(x, axis, sizes(split, "the split"))
    part = 1 if split is None else size(split, "the split", least=1)
    whole, rest = divmod(x.shape[axis], part)
    pieces = split_along(x, axis, [part] * whole + [rest] * (rest > 0))
    if split is None and not node.attributes["keepdims"]:
        return [piece.squeeze(axis) for piece in pieces]
    return pieces


@implements("ConcatFromSequence")
def concat_from_sequence(node: Node, sequence: list[Array]) -> Array:
    if not sequence:
        raise ValueError("the sequence is empty, so the result has no shape")
    if node.attributes["new_axis"]:
        return np.stack(sequence, node.attributes["axis"])
    return np.concatenate(sequence, node.attributes["axis"])


@implements("Optional")
def optional(node: Node, element: Element | None = None) -> Element | None:
    return element


@implements("OptionalGetElement")
def optional_get_element(node: Node, element: Element | None) -> Element:
    if element is None:
        raise ValueError("the optional is empty")
    return element


@implements("OptionalHasElement")
def optional_has_element(node: Node, element: Element | None = None) -> Array:
    return np.array(element is not None)
