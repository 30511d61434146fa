"""Small ONNX models, built in a line or two."""

import re

import numpy as np
import onnx
from onnx import helper

from epkit_api.toolkit.protos import tensor_proto

DOMAIN_VERSIONS = {"ai.onnx.ml": 3, "com.microsoft": 1, "com.amd.quark": 1}
_NAMED = re.compile(r"(?<=\s)\[(\w+)\] (\w+)(?=[\w, ]* = [\w.]+)")
# An omitted input, or a name with a number between dots.
_QUOTED = re.compile(r'"((?="[\w\s,."]*\))|\w+\.\d+\.\w+)"')


def tensor_info(name, dtype, shape):
    return helper.make_tensor_value_info(name, as_tensor(np.empty(0, dtype)).data_type, shape)


def as_tensor(array, name=""):
    array = np.asarray(array)
    return tensor_proto(array.astype(object) if array.dtype.kind == "U" else array, name)


def node(op_type, inputs, outputs, **attributes):
    """A node whose inputs and outputs are given as strings of names. `-` is an omitted one."""
    inputs, outputs = ([name.strip("-") for name in text.split()] for text in (inputs, outputs))
    return helper.make_node(op_type, inputs, outputs, **attributes)


def make_model(nodes, inputs, outputs, constants=None, *, opset=21, domains=None):
    """`inputs` maps names to arrays, or to (dtype, shape). `outputs` is a string of names."""
    infos = [
        tensor_info(name, *((spec.dtype, spec.shape) if hasattr(spec, "shape") else spec))
        for name, spec in inputs.items()
    ]
    weights = [as_tensor(a, name) for name, a in (constants or {}).items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs.split()]
    graph = helper.make_graph(nodes, "test", infos, results, weights)
    versions = {"": opset, **DOMAIN_VERSIONS, **(domains or {})}
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def single_op(op_type, *arrays, outputs=1, opset=21, domain="", domains=None, **attributes):
    """A one-node model and its feeds. An array of None is an omitted input."""
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays) if array is not None}
    inputs = " ".join("-" if array is None else f"x{i}" for i, array in enumerate(arrays))
    names = " ".join(f"y{i}" for i in range(outputs))
    only = node(op_type, inputs, names, domain=domain, **attributes)
    return make_model([only], feeds, names, opset=opset, domains=domains), feeds


def parse_model(text):
    """As onnx's, of which an older one reads neither `[name] y = ...` nor a quoted name."""
    names = {output: name for name, output in _NAMED.findall(text)}
    text = _QUOTED.sub(lambda name: f"_hex_{name[1].encode().hex()}", _NAMED.sub(r"\2", text))
    model = onnx.parser.parse_model(text)
    graphs = [model.graph]
    for graph in graphs:
        for info in (*graph.input, *graph.output):
            info.name = _unquoted(info.name)
        for each in graph.node:
            if each.output[0] in names:
                each.name = names[each.output[0]]
            each.input[:], each.output[:] = (
                [*map(_unquoted, n)] for n in (each.input, each.output)
            )
            graphs.extend(attribute.g for attribute in each.attribute if attribute.HasField("g"))
    return model


def _unquoted(name):
    return bytes.fromhex(name[5:]).decode() if name.startswith("_hex_") else name


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)
