"""Writing a precompiled graph as an EPContext model."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from epkit.compiled.overwriting import FileUse, check_no_overwrite
from epkit.programs import nodes
from epkit_api import Constant, Graph, InvalidArgument, Node, Value
from epkit_api.forking import fork_safe
from epkit_api.graph import dtype_to_onnx
from epkit_api.records import dataclass
from epkit_api.toolkit import files
from epkit_api.toolkit.raw import to_raw

if TYPE_CHECKING:
    from onnx import ModelProto

MAX_EMBEDDED_BYTES = 2**31 - 2**26
"""A protobuf message holds 2 GB, and the graph itself needs some of that."""

_PAGE = 4096


class Precompiled(NamedTuple):
    graph: Graph
    """Its nodes in epkit's own form have their bytes embedded."""
    files: Mapping[str, bytes]
    """Those that its nodes in a vendor's form name."""


@dataclass(frozen=True, kw_only=True)
class Destination:
    path: Path | None
    """The model's file, or where it will be put. Other files go beside it."""
    embed: bool
    weights_file: str | None = None
    """Where the weights of nodes that were not compiled go, if not into the model."""
    weights_above: int = 1024
    shares: bool = False
    stops_sharing: bool = False
    purpose: str = "the compiled model"
    in_use: Sequence[FileUse] = ()
    """The files that the call reads or writes. Those whose names come late are held to them."""

    @classmethod
    def of(
        cls,
        is_set: Callable[[str], bool],
        path: Path | None,
        embed: bool,
        weights_file: str | None,
        weights_above: int = 1024,
    ) -> "Destination":
        """`is_set` reads the switches among the session's config entries."""
        if weights_file and path:
            beside = (path.parent / weights_file).resolve()
            if not beside.is_relative_to(path.parent.resolve()):
                raise InvalidArgument(f"the weights' file {weights_file} must lie in {path.parent}")
            _check_writable(beside)
            weights_file = beside.relative_to(path.parent.resolve()).as_posix()
        return cls(
            path=path,
            embed=embed,
            weights_file=weights_file,
            weights_above=weights_above,
            shares=is_set("ep.share_ep_contexts"),
            stops_sharing=is_set("ep.stop_share_ep_contexts"),
        )

    def file_stem(self, partition: int) -> str | None:
        """How the names of a vendor's files for one partition begin, unless bytes are embedded."""
        return None if self.embed else f"{self.place('compiled bytes').name}.{partition}"

    def place(self, what: str) -> Path:
        """The model's path, without which `what` cannot be written."""
        if self.path is None:
            raise InvalidArgument(f"the {what} must go beside the model, so it needs a path")
        return self.path

    def files(self) -> list[FileUse]:
        """Those that are known to be written before anything is compiled."""
        if self.path is None:
            return []
        uses = [FileUse(self.path, self.purpose, is_written=True)]
        if not self.embed:
            uses.append(self.side_file(_binary_of(self).name, "compiled bytes"))
        if self.weights_file:
            uses.append(self.side_file(self.weights_file, "weights"))
        return uses

    def side_file(self, name: str, what: str) -> FileUse:
        return FileUse(self.place(what).parent / name, f"{self.purpose}'s {what}", is_written=True)


def output_path(original: Path | None, given: str | os.PathLike[str] | None) -> Path:
    """Where the compiled model goes: as given, or else to `<name>_ctx.onnx` beside the original."""
    if given:
        path = Path(given).absolute()
    elif original:
        path = original.with_name(f"{original.stem}_ctx.onnx")
    else:
        raise InvalidArgument("a model given as bytes needs a path for its compiled form")
    _check_writable(path)
    return path


def _check_writable(path: Path) -> None:
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InvalidArgument(f"{path} must name a file in a folder that exists")


