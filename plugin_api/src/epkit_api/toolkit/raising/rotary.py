"""`epkit.RotateHalves(x, cos, sin)`: x * cos + concat(-second half, first half) * sin.

The halves are those of the last axis, which all three have in full. The result has x's shape.
"""

from epkit_api.dims import Facts
from epkit_api.graph import Node
from epkit_api.ops import NotKnown, Site
from epkit_api.ops.semantics.slicing import slice_ranges
from epkit_api.toolkit.patterns import Anything, Match, Op, Rule
from epkit_api.toolkit.raising.raised import keeps_type, raised

_x, _cos, _sin = Anything(), Anything(), Anything()
_first, _second = Op("Slice", _x), Op("Slice", _x)
_swapped = Op("Concat", Op("Neg", _second), _first)
_rotated = Op("Add", Op("Mul", _x, _cos), Op("Mul", _swapped, _sin))


def _raise(match: Match) -> Node | None:
    operands, concat = [match[_x], match[_cos], match[_sin]], match.node(_swapped)
    shape = match[_x].shape
    if not shape or not keeps_type(match, match[_x]) or len(concat.inputs) != 2:
        return None
    size = shape[-1]
    if (
        not isinstance(size, int)
        or size % 2
        or concat.attributes["axis"] not in (-1, len(shape) - 1)
    ):
        return None
    if any((operand.shape or ())[-1:] != (size,) for operand in operands):
        return None
    halves = _is_half(match.node(_first), 0) and _is_half(match.node(_second), size // 2)
    return raised(match, "RotateHalves", operands) if halves else None


def _is_half(node: Node, start: int) -> bool:
    *outer, size = node.reads[0].shape or ()
    facts = Facts(assuming=False)
    try:
        *whole, last = [(first, step) for first, step, _ in slice_ranges(Site(node, facts))]
    except NotKnown:
        return False
    is_sized = node.output.shape == (*outer, size // 2)
    return is_sized and last == (start, 1) and all(pair == (0, 1) for pair in whole)


RULES: list[Rule] = [(_rotated, _raise)]
