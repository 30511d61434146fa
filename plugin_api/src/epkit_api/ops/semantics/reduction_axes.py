"""The axes along which reductions and the softmax family work."""

from collections.abc import Sequence

from epkit_api.graph import Node


def reduced_axes(node: Node, axes: Sequence[int], rank: int) -> tuple[int, ...]:
    """The distinct axes, in order, that a Reduce* node folds. `axes` is empty if it has none."""
    if not axes and not node.attributes["noop_with_empty_axes"]:
        return tuple(range(rank))
    return tuple(sorted({_from_front(axis, rank) for axis in axes}))


def softmax_axes(node: Node, rank: int) -> tuple[int, ...]:
    """The adjacent axes that form one row. Before opset 13, a row runs to the last axis."""
    axis = _from_front(node.attributes["axis"], rank)
    return tuple(range(axis, rank)) if node.version < 13 else (axis,)


def _from_front(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank
