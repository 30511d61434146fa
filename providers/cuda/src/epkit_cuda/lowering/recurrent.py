"""RNN, GRU and LSTM: one product for all steps' inputs, and then the steps in one kernel."""

import numpy as np

from epkit_api import Node
from epkit_api.dims import Dim, ceil_divide, is_positive, maximum
from epkit_api.lowering import (
    BOOL,
    FLOAT,
    INT32,
    Decline,
    Lowering,
    OperatorTable,
    Term,
    View,
    activation_of,
    dense,
    multiplied,
    reshaped,
    turned,
)
from epkit_api.ops.semantics.recurrence import GATES, Activation, directions_of
from epkit_cuda.lowering.grids import WARP, Grid, thread_for_each
from epkit_cuda.lowering.launches import Launches
from epkit_cuda.lowering.source import Argument, Code, fixed, instance
from epkit_cuda.lowering.terms import formula

lowers = OperatorTable[Lowering]()

_UNITS_OF_A_BLOCK = 8  # as in recurrent.cuh
_LETTER = np.dtype(np.uint64)
_FUNCTIONS = {
    name.lower(): name
    for name in "Elu HardSigmoid LeakyRelu Relu Sigmoid Softplus Softsign Tanh".split()
}


@lowers("GRU", "LSTM", "RNN")
def recurrent(builder: Launches, node: Node) -> None:
    dtype = builder.float_type(*(node.input(index) for index in (0, 1, 2, 3, 5, 6, 7)))
    x, w, r = map(builder.view, node.reads[:3])
    directions, units = directions_of(node), r.shape[2]
    if not isinstance(units, int) or not units:
        raise Decline("its hidden size must be fixed, and not be 0")
    count, is_batch_first = len(directions), node.attributes["layout"]
    steps, batch = x.shape[1::-1] if is_batch_first else x.shape[:2]
    rows = max(batch, 1) if isinstance(batch, int) and batch < 3 else 4
    tiles = ceil_divide(batch, rows)

    sequence, *last = _outputs(builder, node)
    initial = [builder.optional_view(node.input(index)) for index in (5, 6)]
    biases, lengths, peepholes = (
        dense(builder, builder.view(v)) if v else None for v in map(node.input, (3, 4, 7))
    )
    slots = count * tiles * units * rows
    states, letters = builder.new((slots, 2)), builder.new((2, slots), _LETTER)
    recurrence: Argument = {
        "slots": [states, letters, fixed(count), fixed(tiles)],
        "roll": builder.new((2,), INT32),
        "lengths": lengths,
        "last_hidden": _timed(last[0], is_batch_first),
        "last_memory": _timed(last[1], is_batch_first),
        "steps": steps,
        "batch": fixed(batch),
    }
    builder.launch(
        "recurrent",
        instance("begin_recurrence", dtype, units, rows),
        thread_for_each(slots),
        recurrence,
        *(_timed(state, is_batch_first) for state in initial),
        builder.fault("sequence_lens must be between 0 and the number of steps") if lengths else [],
    )

    layer: Argument = {
        "given": _timed(_input_products(builder, node, x, w), is_batch_first),
        "weights": dense(builder, r),
        "biases": biases,
        "peepholes": peepholes,
        "sequence": _timed(sequence, is_batch_first),
        "last_is_backward": directions[-1].is_backward,
    }
    builder.launch(
        "recurrent",
        instance("recur", _cell(node), count, dtype, units, rows),
        _grid(GATES[node.op_type], count, units, tiles).only_if(is_positive(steps)),
        recurrence,
        layer,
        *_activations(builder, node),
    )
    builder.set_all(node, sequence, *last)


def _outputs(builder: Launches, node: Node) -> list[View | None]:
    """Y lies with its directions side by side, as exporters go on to arrange it."""
    views: list[View | None] = [None] * 3
    for index, value in enumerate(node.outputs):
        if value is not None:
            is_turned = not (index or node.attributes["layout"] or builder.graph.is_output(value))
            order = (0, 2, 1, 3) if is_turned else None
            views[index] = builder.new(builder.shape(value), builder.dtype(value), order)
    return views


def _input_products(builder: Launches, node: Node, x: View, w: View) -> View:
    """Of all steps and directions, with the axes of Y."""
    count, width, features = w.shape
    weights = turned(reshaped(builder, w, (count * width, features)))
    flat = builder.emitted(multiplied(builder, x, weights, (*x.shape[:2], count * width)))
    products = reshaped(builder, flat, (*x.shape[:2], count, width))
    return products if node.attributes["layout"] else products.transposed((0, 2, 1, 3))


def _timed(view: View | None, is_batch_first: bool) -> Argument:
    """A kernel's Timed, from a tensor with the axes of Y, or of Y_h."""
    if view is None:
        return []
    *outer, direction, row, unit = view.strides
    if is_batch_first:
        row, *outer, direction, unit = view.strides
    return [view, [fixed(stride) for stride in (*(outer or [0]), direction, row, unit)]]


def _cell(node: Node) -> Code:
    if node.is_a("GRU"):
        return instance("Gru", bool(node.attributes["linear_before_reset"]))
    if node.is_a("LSTM"):
        return instance("Lstm", bool(node.attributes["input_forget"]))
    return Code("Rnn")


def _grid(gates: int, directions: int, units: int, tiles: Dim) -> Grid:
    """The batch is divided only among as many blocks as a large card can run at once."""
    team = directions * -(-units // _UNITS_OF_A_BLOCK)
    fills_registers = gates * units > 1024
    most = max((96 if fills_registers else 192) // team, 1)
    copies = ceil_divide(tiles, maximum(ceil_divide(tiles, most), 1))
    return Grid(team * copies, _UNITS_OF_A_BLOCK * WARP, is_exact=True)


def _activations(builder: Launches, node: Node) -> list[Argument]:
    """f, g and h, each of a number and of whether the direction is the second."""
    x, is_second = builder.new((), FLOAT), builder.new((), BOOL)
    limit, directions = node.attributes.get("clip"), directions_of(node)
    gate = x if limit is None else builder.apply("Clip", x, -limit, limit)
    functions = []
    for first, second, operand in zip(
        directions[0].activations, directions[-1].activations, (gate, gate, x), strict=False
    ):
        term = _activated(builder, first, operand)
        if second != first:
            term = builder.apply("Where", is_second, _activated(builder, second, operand), term)
        functions.append(formula(builder, term, [x, is_second]))
    return functions


def _activated(builder: Launches, activation: Activation, x: Term) -> Term:
    (name, alpha, beta), f = activation, builder.apply
    if name == "affine":
        return f("Add", f("Mul", x, alpha), beta)
    if name == "scaledtanh":
        return f("Mul", f("Tanh", f("Mul", x, beta)), alpha)
    if name == "thresholdedrelu":  # unlike the operator, it lets alpha itself through
        return f("Where", f("Less", x, alpha), 0.0, x)
    function, parameters = activation_of(_FUNCTIONS[name], {"alpha": alpha, "beta": beta})
    return f(function, x, *parameters)
