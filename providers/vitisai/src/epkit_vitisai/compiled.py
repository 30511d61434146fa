"""A compiled partition, and its stored form: a line of JSON, then the runtime's EPContext model."""

import json
from typing import NamedTuple

from epkit_api import InvalidModel


class Compiled(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    cache_key: str
    offload: str
    """What the compiler reported, kept because a load reports nothing."""
    context_model: bytes

    def packed(self) -> bytes:
        return json.dumps(self[:-1]).encode() + b"\n" + self.context_model

    @classmethod
    def unpacked(cls, data: bytes) -> "Compiled":
        header, _, model = bytes(data).partition(b"\n")
        try:
            inputs, outputs, key, offload = json.loads(header)
            # The key names a folder, and these bytes come from a model file.
            return cls(list(inputs), list(outputs), bytes.fromhex(key).hex(), str(offload), model)
        except (ValueError, TypeError) as error:
            raise InvalidModel(f"these are not the bytes of a Vitis AI program: {error}") from None
