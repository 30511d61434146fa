"""Small random damage to a model and its feeds, of the kind that still parses."""

import numpy as np
import onnx
from onnx import AttributeProto

from epkit.testing.node_cases import array_of
from epkit_api.graph import dtype_to_onnx
from tests.support.models import as_tensor

_INTEGERS = (0, 0, 1, -1, 2, 3, -2, -5, 7, 64, 2**40, 2**63 - 1, -(2**63))
_FLOATS = (0.0, -1.0, 0.5, 1e30, np.inf, np.nan)
_SMALL = 4096


def mutated(model, feeds, rng):
    """Changed copies. Some feeds become constants, and the other inputs may become dynamic."""
    model, feeds = onnx.ModelProto.FromString(model.SerializeToString()), dict(feeds)
    graph = model.graph
    for _ in range(rng.choice((1, 1, 2, 3))):
        rng.choice((_attribute, _attribute, _wiring, _feed, _feed, _weight))(graph, feeds, rng)
    for info in list(graph.input):
        array = feeds.get(info.name)
        if not isinstance(array, np.ndarray):
            continue
        if array.size <= _SMALL and rng.random() < 0.3:
            graph.initializer.append(as_tensor(feeds.pop(info.name), info.name))
            graph.input.remove(info)
        else:
            shape = array.shape if rng.random() < 0.5 else [None] * array.ndim
            dtype = dtype_to_onnx(array.dtype)
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, shape))
    return model, feeds


def _attribute(graph, feeds, rng):
    nodes = [node for node in graph.node if node.attribute]
    if not nodes:
        return
    node = rng.choice(nodes)
    attribute = rng.choice(node.attribute)
    if attribute.type == AttributeProto.INT:
        attribute.i = rng.choice(_INTEGERS)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = rng.choice(_FLOATS)
    elif attribute.ints and rng.random() < 0.8:
        attribute.ints[rng.randrange(len(attribute.ints))] = rng.choice(_INTEGERS)
    elif attribute.ints:
        attribute.ints.pop()
    elif attribute.HasField("t"):
        attribute.t.CopyFrom(as_tensor(_array(array_of(attribute.t), rng)))
    elif attribute.HasField("g"):
        rng.choice((_attribute, _wiring))(attribute.g, feeds, rng)
    else:
        node.attribute.remove(attribute)


def _wiring(graph, feeds, rng):
    nodes = [node for node in graph.node if node.input]
    if nodes:
        node = rng.choice(nodes)
        names = ["", *node.input, *rng.choice(nodes).input]
        node.input[rng.randrange(len(node.input))] = rng.choice(names)


def _feed(graph, feeds, rng):
    names = [name for name, item in feeds.items() if isinstance(item, np.ndarray)]
    if names:
        name = rng.choice(names)
        feeds[name] = _array(feeds[name], rng)


def _weight(graph, feeds, rng):
    if graph.initializer:
        tensor = rng.choice(graph.initializer)
        array = _array(array_of(tensor), rng)
        tensor.CopyFrom(as_tensor(array, tensor.name))


def _array(array, rng):
    if array.size and array.dtype.kind in "iuf" and rng.random() < 0.5:
        changed = array.copy()
        number = np.array(rng.choice(_FLOATS if array.dtype.kind == "f" else _INTEGERS))
        with np.errstate(all="ignore"):
            changed.flat[rng.randrange(array.size)] = number.astype(array.dtype)
        return changed
    if not array.ndim or rng.random() < 0.2:
        return array[None]
    axis = rng.randrange(array.ndim)
    if array.shape[axis] and rng.random() < 0.2:
        return np.array(array.take(0, axis), array.dtype)
    return array[(slice(None),) * axis + (slice(rng.choice((0, 1, -1))),)].copy()
