"""Seeded mutations of a model. EPKIT_FUZZ_ROUNDS sets how many each test tries."""

import os
import random

import onnx
from google.protobuf.message import DecodeError, Message

from epkit.loading import load_model
from epkit.loading.storage import Memory
from epkit.loading.wire import strip_weights
from epkit_api.errors import EpkitError
from tests.core.loading.builders import external, sized_field, varied_model, varint

ROUNDS = int(os.environ.get("EPKIT_FUZZ_ROUNDS", "1500"))
NUMBERS = [0, 1, 2, 3, 6, 7, 8, 9, 13, 16, 22, 27, -1, 2**31 - 1]
# A group that holds a field with the graph's number, and a field that is not in onnx.proto.
ODD_FIELDS = [b"\x7b" + sized_field(7, 9) + b"\xff" * 9 + b"\x7c", b"\xf9\x07" + bytes(8)]


def seed_model():
    model = varied_model(5)
    model.graph.initializer.append(external("far", "data", [4], offset=4))
    return model


def mutated_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        match rng.randrange(8):
            case 0:
                del data[at : at + rng.choice([1, 5, len(data)])]
            case 1:
                data[at:at] = rng.randbytes(rng.randint(1, 4))
            case 2:
                data[at : at + 1] = varint(rng.getrandbits(rng.choice([8, 31, 33, 64, 77])))
            case 3:
                data += rng.choice([*ODD_FIELDS, bytes(data)])
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from messages_in(inner)


def mutated_fields(rng):
    """A well-formed message that makes less sense."""
    model = seed_model()
    messages = list(messages_in(model))
    names = ["", "x", "a", "y", "in", "F", "If", "Constant", "Loop", "local", "value", "slope"]
    for _ in range(rng.randint(1, 4)):
        message = rng.choice(messages)
        used = [field for field, _ in message.ListFields()]
        field = rng.choice(used if used and rng.random() < 0.7 else message.DESCRIPTOR.fields)
        if rng.random() < 0.25:
            message.ClearField(field.name)
            continue
        if field.message_type:
            alike = [m for m in messages if field.message_type == m.DESCRIPTOR]
            slot = getattr(message, field.name)
            data = rng.choice(alike).SerializeToString() if alike else b""
            (slot if isinstance(slot, Message) else slot.add()).ParseFromString(data)
            continue
        choices = {field.TYPE_STRING: names, field.TYPE_BYTES: [b"", b"\xff", bytes(20)]}
        choices[field.TYPE_UINT64] = [0, 2**63]
        choices[field.TYPE_INT64] = [*NUMBERS, 2**40, 2**63 - 1, -(2**63)]
        options = choices.get(field.type, NUMBERS)
        value = rng.choice(list(field.enum_type.values_by_number) if field.enum_type else options)
        if hasattr(items := getattr(message, field.name), "insert"):
            items.insert(rng.randint(0, len(items)), value)
        else:
            setattr(message, field.name, value)
    return model.SerializeToString()


def by_protobuf(data):
    try:
        return onnx.ModelProto.FromString(data).SerializeToString()
    except DecodeError:
        return None


def by_scanner(data, large):
    try:
        message, spans = strip_weights(Memory(data), large)
        model = onnx.ModelProto.FromString(message)
    except (EpkitError, DecodeError):
        return None
    for tensor in messages_in(model):
        if isinstance(tensor, onnx.TensorProto) and (span := spans.get(tensor.raw_data)):
            tensor.raw_data = data[span.offset : span.offset + span.length]
    return model.SerializeToString()


def test_the_scanner_finds_every_large_tensor():
    data = varied_model().SerializeToString()
    message, spans = strip_weights(Memory(data))
    assert [span.length for span in spans.values()] == [4400] * 4
    assert len(message) < len(data) - 4 * 4300


def test_the_scanner_agrees_with_protobuf():
    original, parsed = seed_model().SerializeToString(), 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        data = mutated_bytes(original, rng)
        wanted = by_protobuf(data)
        assert by_scanner(data, rng.choice([0, 8, 64])) == wanted, seed
        parsed += wanted is not None
    assert ROUNDS // 10 < parsed < ROUNDS


def test_only_epkit_errors_come_out():
    original, loaded = seed_model().SerializeToString(), 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        data = mutated_fields(rng) if seed % 2 else mutated_bytes(original, rng)
        try:
            graph = load_model(data, external_data={"data": bytes(20)}).graph
        except EpkitError:
            continue
        loaded += 1
        assert_well_formed(graph)
    assert ROUNDS // 20 < loaded < ROUNDS


def assert_well_formed(graph):
    known = set(graph.inputs)
    for node in graph.nodes:
        assert all(value in known or value.constant for value in node.reads)
        assert known.isdisjoint(node.writes)
        known.update(node.writes)
        for body in node.bodies.values():
            assert_well_formed(body)
    assert all(value in known or value.constant for value in graph.outputs)
