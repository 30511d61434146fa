"""From bytes to a ModelProto without its weights, or to the reason why they are no model."""

from collections.abc import Mapping

from google.protobuf.message import DecodeError

from epkit.loading.lookalikes import head_of, lookalike
from epkit.loading.protos import pb
from epkit.loading.storage import Memory, Span, Storage
from epkit.loading.wire import Malformed, Truncated, strip_weights
from epkit_api.errors import InvalidModel, NotAModel
from epkit_api.ops.schema_table import newest_ir_version

_IR_VERSION_TAG = b"\x08"


def parse(storage: Storage, label: str) -> tuple[pb.ModelProto, Mapping[bytes, Span]]:
    """The model, and where the bytes lie for each `raw_data` that is only a token."""
    try:
        message, spans = strip_weights(storage)
        proto = _decoded(message)
    except Malformed as fault:
        raise NotAModel(f"{label} {_diagnosis(storage, fault)}") from None
    newest = newest_ir_version(pb.IR_VERSION)
    if not 0 < proto.ir_version <= newest:
        cure = "Export it again" if proto.ir_version <= 0 else "Upgrade epkit and onnx"
        raise InvalidModel(
            f"{label} has IR version {proto.ir_version}, but the known ones are "
            f"1 to {newest}. {cure}"
        )
    return proto, spans


def _decoded(message: bytes) -> pb.ModelProto:
    try:
        proto = pb.ModelProto.FromString(message)
    except (DecodeError, UnicodeDecodeError):
        # protobuf says neither where nor why. A scan of every field finds most faults.
        strip_weights(Memory(message), large=0)
        raise Malformed("protobuf cannot parse it") from None
    if not proto.HasField("graph"):
        raise Malformed("it has no graph")
    return proto


def _diagnosis(storage: Storage, fault: Malformed) -> str:
    head = head_of(storage)
    if kind := lookalike(head):
        return f"is not an ONNX model: it {kind}"
    if not head.startswith(_IR_VERSION_TAG):
        return f"is not an ONNX model: it starts with the bytes {head[:8].hex(' ')}"
    if isinstance(fault, Truncated):
        return f"is truncated: {fault}. Download or copy it again"
    return f"is damaged, incomplete or not an ONNX model: {fault}. Download or export it again"
