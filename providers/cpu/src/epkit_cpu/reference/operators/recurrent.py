"""Recurrent layers. The input is multiplied for all steps at once, the state step by step."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.recurrence import Activation, directions_of
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.registry import implements

_Function: TypeAlias = Callable[[Array], Array]
_State: TypeAlias = tuple[Array, ...]
"""The hidden state, and for LSTM the cell's."""

_FORMULAS: dict[str, Callable[[Array, float, float], Array]] = {
    "relu": lambda x, alpha, beta: np.maximum(x, 0),
    "tanh": lambda x, alpha, beta: np.tanh(x),
    "sigmoid": lambda x, alpha, beta: 1 / (1 + np.exp(-x)),
    "softsign": lambda x, alpha, beta: x / (1 + np.abs(x)),
    "softplus": lambda x, alpha, beta: np.logaddexp(x, 0),
    "leakyrelu": lambda x, alpha, beta: np.where(x < 0, alpha * x, x),
    "thresholdedrelu": lambda x, alpha, beta: np.where(x < alpha, 0, x),
    "elu": lambda x, alpha, beta: np.where(x < 0, alpha * np.expm1(x), x),
    "affine": lambda x, alpha, beta: alpha * x + beta,
    "scaledtanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "hardsigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
}


class _Cell(NamedTuple):
    """What one direction needs at every step."""

    node: Node
    functions: list[_Function]
    weights: Array
    """The state's weights, as (hidden, gates * hidden)."""
    bias: Array
    """The state's bias."""
    peepholes: Array | None


@implements("RNN", "GRU", "LSTM", widen=True)
def recurrent(
    node: Node,
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
) -> tuple[Array, ...]:
    initials = [initial_h, initial_c] if node.op_type == "LSTM" else [initial_h]
    if batch_first := node.attributes["layout"]:
        x, initials = x.swapaxes(0, 1), [s if s is None else s.swapaxes(0, 1) for s in initials]
    (steps, batch, features), (count, rows, hidden) = x.shape, r.shape
    lengths = _checked_lengths(lengths, steps, batch)
    if bias is None:
        bias = np.zeros((count, 2 * rows), x.dtype)
    y = np.zeros((steps, count, batch, hidden), x.dtype)
    states = [np.zeros(y.shape[1:], x.dtype) if s is None else s.copy() for s in initials]
    flat = np.ascontiguousarray(x).reshape(steps * batch, features)
    clip = node.attributes.get("clip")  # of the gates, and not of what an LSTM's cell holds
    for index, direction in enumerate(directions_of(node)):
        cell = _Cell(
            node,
            list(map(_function, direction.activations, (clip, clip, None))),
            np.ascontiguousarray(r[index]).T,
            bias[index, rows:],
            None if peepholes is None else peepholes[index].reshape(3, hidden),
        )
        inputs = (blas_product(flat, w[index].T) + bias[index, :rows]).reshape(steps, batch, rows)
        own = tuple(state[index] for state in states)
        _sweep(cell, inputs, lengths, direction.is_backward, own, y[:, index])
    for state in states:
        state[:, lengths == 0] = 0
    if batch_first:
        return y.transpose(2, 0, 1, 3), *[state.swapaxes(0, 1) for state in states]
    return y, *states


def _sweep(
    cell: _Cell, inputs: Array, lengths: Array, is_backward: bool, state: _State, y: Array
) -> None:
    """Run one direction, updating `state` and filling `y`. Past its length, a row is left alone."""
    advance = _STEPS[cell.node.op_type]
    shortest, times = lengths.min(initial=len(inputs)), range(lengths.max(initial=0))
    for time in reversed(times) if is_backward else times:
        rows = slice(None) if time < shortest else np.flatnonzero(lengths > time)
        after = advance(cell, inputs[time, rows], tuple(part[rows] for part in state))
        for part, values in zip(state, after, strict=True):
            part[rows] = values
        y[time, rows] = after[0]


def _rnn_step(cell: _Cell, inputs: Array, state: _State) -> _State:
    (f,), (hidden,) = cell.functions, state
    return (f(inputs + blas_product(hidden, cell.weights) + cell.bias),)


def _gru_step(cell: _Cell, inputs: Array, state: _State) -> _State:
    (f, g), (hidden,) = cell.functions, state
    size = hidden.shape[1]
    both, last = slice(2 * size), slice(2 * size, None)
    gates = f(inputs[:, both] + blas_product(hidden, cell.weights[:, both]) + cell.bias[both])
    update, reset = gates[:, :size], gates[:, size:]
    if cell.node.attributes["linear_before_reset"]:
        recalled = reset * (blas_product(hidden, cell.weights[:, last]) + cell.bias[last])
    else:
        recalled = blas_product(reset * hidden, cell.weights[:, last]) + cell.bias[last]
    return ((1 - update) * g(inputs[:, last] + recalled) + update * hidden,)


def _lstm_step(cell: _Cell, inputs: Array, state: _State) -> _State:
    (f, g, h), (hidden, memory) = cell.functions, state
    gates = inputs + blas_product(hidden, cell.weights) + cell.bias
    admit, emit, keep, candidate = gates.reshape(len(gates), 4, hidden.shape[1]).swapaxes(0, 1)
    if cell.peepholes is not None:
        admit += cell.peepholes[0] * memory
        keep += cell.peepholes[2] * memory
    admit = f(admit)
    keep = 1 - admit if cell.node.attributes["input_forget"] else f(keep)
    memory = keep * memory + admit * g(candidate)
    if cell.peepholes is not None:
        emit += cell.peepholes[1] * memory
    return f(emit) * h(memory), memory


_STEPS = {"RNN": _rnn_step, "GRU": _gru_step, "LSTM": _lstm_step}


def _function(activation: Activation, clip: float | None) -> _Function:
    formula, alpha, beta = _FORMULAS[activation.name], activation.alpha, activation.beta
    return lambda x: formula(x if clip is None else np.clip(x, -clip, clip), alpha, beta)


def _checked_lengths(lengths: Array | None, steps: int, batch: int) -> Array:
    if lengths is None:
        return np.full(batch, steps)
    if (wrong := lengths[(lengths < 0) | (lengths > steps)]).size:
        raise ValueError(f"sequence_lens must be between 0 and {steps}, but has {wrong[0]}")
    return lengths
