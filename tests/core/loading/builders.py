"""Pieces of models that the loader's tests share."""

import gc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from epkit.loading import load_model
from epkit_api.errors import InvalidModel
from tests.support.models import floats, make_model, node, tensor_info
from tests.support.processes import descriptors

X = {"x": (np.float32, [2])}
TRUE = {"yes": np.array(True)}


def load(model, **options):
    return load_model(model.SerializeToString(), **options)


def assert_refused(source, words, **options):
    if isinstance(source, onnx.ModelProto):
        source = source.SerializeToString()
    with pytest.raises(InvalidModel, match=words):
        load_model(source, **options)


def body(nodes, inputs, outputs, constants=None):
    """A nested graph with untyped inputs and outputs."""
    infos = [[onnx.ValueInfoProto(name=n) for n in names.split()] for names in (inputs, outputs)]
    weights = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    return helper.make_graph(nodes, "body", *infos, weights)


def branch(output, then, otherwise=None, condition="yes"):
    return node("If", condition, output, then_branch=then, else_branch=otherwise or then)


def function(name, inputs, outputs, nodes, *, opset=21, defaults=None, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    protos = [helper.make_attribute(key, value) for key, value in (defaults or {}).items()]
    return helper.make_function(
        "local", name, inputs.split(), outputs.split(), nodes, opsets, [], protos, **options
    )


def call(name, inputs, outputs, /, **attributes):
    made = node("call", inputs, outputs, domain="local", **attributes)
    made.op_type = name
    return made


def referring(made, **references):
    """The node with attributes that refer to the function's."""
    for name, target in references.items():
        made.attribute.add(name=name, ref_attr_name=target)
    return made


def with_functions(nodes, outputs, *functions, constants=None, opset=21):
    model = make_model(nodes, X, outputs, constants, opset=opset, domains={"local": 1})
    model.functions.extend(functions)
    return model


def holding(*tensors):
    """A model whose outputs are these initializers."""
    model = make_model([], {}, " ".join(tensor.name for tensor in tensors))
    model.graph.initializer.extend(tensors)
    return model


def external(name, location, shape, data_type=TensorProto.FLOAT, **entries):
    tensor = TensorProto(name=name, data_type=data_type, dims=shape)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def sparse(name, values, indices, shape):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(values, name), numpy_helper.from_array(np.array(indices)), shape
    )


def saved(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def first_constant(loaded):
    return loaded.graph.outputs[0].constant


def open_descriptors(*, collect=True):
    if collect:
        gc.collect()
    return len(descriptors())


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def sized_field(number, length):
    """What comes before the bytes of a protobuf field."""
    return varint(number << 3 | 2) + varint(length)


def varied_model(width=1100):
    """A model with a tensor of `width` floats in each place where one can be."""

    def constant(name, seed):
        return node("Constant", "", name, value=numpy_helper.from_array(floats(width, seed=seed)))

    then = body([constant("c", 1), node("Sum", "c w a", "t")], "", "t", {"w": floats(width)})
    leaky = referring(node("LeakyRelu", "s", "out"), alpha="slope")
    nodes = [
        node("Add", "x big", "a", name="first"),
        branch("b", then, body([], "", "a")),
        call("F", "b", "f", slope=0.5),
        node("Constant", "", "axes", value_ints=[0]),
        node("Unsqueeze", "f axes", "u"),
        node("Pad", "u pads", "p", mode="edge"),
        node("Add", "p thin", "y"),
    ]
    constants = {"big": floats(width, seed=2), "pads": np.array([0, 0, 1, 0]), **TRUE}
    model = make_model(nodes, {"x": (np.float32, ["n"])}, "y", constants, domains={"local": 1})
    inner = [constant("k", 3), node("Mul", "in k", "s"), leaky]
    model.functions.append(function("F", "in", "out", inner, defaults={"slope": 0.1}))
    model.graph.sparse_initializer.append(sparse("thin", floats(2), [1, 3], [width]))
    model.graph.initializer.append(helper.make_tensor("half", TensorProto.FLOAT16, [2], [1, 2]))
    model.graph.value_info.append(tensor_info("a", np.float32, ["n"]))
    return model
