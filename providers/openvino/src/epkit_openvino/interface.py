"""All that a program knows of its partition. It is stored with the blob."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from epkit_api import Graph
from epkit_api.dims import as_symbol
from epkit_api.dims.plain import Plain
from epkit_openvino.indices import IndexCheck

_LENGTH_BYTES = 8


class Interface(NamedTuple):
    device: str
    numerics: Mapping[str, str]
    fallback: str
    """Why it is not on the device that was asked for, if it is not."""
    inputs: Sequence[int]
    """Which of the partition's inputs the model takes."""
    outputs: int
    """How many of the model's outputs are the partition's. The rest serve the checks."""
    sized_by_shapes: bool
    """Whether inputs of the same shapes always give outputs of the same shapes."""
    checks: Sequence[IndexCheck]
    sizes: Plain = None
    """For a SizeCheck, if the blob was stored with one."""


def is_sized_by_shapes(graph: Graph) -> bool:
    given = {as_symbol(dim) for value in graph.inputs for dim in value.shape or ()}
    return all(value.symbols <= given for value in graph.outputs)


def pack(interface: Interface, blob: memoryview) -> bytes:
    header = json.dumps(interface).encode()
    return b"".join([len(header).to_bytes(_LENGTH_BYTES, "little"), header, blob])


def unpack(data: bytes) -> tuple[Interface, bytes]:
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    interface = Interface(*json.loads(bytes(data[_LENGTH_BYTES:end])))
    checks = [IndexCheck(*check) for check in interface.checks]
    return interface._replace(checks=checks), bytes(data[end:])
