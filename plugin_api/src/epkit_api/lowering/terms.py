"""Elementwise formulas, which the primitive `map` computes.

A function has the name of its ONNX operator, and takes that operator's attributes as its last
operands. These have no such operator, or differ from it:

| Function | Gives |
|---|---|
| `Cast(x)` | x in the term's type |
| `Saturate(x)` | the term's nearest integer, the even one of two. NaN gives the lowest |
| `Square(x)`, `NotEqual(a, b)` | what they say |
| `Mod(a, b)`, `Remainder(a, b)` | the rest with the sign of b, and with that of a |
| `ShiftLeft(a, b)`, `ShiftRight(a, b)` | BitShift in either direction |
| `GeluTanh(x)` | Gelu's approximation |
| `HardSwish(x, alpha, beta)` | x * HardSigmoid(x, alpha, beta) |
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from epkit_api.graph import DType
from epkit_api.lowering.elements import FLOAT
from epkit_api.toolkit.views import View

# The operators of one float, and the attributes that each takes.
PARAMETERS = {
    **dict.fromkeys(
        "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Gelu IsNaN Log Log1p "
        "Mish Reciprocal Round Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh".split(),
        "",
    ),
    **dict.fromkeys("Celu Elu LeakyRelu Swish ThresholdedRelu".split(), "alpha"),
    "HardSigmoid": "alpha beta",
    "HardSwish": "alpha beta",
    "IsInf": "detect_negative detect_positive",
    "Selu": "alpha gamma",
}
_HARD_SWISH = {"alpha": 1 / 6, "beta": 0.5}


class Apply(NamedTuple):
    """Floats of any width are computed in float32, and only a Cast rounds them."""

    function: str
    dtype: DType
    operands: tuple["Term", ...]


Term: TypeAlias = Apply | View | float


class Activation(NamedTuple):
    """A function of one float, and of constants."""

    function: str
    parameters: tuple[float, ...] = ()


def activation_of(op_type: str, attributes: Mapping[str, Any]) -> Activation:
    """What an operator of one input computes."""
    if op_type == "Gelu" and attributes.get("approximate") == "tanh":
        return Activation("GeluTanh")
    given = {**_HARD_SWISH, **attributes}
    return Activation(op_type, tuple(float(given[n]) for n in PARAMETERS.get(op_type, "").split()))


def dtype_of(term: Term) -> DType:
    return term.dtype if isinstance(term, Apply | View) else FLOAT


def parts_of(term: Term) -> tuple[list[View], list[Apply]]:
    """The distinct views, and the distinct applications in an order in which they can run."""
    views: dict[View, None] = {}
    applied: dict[int, Apply] = {}
    _collect([term], views, applied)
    return list(views), list(applied.values())


def substituted(term: Term, old: Apply, new: View) -> Term:
    """What was shared stays so."""
    results: dict[int, Term] = {id(old): new}
    for part in parts_of(term)[1]:
        operands = tuple(results.get(id(operand), operand) for operand in part.operands)
        if any(a is not b for a, b in zip(operands, part.operands, strict=True)):
            results.setdefault(id(part), part._replace(operands=operands))
    return results.get(id(term), term)


def _collect(terms: Sequence[Term], views: dict[View, None], applied: dict[int, Apply]) -> None:
    for term in terms:
        if isinstance(term, View):
            views[term] = None
        elif isinstance(term, Apply) and id(term) not in applied:
            _collect(term.operands, views, applied)
            applied[id(term)] = term
