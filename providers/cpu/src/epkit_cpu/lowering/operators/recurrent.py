"""RNN, GRU and LSTM: one product for all steps' inputs, and then the steps in one kernel."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Array, Constant, Node
from epkit_api.lowering import FLOAT, Decline, activation_of, dense, reshaped
from epkit_api.ops.semantics.recurrence import GATES, directions_of
from epkit_api.toolkit.views import View
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.lowering.primitives.matmul import matrix_product
from epkit_cpu.lowering.primitives.packing import narrowest_panels, packed
from epkit_cpu.packing.floats import gates_by_slice

_USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_FUNCTIONS = {
    name.lower(): name for name in "Elu HardSigmoid LeakyRelu Relu Sigmoid Softplus Tanh".split()
}


@lowers("GRU", "LSTM", "RNN")
def recurrent(builder: CpuEmitter, node: Node) -> None:
    x, w, r = node.reads[:3]
    attributes, directions, bias = node.attributes, directions_of(node), node.input(3)
    builder.float_type(x, w, r)
    if r.constant is None or not r.constant.size or (bias and not bias.constant):
        raise Decline("its recurrent weights and biases must be constant, and not be empty")
    custom = _customs(builder, node)
    count, width, units = r.constant.shape
    swap = (1, 0, 2) if attributes["layout"] else (0, 1, 2)
    steps, rows, _ = (builder.shape(x)[axis] for axis in swap)
    biases = bias.constant.read() if bias and bias.constant else np.zeros((count, 2 * width), FLOAT)
    outer, inner = _split_biases(node, biases, units)
    inputs = builder.new((count, steps * rows, width))
    _multiply_inputs(builder, node, builder.view(x).transposed(swap), outer, inputs)
    state, memory = (builder.new((count, rows, units)) for _ in range(2))
    for target, initial in ((state, node.input(5)), (memory, node.input(6))):
        source = builder.view(initial).transposed(swap) if initial else View.of(np.zeros((), FLOAT))
        builder.copy(source, target)
    sequence = builder.new((steps, rows, count, units)) if node.has_output(0) else None
    lengths = node.input(4)
    resets_first = node.is_a("GRU") and not attributes["linear_before_reset"]
    builder.emit(
        "recurrent",
        operations=2 * count * steps * rows * width * units,
        inputs=inputs,
        weights=_packed_by_slice(builder, r.constant, GATES[node.op_type]),
        bias=View.of(inner),
        lengths=dense(builder, builder.view(lengths)) if lengths else None,
        state=state,
        memory=memory,
        spare=builder.new((2, *state.shape)),
        sequence=sequence,
        kind=builder.library.constant(f"CELL_{node.op_type}{'_RESET_FIRST' * resets_first}"),
        steps=steps,
        rows=rows,
        units=units,
        directions=count,
        last_is_backward=int(directions[-1].is_backward),
        **custom,
    )
    every_step = sequence and sequence.transposed(
        (1, 0, 2, 3) if attributes["layout"] else (0, 2, 1, 3)
    )
    for output, view in zip(
        node.outputs, (every_step, state.transposed(swap), memory.transposed(swap)), strict=False
    ):
        if output and view:
            builder.set(output, view)


def _customs(builder: CpuEmitter, node: Node) -> dict[str, Any]:
    """The kernel's arguments for a cell that is not the usual one."""
    attributes, peepholes = node.attributes, node.input(7)
    activations, *others = {direction.activations for direction in directions_of(node)}
    clip = attributes.get("clip", math.inf)
    if others or not all(a.name in _FUNCTIONS for a in activations):
        raise Decline("it has no such activations, or none that differ by direction")
    is_usual = [a.name for a in activations] == _USUAL[node.op_type] and clip == math.inf
    if is_usual and not attributes.get("input_forget") and not peepholes:
        return {}
    functions = [
        builder.unary(activation_of(_FUNCTIONS[name], {"alpha": alpha, "beta": beta}))
        for name, alpha, beta in activations
    ]
    return {
        "is_custom": 1,
        "peepholes": peepholes and dense(builder, builder.view(peepholes)),
        "forgets_as_it_admits": int(bool(attributes.get("input_forget"))),
        "clip": clip,
        "activations": (functions * 3)[:3],
    }


def _split_biases(node: Node, biases: Array, units: int) -> tuple[Array, Array]:
    """What can be added to the inputs beforehand, and what a GRU's reset gate scales."""
    outer, recurrent = (half.copy() for half in np.split(biases, 2, axis=1))
    inner = recurrent[:, -units:].copy()
    if node.is_a("GRU"):
        recurrent[:, -units:] = 0
    return outer + recurrent, inner


def _multiply_inputs(builder: CpuEmitter, node: Node, x: View, biases: Array, inputs: View) -> None:
    _, rows, width = inputs.shape
    left = reshaped(builder, x, (rows, x.shape[-1]))
    weights = builder.view(node.reads[1]).transposed((0, 2, 1))
    for direction, bias in enumerate(biases):
        own = reshaped(builder, weights.sliced(0, direction, 1), weights.shape[1:])
        right = narrowest_panels(builder, own)
        product = replace(matrix_product(builder, left, right, (rows, width)), bias=bias)
        target = reshaped(builder, inputs.sliced(0, direction, 1), (rows, width))
        product.launch(target, product.epilogue(builder))


def _packed_by_slice(builder: CpuEmitter, weights: Constant, gates: int) -> View:
    (count, _, units), lanes = weights.shape, builder.library.lanes
    shape = (count * -(-units // lanes), gates * lanes, units)
    constant = Constant.derived(FLOAT, shape, gates_by_slice, weights, gates, lanes)
    return packed(builder, builder.constant(constant).transposed((0, 2, 1)))
