"""Three opinions on a model: the plain numpy path, ONNX Runtime, and the shape rules."""

import numpy as np

from epkit.loading import load_model
from epkit_api.dims import Facts, evaluate, symbol, symbols_of
from epkit_api.graph import Graph, TensorType, Value
from epkit_api.inference import Simplifier
from epkit_api.toolkit.signature import Signature
from epkit_cpu import reference
from tests.support.models import single_op


def run_plain(model, feeds):
    """The outputs on the plain path, with no inference and no rewrite."""
    graph, arrays = _loaded(model, feeds)
    return reference.interpret(graph, arrays)


def run_onnxruntime(model, feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def run_op(op_type, *arrays, **options):
    """One operator's outputs on the plain path, with its shape rule checked against them."""
    model, feeds = single_op(op_type, *arrays, **options)
    check_inference(model, feeds)
    return run_plain(model, feeds)


def assert_same(got, wanted, rtol=1e-4, atol=1e-5):
    """Equal structure, shapes and dtypes; floats are close, and all else is equal."""
    if isinstance(wanted, list | tuple):
        assert len(got) == len(wanted)
        for a, b in zip(got, wanted, strict=True):
            assert_same(a, b, rtol, atol)
    elif isinstance(wanted, dict):
        assert list(got) == list(wanted)
        np.testing.assert_allclose(list(got.values()), list(wanted.values()), rtol, atol)
    elif wanted is None:
        assert got is None
    else:
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "iubO":
            np.testing.assert_array_equal(got, wanted)
        else:
            np.testing.assert_allclose(got.astype(complex), wanted.astype(complex), rtol, atol)


def check_inference(model, feeds):
    """Assert that every inferred type is the real one, and return the simplified graphs.

    The inputs are tried with fixed sizes, with symbolic sizes, and with all but the first constant.
    """
    graph, arrays = _loaded(model, feeds)
    styles = [(_fixed, _fixed), (_symbolic, _symbolic), (_fixed, _constant), (_symbolic, _constant)]
    graphs = []
    for first, rest in styles:
        declared = [
            (rest if index else first)(value, array) if isinstance(array, np.ndarray) else value
            for index, (value, array) in enumerate(zip(graph.inputs, arrays, strict=True))
        ]
        fed = [(v, a) for v, a in zip(declared, arrays, strict=True) if v.constant is None]
        items = [array for _, array in fed]
        signature = Signature([value for value, _ in fed], items)
        typed = iter(signature.inputs)
        inputs = [value if value.constant else next(typed) for value in declared]
        sizes = signature.bind(items)
        facts = Facts(signature.symbols, sizes)
        graphs.append(Simplifier(evaluate=reference.evaluate, max_rewrites=0)(graph, inputs, facts))
        assert facts.check(sizes)
        _assert_types_hold(graphs[-1], items, sizes)
    return graphs


def _assert_types_hold(graph, items, sizes):
    values = [value for node in graph.nodes for value in node.writes]
    results = reference.interpret(Graph(graph.inputs, tuple(values), graph.nodes), items)
    late = dict(sizes)
    for value, result in zip(values, results, strict=True):
        if not isinstance(value.type, TensorType):
            continue
        where = f"{value} of {graph.producer(value)} is {result.dtype}{list(result.shape)}"
        assert value.dtype is None or value.dtype == result.dtype, where
        pairs = list(zip(value.shape, result.shape, strict=True)) if value.shape is not None else []
        if value.contents is not None:
            pairs += zip(value.contents, result.ravel().tolist(), strict=True)
        for dim, size in pairs:
            for unbound in symbols_of([dim]) - late.keys():
                late[unbound] = size
            assert evaluate(dim, late) == size, where


def _loaded(model, feeds):
    loaded = load_model(model.SerializeToString())
    names = [value.name for value in loaded.graph.inputs]
    return loaded.graph, [feeds[n] if n in feeds else loaded.defaults[n].read() for n in names]


def _fixed(value, array):
    return Value(value.name, TensorType(array.dtype, array.shape))


def _symbolic(value, array):
    return Value(value.name, TensorType(array.dtype, tuple(symbol() for _ in array.shape)))


def _constant(value, array):
    return Value.of(value.name, array)
