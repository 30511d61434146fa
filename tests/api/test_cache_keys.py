import numpy as np

from epkit_api import Graph, Node, TensorType, Value
from epkit_api.dims import symbol
from epkit_api.toolkit.cache_keys import graph_digest


def digest(shorter_by):
    size, dtype = symbol("n"), np.dtype(np.float32)
    x, other = (
        Value("x", TensorType(dtype, (size,))),
        Value("o", TensorType(dtype, (size - shorter_by,))),
    )
    y = Value("y", TensorType(dtype))
    return graph_digest(Graph((x, other), (y,), (Node("Concat", (x, other), (y,), {"axis": 0}),)))


def test_it_tells_expressions_apart_but_not_one_process_from_another():
    assert digest(1) == digest(1)
    assert digest(1) != digest(2)
