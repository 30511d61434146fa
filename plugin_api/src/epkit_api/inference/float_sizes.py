"""Sizes that pass through floats, as exporters write `int(n * 1.5)` and `ceil(n / 3)`.

They are followed as fractions, for as long as rounding cannot change the integer that they end in.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from epkit_api import dims
from epkit_api.dims import Dim, at_least
from epkit_api.graph import MAX_CONTENTS, TensorType, Type, Value
from epkit_api.inference.contents import Contents, fits, moved, paired_elements
from epkit_api.inference.folding import Evaluate
from epkit_api.ops import NotKnown, Site, Trait, has_trait

_EXACT = 2**24
"""float32 holds every integer up to this, and the floor of its quotient of two is the true one."""
_LONG_AXIS = 2**18
_MOST_LIMITS = 32
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Ratio(NamedTuple):
    top: Dim
    bottom: int = 1
    limited: tuple[Dim, ...] = ()
    """What must stay within `_EXACT`. That is assumed only if an integer comes of it."""

    @property
    def is_exact(self) -> bool:
        """If not, the float is only the nearest one, and no more arithmetic can be followed."""
        return self.bottom.bit_count() == 1


class FloatSizes:
    """The small float tensors of one graph that follow from its sizes."""

    def __init__(self, evaluate: Evaluate) -> None:
        self._evaluate = evaluate
        self._known: dict[Value, Sequence[Ratio]] = {}

    def note(self, site: Site, written: Sequence[Value]) -> None:
        """Call it for each node that stays, with its typed outputs."""
        is_start = site.node.op_type == "Cast" and site.value(0).contents is not None
        if not is_start and not self._reads_any(site):
            return
        if site.node.domain or not all(v.dtype in _FLOATS and _is_small(v) for v in written):
            return
        try:
            self._known.update(zip(written, self._outputs(site), strict=False))
        except NotKnown:
            return

    def contents(self, site: Site, type_: Type | None) -> list[Contents]:
        """Those of a Cast back to integers, or nothing."""
        if not self._reads_any(site) or not site.node.is_a("Cast"):
            return []
        if not isinstance(type_, TensorType) or type_.dtype is None or type_.dtype.kind != "i":
            return []
        ratios = self._known[site.value(0)]
        if not _assumes_limits(site, ratios):
            return []
        elements = tuple(_truncated(site, ratio) for ratio in ratios)
        return [elements] if all(fits(site, element, type_) for element in elements) else []

    def whole_range(self, site: Site) -> Contents | None:
        """The three operands of a Range of floats that counts in integers, as `arange(n)` does."""
        if not self._reads_any(site) or not site.node.is_a("Range"):
            return None
        try:
            ratios = [ratio for value in site.node.reads for ratio in self._elements(value)]
            if len(ratios) != 3 or any(ratio.bottom != 1 for ratio in ratios):
                return None
            ratios = [_limited(ratio, [ratio]) for ratio in ratios]
        except NotKnown:
            return None
        tops = tuple(ratio.top for ratio in ratios)
        return tops if site.facts.knows(tops) and _assumes_limits(site, ratios) else None

    def _reads_any(self, site: Site) -> bool:
        return not self._known.keys().isdisjoint(site.node.inputs)

    def _outputs(self, site: Site) -> Sequence[Sequence[Ratio]]:
        node = site.node
        if has_trait(node, Trait.MOVING) and None not in node.outputs:
            return moved(site, self._evaluate, self._elements, Ratio(0))
        if node.op_type not in _FUNCTIONS or node.attributes.get("broadcast"):
            raise NotKnown
        results = []
        for operands in paired_elements(node.reads, self._elements):
            if node.op_type not in ("Cast", "Ceil", "Floor") and not all(
                operand.is_exact for operand in operands
            ):
                raise NotKnown
            results.append(_limited(_FUNCTIONS[node.op_type](*operands), operands))
        return [results]

    def _elements(self, value: Value) -> Sequence[Ratio]:
        if value in self._known:
            return self._known[value]
        if value.contents is not None:
            return [Ratio(element) for element in value.contents]
        if value.constant is None or value.dtype not in _FLOATS or not _is_small(value):
            raise NotKnown
        numbers = value.constant.read().ravel().tolist()
        if not all(map(math.isfinite, numbers)):
            raise NotKnown
        return [Ratio(*number.as_integer_ratio()) for number in numbers]


def _sum(a: Ratio, b: Ratio, sign: int = 1) -> Ratio:
    bottom = max(a.bottom, b.bottom)
    return Ratio(a.top * (bottom // a.bottom) + b.top * (sign * bottom // b.bottom), bottom)


def _quotient(a: Ratio, b: Ratio) -> Ratio:
    if not isinstance(b.top, int) or b.top <= 0:
        raise NotKnown
    return Ratio(a.top * b.bottom, a.bottom * b.top)


_FUNCTIONS: dict[str, Callable[..., Ratio]] = {
    "Add": _sum,
    "Cast": lambda a: a,
    "Ceil": lambda a: Ratio(dims.ceil_divide(a.top, a.bottom)),
    "Div": _quotient,
    "Floor": lambda a: Ratio(a.top // a.bottom),
    "Mul": lambda a, b: Ratio(a.top * b.top, a.bottom * b.bottom),
    "Neg": lambda a: Ratio(-a.top, a.bottom),
    "Sub": lambda a, b: _sum(a, b, -1),
}


def _limited(result: Ratio, operands: Sequence[Ratio]) -> Ratio:
    """A limit that ordinary sizes would break is of no use: a compiled model would refuse them."""
    top, earlier = result.top, (dim for operand in operands for dim in operand.limited)
    limited = tuple(dict.fromkeys([*earlier, top]))
    if len(limited) > _MOST_LIMITS or (isinstance(top, dims.Expr) and dims.is_tangled(top)):
        raise NotKnown
    when_long = dims.evaluate(top, dict.fromkeys(dims.symbols_of([top]), _LONG_AXIS))
    if max(abs(when_long), result.bottom) > _EXACT:
        raise NotKnown
    return result._replace(limited=limited)


def _assumes_limits(site: Site, ratios: Sequence[Ratio]) -> bool:
    limited = dict.fromkeys(dim for ratio in ratios for dim in ratio.limited)
    return all(site.assume(at_least(_EXACT, side)) for dim in limited for side in (dim, -dim))


def _truncated(site: Site, ratio: Ratio) -> Dim:
    top, bottom, _ = ratio
    if bottom == 1 or (site.facts.estimate(top) >= 0 and site.assume(at_least(top, 0))):
        return top // bottom
    return dims.maximum(top, 0) // bottom - dims.maximum(-top, 0) // bottom


def _is_small(value: Value) -> bool:
    return value.static_shape is not None and math.prod(value.static_shape) <= MAX_CONTENTS
