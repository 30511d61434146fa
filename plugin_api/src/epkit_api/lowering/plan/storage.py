"""A bundle as bytes: the length of a JSON header, the header, the code, and the weights."""

import hashlib
import json
import math

import numpy as np

from epkit_api.dims import Dim
from epkit_api.dims.plain import DimReader, DimWriter, Plain
from epkit_api.graph import Constant, TensorType, Value, dtype_from_onnx, dtype_to_onnx
from epkit_api.lowering.plan.steps import Bundle, InPlace, Plan, Pointer, Step
from epkit_api.toolkit.memory_plan import Lifetime

FORMAT = 2
"""Every earlier one is read too. From 2 on, steps and code may be of kinds that 1 lacks."""
_LENGTH_BYTES, _ALIGNMENT = 8, 16
_CODE_BYTES = "cubin"  # the header's key


def to_bytes(bundle: Bundle) -> bytes:
    writer = DimWriter()
    header = {
        "plans": [_write_plan(writer, plan) for plan in bundle.plans],
        "weights": [[dtype_to_onnx(weight.dtype), weight.shape] for weight in bundle.weights],
        _CODE_BYTES: len(bundle.code),
        "dims": writer.table,
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    # Weights that start aligned are uploaded without a copy.
    text += b" " * (-(_LENGTH_BYTES + len(text) + len(bundle.code)) % _ALIGNMENT)
    weights = [weight.read().reshape(-1).view(np.uint8).data for weight in bundle.weights]
    return b"".join([len(text).to_bytes(_LENGTH_BYTES, "little"), text, bundle.code, *weights])


def from_bytes(data: bytes) -> Bundle:
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    header = json.loads(bytes(data[_LENGTH_BYTES:start]))
    code = bytes(data[start : start + header[_CODE_BYTES]])
    start += len(code)
    digest = hashlib.sha256(data).digest()  # so that all who load these bytes share the weights
    weights: list[Constant] = []
    for element, shape in header["weights"]:
        array = np.frombuffer(data, dtype_from_onnx(element), math.prod(shape), start)
        key = digest, len(weights)  # an empty weight starts where the next one does
        # Unlike Constant.of, this does not copy an array that is not aligned until it is read.
        weights.append(Constant(array.dtype, tuple(shape), array.view, key, cost=0))
        start += array.nbytes
    reader = DimReader(header["dims"])
    return Bundle([_read_plan(reader, plan) for plan in header["plans"]], weights, code)


def _write_value(writer: DimWriter, value: Value) -> Plain:
    assert value.dtype is not None and value.shape is not None
    contents = None if value.contents is None else writer.dims(value.contents)
    return [value.name, dtype_to_onnx(value.dtype), writer.dims(value.shape), contents]


def _read_value(reader: DimReader, plain: Plain) -> Value:
    name, element, shape, contents = plain
    type_ = TensorType(dtype_from_onnx(element), reader.dims(shape))
    return Value(name, type_, contents=None if contents is None else reader.dims(contents))


def _write_plan(writer: DimWriter, plan: Plan) -> Plain:
    def argument(item: Dim | Pointer) -> Plain:
        if isinstance(item, Pointer):
            return {item.home: [item.number, writer.dim(item.offset)]}
        return writer.dim(item)

    return {
        "inputs": [_write_value(writer, value) for value in plan.inputs],
        "facts": writer.facts(plan.facts),
        "steps": [
            [s.kind, s.name, writer.dim(s.work), s.details, [*map(argument, s.arguments)], s.nodes]
            for s in plan.steps
        ],
        "scratch": [[writer.dim(size), first, last] for size, first, last in plan.scratch],
        "outputs": [_write_value(writer, value) for value in plan.outputs],
        "faults": plan.faults,
        "in_place": plan.in_place,
    }


def _read_plan(reader: DimReader, plain: Plain) -> Plan:
    def argument(item: Plain) -> Dim | Pointer:
        if isinstance(item, dict):
            [(home, (number, offset))] = item.items()
            return Pointer(home, number, reader.dim(offset))
        return reader.dim(item)

    return Plan(
        [_read_value(reader, value) for value in plain["inputs"]],
        reader.facts(plain["facts"]),
        [
            Step(kind, name, reader.dim(work), details, [*map(argument, arguments)], nodes)
            for kind, name, work, details, arguments, nodes in plain["steps"]
        ],
        [Lifetime(reader.dim(size), first, last) for size, first, last in plain["scratch"]],
        [_read_value(reader, value) for value in plain["outputs"]],
        plain["faults"],
        [InPlace(*pair) for pair in plain.get("in_place", ())],  # the first releases wrote none
    )