def serialized(model: Precompiled, outputs: Sequence[Value], destination: Destination) -> bytes:
    """The model's bytes, once its other files are written. `outputs` gives their declared types."""
    from epkit_api.toolkit.export import to_onnx  # only now, since it imports onnx

    graph = model.graph
    contexts = [node for node in graph.nodes if nodes.owner_of(node)]
    compiled_bytes = sum(len(node.attributes.get("ep_cache_context", "")) for node in graph.nodes)
    goes_beside = bool(contexts) and not destination.embed
    if goes_beside:
        compiled_bytes = 0
    elif compiled_bytes > MAX_EMBEDDED_BYTES:
        raise InvalidArgument(
            f"{compiled_bytes:,} compiled bytes are too many to embed. Put them beside the model"
        )
    values = [*graph.outputs, *(value for node in graph.walk() for value in node.reads)]
    constants = {value.constant.key: value.constant for value in values if value.constant}
    weight_bytes = sum(constant.size * constant.dtype.itemsize for constant in constants.values())
    weights_file = destination.weights_file
    if not weights_file and compiled_bytes + weight_bytes > MAX_EMBEDDED_BYTES:
        weights_file = f"{destination.place('weights').name}.data"
    late = [destination.side_file(name, "vendor's file") for name in model.files]
    if weights_file and destination.path:
        late.append(destination.side_file(weights_file, "weights"))
    check_no_overwrite([*destination.in_use, *destination.files(), *late])
    if goes_beside:
        graph = graph.rewritten(_put_beside(contexts, destination))
    for name, data in model.files.items():
        files.write_whole(destination.place("compiled bytes").with_name(name), data)
    exported = to_onnx(
        _as_declared(graph, outputs),
        weights_as_inputs_above=destination.weights_above if weights_file else None,
    )
    if weights_file and exported.weights:
        folder = destination.place("weights").parent
        _put_weights(exported.model, exported.weights, folder, weights_file)
    return exported.model.SerializeToString()


def _as_declared(graph: Graph, outputs: Sequence[Value]) -> Graph:
    """The graph with its outputs' own names, which simplifying may have lost."""
    inputs = {value.name: value for value in graph.inputs}
    renamed: dict[Value, Value] = {}
    copies, results = [], []
    for value, declared in zip(graph.outputs, outputs, strict=True):
        result = inputs.get(declared.name) or Value(declared.name, value.type or declared.type)
        if graph.producer(value) and value not in renamed:
            renamed[value] = result
        elif result is not value:
            version = max((n.version for n in graph.nodes if not n.domain), default=21)
            copies.append(
                Node("Identity", (value,), (result,), version=version, name=declared.name)
            )
        results.append(result)
    return replace(graph, nodes=(*graph.nodes, *copies), outputs=tuple(results)).substituted(
        renamed
    )


def _put_beside(contexts: Sequence[Node], destination: Destination) -> dict[Node, list[Node]]:
    moved = {}
    with _context_file(destination) as (file, name, offsets):
        for node in contexts:
            checksum = nodes.stated_checksum(node)
            if checksum not in offsets:
                offsets[checksum] = file.tell()
                file.write(node.attributes["ep_cache_context"])
            moved[node] = [nodes.stored_beside(node, name, offsets[checksum])]
    return moved


_groups: dict[Path, tuple[Path, dict[str, int]]] = {}
"""For each folder, the file that sharing sessions are writing, and what is in it."""
_groups_lock = fork_safe(threading.Lock())


def _group_of(destination: Destination) -> tuple[Path, dict[str, int]] | None:
    group = _groups.get(destination.place("compiled bytes").parent) if destination.shares else None
    return group if group and group[0].exists() else None


def _binary_of(destination: Destination) -> Path:
    group, model = _group_of(destination), destination.place("compiled bytes")
    return group[0] if group else model.with_name(f"{model.name}.bin")


@contextlib.contextmanager
def _context_file(destination: Destination) -> Iterator[tuple[BinaryIO, str, dict[str, int]]]:
    with _groups_lock:
        group = _group_of(destination)
        path, offsets = group or (_binary_of(destination), {})
        if destination.shares:
            _groups.pop(path.parent, None)
        with path.open("ab") if group else files.replacing(path) as file:
            yield file, path.name, offsets
        if destination.shares and not destination.stops_sharing:
            _groups[path.parent] = path, offsets


def _put_weights(
    model: "ModelProto", weights: Mapping[str, Constant], folder: Path, name: str
) -> None:
    """Turn the trailing inputs into initializers in a file, reading one at a time."""
    from onnx import TensorProto

    del model.graph.input[-len(weights) :]
    with files.replacing(folder / name) as file:
        for label, constant in weights.items():
            data = to_raw(constant.read()).data
            offset = file.seek(-file.tell() % _PAGE, os.SEEK_CUR)
            file.write(data)
            tensor = model.graph.initializer.add(
                name=label,
                dims=constant.shape,
                data_type=dtype_to_onnx(constant.dtype),
                data_location=TensorProto.EXTERNAL,
            )
            for key, value in (("location", name), ("offset", offset), ("length", len(data))):
                tensor.external_data.add(key=key, value=str(value))
