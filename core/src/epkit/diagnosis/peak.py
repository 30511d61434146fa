"""How fast this machine's CPU can multiply matrices."""

import time
from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from epkit.providers.registry import registry
from epkit.session.options import SessionOptions
from epkit.session.session import InferenceSession
from epkit_api import Array

_SIZE = 768
_TRIES = 12


def measure_peak(threads: int = 0) -> float:
    """GFLOP/s in float32: the best of the fallback provider and of numpy's BLAS."""
    matrix = np.random.default_rng(0).standard_normal((_SIZE, _SIZE), np.float32)
    options = SessionOptions(intra_op_num_threads=threads)
    session = InferenceSession(_product_with(matrix), options, [registry().fallback.name])
    seconds = _least(lambda: session.run(None, {"x": matrix}))
    if not threads:  # numpy offers no way to limit its own
        seconds = min(seconds, _least(lambda: matrix @ matrix))
    return 2 * _SIZE**3 / seconds / 1e9


def _product_with(matrix: Array) -> bytes:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, matrix.shape) for name in "xy")
    product = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([product], "peak", [x], [y], [numpy_helper.from_array(matrix, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return model.SerializeToString()


def _least(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_TRIES):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
