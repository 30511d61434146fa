"""The directions, gates and activations of RNN, GRU and LSTM.

Attributes that do not fit raise ValueError.
"""

from typing import NamedTuple

from epkit_api.graph import Node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}

_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_USUAL = {"RNN": ("tanh",), "GRU": ("sigmoid", "tanh"), "LSTM": ("sigmoid", "tanh", "tanh")}
_PARAMETERS: dict[str, tuple[float, ...]] = {
    "relu": (),
    "tanh": (),
    "sigmoid": (),
    "softsign": (),
    "softplus": (),
    "leakyrelu": (0.01,),
    "thresholdedrelu": (1.0,),
    "elu": (1.0,),
    "affine": (1.0, 0.0),
    "scaledtanh": (1.0, 1.0),
    "hardsigmoid": (0.2, 0.5),
}
"""The defaults of alpha and beta, as far as each activation takes them."""


class Activation(NamedTuple):
    name: str
    """In lower case."""
    alpha: float = 0.0
    beta: float = 0.0


class Direction(NamedTuple):
    is_backward: bool
    activations: tuple[Activation, ...]
    """The specification's f, g and h, as far as the operator has them."""


def directions_of(node: Node) -> list[Direction]:
    attributes, usual = node.attributes, _USUAL[node.op_type]
    if (backward := _BACKWARD.get(direction := attributes["direction"])) is None:
        raise ValueError(f"direction must be one of {list(_BACKWARD)}, but is {direction!r}")
    names, each = attributes.get("activations") or usual * 2, len(usual)
    # RNN's own default lists two directions' worth, even for one.
    if len(names) not in (each * len(backward), each * 2):
        raise ValueError(f"expected {each * len(backward)} activations, but got {list(names)}")
    supplies = [iter(attributes.get(name, ())) for name in ("activation_alpha", "activation_beta")]
    activations = []
    for name in names:
        if (defaults := _PARAMETERS.get(name.lower())) is None:
            raise ValueError(f"the activation {name!r} is not one of {list(_PARAMETERS)}")
        values = [next(given, default) for given, default in zip(supplies, defaults, strict=False)]
        activations.append(Activation(name.lower(), *values))
    return [
        Direction(is_backward, tuple(activations[index * each : (index + 1) * each]))
        for index, is_backward in enumerate(backward)
    ]
