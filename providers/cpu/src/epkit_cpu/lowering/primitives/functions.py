"""The kernels' functions of one float."""

import math
from typing import NamedTuple

from epkit_api.lowering import Activation

_KINDS = {
    **{
        name: name.upper()
        for name in """
            Abs Atan Ceil Clip Cos Elu Erf Exp Expm1 Floor Gelu Log Log1p Neg Pow Reciprocal Round
            Sigmoid Sign Sin Softplus Sqrt Square Swish Tanh
        """.split()
    },
    "GeluTanh": "GELU_TANH",
    "HardSigmoid": "HARD_SIGMOID",
    "HardSwish": "HARD_SWISH",
    "LeakyRelu": "LEAKY_RELU",
}


class Unary(NamedTuple):
    """One of the kernels' UnaryKinds, by the end of its name."""

    kind: str
    alpha: float = 0.0
    beta: float = 0.0


def unary_of(activation: Activation) -> Unary | None:
    function, parameters = activation
    if function == "Relu":
        return Unary("CLIP", 0.0, math.inf)
    return Unary(_KINDS[function], *parameters) if function in _KINDS else None
