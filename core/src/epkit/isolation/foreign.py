"""Compiled models in a vendor's own form, across the two processes."""

from pathlib import Path
from typing import Any

from epkit.isolation.mirror import flattened, restored
from epkit_api import Graph, TensorType, Value
from epkit_api.contract.foreign import ForeignForm
from epkit_api.toolkit.worker import Call
from epkit_api.toolkit.worker_errors import blaming_worker


class CallersFiles:
    """The files beside the model, as the child sees them. The caller decides what it may read."""

    def __init__(self, call: Call, provider: str) -> None:
        self._call, self._provider = call, provider

    def read_whole(self, location: str) -> bytes:
        return bytes(self._ask("read", location))

    def locate(self, location: str) -> Path | None:
        path = self._ask("locate", location)
        return None if path is None else Path(path)

    def _ask(self, *question: str) -> Any:
        with blaming_worker(self._provider, "reading a file of the model"):
            return self._call.ask(list(question))


def flat_form(form: ForeignForm, partition: Graph) -> list[object]:
    """Values go by number: the partition's inputs and outputs first, then those between nodes."""
    edges = dict.fromkeys(partition.inputs + partition.outputs)
    inner = dict.fromkeys(v for n in form.nodes for v in n.reads + n.writes if v not in edges)
    numbers = {value: number for number, value in enumerate([*edges, *inner])}
    nodes = flattened(form.nodes, lambda v: ["value", numbers[v]] if isinstance(v, Value) else None)
    described = [
        (v.name, TensorType(v.dtype, v.static_shape), v.constant and v.constant.read())
        for v in inner
    ]
    return [flattened(described), nodes, form.files, form.compatibility]


def restored_form(flat: list[Any], partition: Graph) -> ForeignForm:
    described, nodes, files, compatibility = flat
    values = list(dict.fromkeys(partition.inputs + partition.outputs))
    for name, type_, array in restored(described):
        values.append(Value(name, type_) if array is None else Value.of(name, array))
    return ForeignForm(restored(nodes, lambda _, parts: values[parts[0]]), files, compatibility)
