"""EPContext nodes on their way from a plugin, and back to it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import helper

from epkit_api import ForeignForm, Graph, InvalidModel, ModelFiles, Node, ProviderError
from epkit_api.ops import MICROSOFT
from epkit_bridge import system
from epkit_bridge.host.answers import MadeNode
from epkit_bridge.host.graphs import ShownGraph
from epkit_bridge.host.scratch import Scratch

_CONTENT = "ep_cache_context"
_DEFAULTS = {"embed_mode": 1, "main_context": 1, "max_size": 0}
_MODEL = "model.onnx"


def context_node(made: MadeNode, graph: ShownGraph) -> Node:
    """The node that a plugin made for one of its graphs, on our values."""
    values = {
        shown.name: shown.value for shown in graph.initializers + graph.inputs + graph.outputs
    }
    if unknown := {*made.inputs, *made.outputs} - values.keys():
        raise ProviderError(f"the plugin's EPContext node names unknown values: {sorted(unknown)}")
    # Its binary may know them by the names that it was shown.
    ends = (*made.inputs, *made.outputs)
    if renamed := [name for name in ends if values[name].name != name]:
        raise ProviderError(f"two of a partition's values are both named like {renamed[0]!r}")
    inputs, outputs = (
        tuple(values[name] for name in names) for names in (made.inputs, made.outputs)
    )
    attributes = dict(made.attributes)
    if not attributes.get("embed_mode", 1) and _CONTENT in attributes:
        attributes[_CONTENT] = attributes[_CONTENT].decode(errors="surrogateescape")
    return Node("EPContext", inputs, outputs, attributes, MICROSOFT, 1, made.name)


def target_in(folder: Path, stem: str) -> Path:
    """The compiled model's path, after which a plugin names its files."""
    return folder / (f"{stem}.onnx" if stem and system.is_narrow(stem) else _MODEL)


def foreign_form(nodes: Sequence[Node], folder: Path, stem: str, info: str) -> ForeignForm:
    """With the files that a plugin wrote to the folder, under names that begin with `stem`."""
    paths = list(folder.iterdir()) if stem else []
    names = {p.name: p.name if p.name.startswith(stem) else f"{stem}.{p.name}" for p in paths}
    return ForeignForm(
        [_naming(node, names.get(_location(node))) for node in nodes],
        {names[path.name]: path.read_bytes() for path in paths},
        info,
    )


def with_defaults(node: Node) -> Node:
    return replace(node, attributes={**_DEFAULTS, **node.attributes})


def without_content(node: Node) -> Node:
    """For asking whose it is. Its file has not been checked yet, so no plugin may open it."""
    return with_defaults(
        replace(node, attributes={**node.attributes, "embed_mode": 1, _CONTENT: ""})
    )


def graph_of(nodes: Sequence[Node]) -> Graph:
    """A graph all of whose nodes' results are outputs."""
    outputs = tuple(value for node in nodes for value in node.writes)
    whole = Graph((), outputs, tuple(nodes))
    return replace(whole.subgraph(nodes), outputs=outputs)


def beside_their_files(
    nodes: Sequence[Node], files: ModelFiles, scratch: Scratch
) -> tuple[list[Node], Path | None]:
    """The nodes with bare names for their files, and a model's path in the folder of those.

    Files that a plugin could not open where they are get copied to the scratch folder.
    """
    locations = {node: _location(node) for node in nodes}
    paths = {location: files.locate(location) for location in filter(None, locations.values())}
    names = {location: path.name for location, path in paths.items() if path}
    folders = {path and system.narrow_path(path.parent) for path in paths.values()}
    folder = next(iter(folders), None)
    if len(folders) > 1 or None in folders or not all(map(system.is_narrow, names.values())):
        folder = scratch.folder
        names = {location: f"{index}.bin" for index, location in enumerate(paths)}
        for location, name in names.items():
            (folder / name).write_bytes(files.read_whole(location))
    moved = [_naming(node, names.get(location)) for node, location in locations.items()]
    return list(map(with_defaults, moved)), folder and folder / _MODEL


def _naming(node: Node, file: str | None) -> Node:
    return replace(node, attributes={**node.attributes, _CONTENT: file}) if file else node


def _location(node: Node) -> str:
    content = node.attributes.get(_CONTENT, "")
    if node.attributes.get("embed_mode", 1):
        return ""
    if not isinstance(content, str):
        raise InvalidModel(f"{node}: the name of its file is not text")
    return content


def packed(made: MadeNode, graph: ShownGraph, partition: Graph) -> bytes | None:
    """An embedding node for the compile cache, unless it needs more than the partition's ends."""
    names = [graph.model.name_of(value) for value in partition.inputs + partition.outputs]
    if names != [value.name for value in partition.inputs + partition.outputs]:
        return None
    if not {*made.inputs, *made.outputs} <= {*names} or not made.attributes.get("embed_mode", 1):
        return None
    proto = helper.make_node("EPContext", made.inputs, made.outputs, made.name, **made.attributes)
    return proto.SerializeToString()


def unpacked(data: bytes, partition: Graph) -> Node:
    proto = onnx.NodeProto.FromString(data)
    values = {value.name: value for value in partition.inputs + partition.outputs}
    inputs, outputs = (tuple(values[name] for name in ends) for ends in (proto.input, proto.output))
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in proto.attribute}
    attributes = {k: tuple(v) if isinstance(v, list) else v for k, v in given.items()}
    return Node(proto.op_type, inputs, outputs, attributes, MICROSOFT, 1, proto.name)
