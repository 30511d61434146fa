"""Attention as a recurrence over a matrix for each head, ONNX's and Microsoft's."""

import math

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops import MICROSOFT
from epkit_cpu.reference.common.products import blas_product
from epkit_cpu.reference.registry import implements


@implements("LinearAttention")
@implements("LinearAttention", domain=MICROSOFT)
def linear_attention(
    node: Node,
    query: Array,
    key: Array,
    value: Array,
    past: Array | None = None,
    decay: Array | None = None,
    beta: Array | None = None,
) -> tuple[Array, Array, Array | None]:
    attributes, (batch, length, width) = node.attributes, query.shape
    query_heads = attributes["q_num_heads"]
    heads = attributes.get("v_num_heads") or attributes["kv_num_heads"]
    key_size, value_size = width // query_heads, value.shape[2] // heads
    dtype = np.float64 if query.dtype == np.float64 else np.float32

    def by_step(x: Array, size: int) -> Array:
        """(step, batch, state head, rows, size). A state head has several rows of queries."""
        x = x.astype(dtype, copy=False).reshape(batch, length, x.shape[2] // size, size)
        if x.shape[2] < heads:
            x = x.repeat(heads // x.shape[2], 2)
        return x.reshape(batch, length, heads, x.shape[2] // heads, size).swapaxes(0, 1)

    queries = by_step(query, key_size) * (attributes["scale"] or 1 / math.sqrt(key_size))
    keys, values = by_step(key, key_size), by_step(value, value_size)
    gates = None if decay is None else np.exp(by_step(decay, 1))
    rates = None if beta is None else by_step(beta, 1)
    shape = (heads, key_size, value_size)
    state: Array = np.zeros((batch, *shape), dtype) if past is None else past.astype(dtype)
    state_dtype = query.dtype if past is None else past.dtype
    states = np.empty((batch, length, *shape), state_dtype) if node.has_output(2) else None
    result = np.empty((batch, length, max(query_heads, heads) * value_size), query.dtype)
    for step in range(length):
        if gates is not None:
            state *= gates[step]
        update = values[step]
        if rates is not None:
            update = rates[step] * (update - blas_product(keys[step], state))
        state += keys[step].swapaxes(2, 3) * update
        result[:, step] = blas_product(queries[step], state).reshape(batch, result.shape[2])
        if states is not None:
            states[:, step] = state
    return result, state.astype(state_dtype, copy=False), states
