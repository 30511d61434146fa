"""One step of gradient descent."""

import math
from collections.abc import Callable, Sequence

from epkit_api.graph import Array, Node
from epkit_api.ops import TRAINING
from epkit_cpu.reference.registry import implements


@implements("Adagrad", domain=TRAINING)
def adagrad(node: Node, rate: Array, step: Array, *operands: Array) -> tuple[Array, ...]:
    decayed = rate.item() / (1 + step.item() * node.attributes["decay_factor"])

    def update(x: Array, gradient: Array, squares: Array) -> Sequence[Array]:
        squares = squares + gradient * gradient
        return x - decayed * gradient / (squares**0.5 + node.attributes["epsilon"]), squares

    return _update_each(node, operands, update, states=1)


@implements("Adam", domain=TRAINING)
def adam(node: Node, rate: Array, step: Array, *operands: Array) -> tuple[Array, ...]:
    alpha, beta, steps = node.attributes["alpha"], node.attributes["beta"], step.item()
    unbiased = rate.item() * (math.sqrt(1 - beta**steps) / (1 - alpha**steps) if steps > 0 else 1)

    def update(x: Array, gradient: Array, mean: Array, squares: Array) -> Sequence[Array]:
        mean = alpha * mean + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * gradient * gradient
        moved = x - unbiased * mean / (squares**0.5 + node.attributes["epsilon"])
        return (1 - node.attributes["norm_coefficient_post"]) * moved, mean, squares

    return _update_each(node, operands, update, states=2)


@implements("Momentum", domain=TRAINING)
def momentum(node: Node, rate: Array, step: Array, *operands: Array) -> tuple[Array, ...]:
    alpha, beta = node.attributes["alpha"], node.attributes["beta"] if step.item() > 0 else 1

    def update(x: Array, gradient: Array, velocity: Array) -> Sequence[Array]:
        velocity = alpha * velocity + beta * gradient
        looks_ahead = node.attributes["mode"] == "nesterov"
        return x - rate.item() * (
            gradient + alpha * velocity if looks_ahead else velocity
        ), velocity

    return _update_each(node, operands, update, states=1)


def _update_each(
    node: Node, operands: Sequence[Array], update: Callable[..., Sequence[Array]], states: int
) -> tuple[Array, ...]:
    """Call `update` with each tensor, its regularized gradient and its states."""
    count = len(operands) // (2 + states)
    rows = []
    for at in range(count):
        x, gradient, *state = operands[at::count]
        new = update(x, node.attributes["norm_coefficient"] * x + gradient, *state)
        rows.append([a.astype(b.dtype, copy=False) for a, b in zip(new, [x, *state], strict=True)])
    return tuple(array for kind in zip(*rows, strict=True) for array in kind)
