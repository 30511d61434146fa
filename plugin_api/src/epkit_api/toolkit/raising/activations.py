"""GELU and Swish, as ONNX's own operators, and `epkit.HardSwish(x; alpha, beta)`, which is
x * HardSigmoid(x; alpha, beta).
"""

import functools
import math
from typing import Any

from epkit_api.graph import Node
from epkit_api.toolkit.patterns import Anything, Either, Match, Number, Op, Pattern, Rule
from epkit_api.toolkit.raising.raised import DOMAIN, keeps_type, raised

_x = Anything()


def _product(a: Pattern, b: Pattern, c: Pattern) -> Pattern:
    """a * b * c, bracketed in any way."""
    return Either(*(Op("Mul", Op("Mul", p, q), r) for p, q, r in ((a, b, c), (a, c, b), (b, c, a))))


def _divided(dividend: Pattern, divisor: float) -> Pattern:
    return Either(Op("Div", dividend, Number(divisor)), Op("Mul", dividend, Number(1 / divisor)))


def _gelu(bend: Pattern) -> Pattern:
    return _product(_x, Op("Add", bend, Number(1)), Number(0.5))


_erf = Op("Erf", _divided(_x, math.sqrt(2)))
_cube = Either(Op("Pow", _x, Number(3)), Op("Mul", _x, Op("Mul", _x, _x)))
_cubic = Op("Add", _x, Op("Mul", _cube, Number(0.044715)))
_tanh = Op("Tanh", Op("Mul", _cubic, Number(math.sqrt(2 / math.pi))))

_alpha = Number()
_swish = Op("Mul", _x, Op("Sigmoid", Either(_x, Op("Mul", _x, _alpha))))

_hard_sigmoid = Op("HardSigmoid", _x)
_relu6 = Op("Clip", Op("Add", _x, Number(3)), Number(0), Number(6))
_hard_swish = Either(_divided(Op("Mul", _x, _relu6), 6), Op("Mul", _x, _divided(_relu6, 6)))


def _unary(match: Match, op_type: str, domain: str = "", **attributes: Any) -> Node | None:
    x = match[_x]
    return raised(match, op_type, [x], domain, **attributes) if keeps_type(match, x) else None


def _raise_swish(match: Match) -> Node | None:
    return _unary(match, "Swish", alpha=match.number(_alpha, 1.0))


def _raise_gated(match: Match) -> Node | None:
    return _unary(match, "HardSwish", DOMAIN, **match.node(_hard_sigmoid).attributes)


RULES: list[Rule] = [
    (_gelu(_erf), functools.partial(_unary, op_type="Gelu", approximate="none")),
    (_gelu(_tanh), functools.partial(_unary, op_type="Gelu", approximate="tanh")),
    (_swish, _raise_swish),
    (Op("Mul", _x, _hard_sigmoid), _raise_gated),
    (_hard_swish, functools.partial(_unary, op_type="HardSwish")),
]
