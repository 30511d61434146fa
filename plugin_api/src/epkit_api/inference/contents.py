"""The elements of small integer tensors that are computed from shapes."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from epkit_api import dims
from epkit_api.dims import Condition, Dim, at_least, differ, equal
from epkit_api.errors import EpkitError
from epkit_api.graph import MAX_CONTENTS, Array, ElementType, Node, TensorType, Type, Value
from epkit_api.inference.folding import Evaluate
from epkit_api.ops import NotKnown, Site, Trait, has_trait

Contents: TypeAlias = tuple[Dim, ...]
Element = TypeVar("Element")

_contents, _constant = operator.attrgetter("contents"), operator.attrgetter("constant")
_limits_of = functools.cache(np.iinfo)


def infer_contents(site: Site, types: Sequence[Type | None], evaluate: Evaluate) -> list[Contents]:
    """The contents of every output, or nothing if they do not follow from shapes."""
    node, first = site.node, types[0]
    if node.domain or not isinstance(first, TensorType) or not _may_follow(node):
        return []
    if not all(map(_is_small, types)):
        return []
    try:
        results = _outputs(site, evaluate)
    except NotKnown:
        return []
    all_fit = all(fits(site, element, first) for contents in results for element in contents)
    return results if all_fit else []


def as_array(value: Value) -> Array:
    """The array of a value whose contents are plain numbers."""
    shape, numbers = value.static_shape, dims.static(value.contents or ())
    if shape is None or numbers is None or value.contents is None:
        raise NotKnown
    return np.array(numbers, value.dtype).reshape(shape)


def _may_follow(node: Node) -> bool:
    """Not if all that it reads is constant: that is folded."""
    if node.op_type in ("Shape", "Size"):
        return True
    reads = node.reads
    return None not in map(_contents, reads) and not all(map(_constant, reads))


def _outputs(site: Site, evaluate: Evaluate) -> list[Contents]:
    node = site.node
    if node.op_type == "Shape":
        return [site.shape(0)[node.attributes.get("start") : node.attributes.get("end")]]
    if node.op_type == "Size":
        return [(dims.product(site.shape(0)),)]
    if has_trait(node, Trait.RESHAPING):
        return [site.dims(0)]
    if has_trait(node, Trait.MOVING) or node.is_a("Pad"):
        return moved(site, evaluate, _contents_of, 0)
    if node.op_type in _REDUCERS and len(site.shape(0)) == 1 and site.dims(0):
        if node.attributes.get("noop_with_empty_axes"):
            raise NotKnown
        return [(functools.reduce(_REDUCERS[node.op_type], site.dims(0)),)]
    function = _elementwise(site)
    return [tuple(function(*operands) for operands in paired_elements(node.reads, _contents_of))]


def _contents_of(value: Value) -> Contents:
    return value.contents or ()


def paired_elements(
    values: Sequence[Value], elements_of: Callable[[Value], Sequence[Element]]
) -> list[tuple[Element, ...]]:
    """The operands of each element of the result, as broadcasting pairs them."""
    lists = [elements_of(value) for value in values]
    if len({value.shape for value in values}) == 1:
        return list(zip(*lists, strict=True))
    places = [
        np.arange(len(elements)).reshape(value.static_shape or ())
        for value, elements in zip(values, lists, strict=True)
    ]
    columns = [
        [elements[at] for at in spread.ravel().tolist()]
        for elements, spread in zip(lists, np.broadcast_arrays(*places), strict=True)
    ]
    return list(zip(*columns, strict=True))


def moved(
    site: Site, evaluate: Evaluate, elements_of: Callable[[Value], Sequence[Element]], zero: Element
) -> list[tuple[Element, ...]]:
    """Run the operator on the positions of the elements, and look the results up."""
    node = site.node
    holders = {"Concat": range(len(node.inputs)), "Pad": (0, 2)}.get(node.op_type, (0,))
    elements = [zero]  # Pad's default filling
    arrays: list[Array | None] = []
    for index, value in enumerate(node.inputs):
        if value is not None and index in holders:
            start = len(elements)
            elements += elements_of(value)
            arrays.append(np.arange(start, len(elements)).reshape(value.static_shape or ()))
        else:
            arrays.append(None if value is None else as_array(value))
    try:
        results = evaluate(node, arrays)
    except EpkitError:
        raise NotKnown from None  # the run will report it
    return [tuple(elements[at] for at in result.ravel().tolist()) for result in results]


_REDUCERS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "ReduceMax": dims.maximum,
    "ReduceMin": dims.minimum,
    "ReduceProd": operator.mul,
    "ReduceSum": operator.add,
}


def _elementwise(site: Site) -> Callable[..., Dim]:
    def truth(condition: Condition) -> int:
        decided = site.facts.decide(condition)
        if decided is None:
            raise NotKnown
        return int(decided)

    def divide(a: Dim, b: Dim) -> Dim:
        is_positive, may_be_negative = at_least(b, 1), dims.bounds(b)[0] < 0
        if not (
            site.assume(is_positive) or (not may_be_negative and site.facts.insist(is_positive))
        ):
            raise NotKnown
        if (exact := dims.exact_quotient(a, b)) is not None:
            return exact
        floors = site.node.op_type == "Mod" and not site.attributes["fmod"]
        if site.assume(at_least(a, 0)) or floors:
            return a // b
        return dims.maximum(a, 0) // b - dims.maximum(-a, 0) // b

    def cast(a: Dim) -> Dim:
        return truth(differ(a, 0)) if site.attributes["to"] == ElementType.BOOL else a

    functions: dict[str, Callable[..., Dim]] = {
        "Abs": lambda a: dims.maximum(a, -a),
        "Add": operator.add,
        "And": operator.mul,
        "Cast": cast,
        "Div": divide,
        "Equal": lambda a, b: truth(equal(a, b)),
        "Greater": lambda a, b: truth(at_least(a, b + 1)),
        "GreaterOrEqual": lambda a, b: truth(at_least(a, b)),
        "Less": lambda a, b: truth(at_least(b, a + 1)),
        "LessOrEqual": lambda a, b: truth(at_least(b, a)),
        "Max": lambda *operands: functools.reduce(dims.maximum, operands),
        "Min": lambda *operands: functools.reduce(dims.minimum, operands),
        "Mod": lambda a, b: a - divide(a, b) * b,
        "Mul": operator.mul,
        "Neg": operator.neg,
        "Not": lambda a: 1 - a,
        "Or": dims.maximum,
        "Sub": operator.sub,
        "Where": lambda choice, a, b: a if truth(differ(choice, 0)) else b,
    }
    if site.node.op_type not in functions:
        raise NotKnown
    return functions[site.node.op_type]


def _is_small(type_: Type | None) -> bool:
    if not isinstance(type_, TensorType) or type_.dtype is None or type_.shape is None:
        return False
    size = dims.product(type_.shape)
    return type_.dtype.kind in "iub" and isinstance(size, int) and size <= MAX_CONTENTS


def fits(site: Site, element: Dim, type_: TensorType) -> bool:
    """Whether the element is simple enough to follow, and does not wrap around in its dtype."""
    if isinstance(element, dims.Expr) and dims.is_tangled(element):
        return False
    if type_.dtype is None or type_.dtype.kind == "b":
        return True
    limits, (low, high) = _limits_of(type_.dtype), dims.bounds(element)
    return (low >= limits.min or site.assume(at_least(element, int(limits.min)))) and (
        high <= limits.max or site.assume(at_least(int(limits.max), element))
    )
