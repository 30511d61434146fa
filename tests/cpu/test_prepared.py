import gc
import weakref

import numpy as np

from epkit_api.graph import Node
from epkit_cpu.reference.common.prepared import prepared, prepared_by_dtype


def scaler(*scale):
    return Node("Scaler", (), (), {"scale": scale})


def test_each_node_is_prepared_once():
    scales = prepared(lambda node: np.array(node.attributes["scale"]))
    first, second = scaler(1.0), scaler(2.0)
    assert scales(first) is scales(first)
    assert (scales(first).tolist(), scales(second).tolist()) == ([1.0], [2.0])


def test_each_dtype_is_prepared_once():
    scales = prepared_by_dtype(lambda node, dtype: np.array(node.attributes["scale"], dtype))
    node, single, double = scaler(1.0), np.dtype(np.float32), np.dtype(np.float64)
    assert scales(node, single) is scales(node, single)
    assert (scales(node, single).dtype, scales(node, double).dtype) == (single, double)


def test_a_result_dies_with_its_node():
    scales = prepared(lambda node: np.array(node.attributes["scale"]))
    node = scaler(1.0)
    watched = [weakref.ref(node), weakref.ref(scales(node))]
    del node
    gc.collect()
    assert [reference() for reference in watched] == [None, None]
