"""EPContext nodes, each of which holds a compiled partition or says where it lies."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from epkit.loading.external import ExternalData
from epkit.programs.seal import Damaged, checksum_of
from epkit_api import Graph, InvalidModel, Node
from epkit_api.contract.foreign import is_context as is_context

DOMAIN = "com.microsoft"
COMPATIBILITY_KEY = "ep_compatibility_info."
"""With a provider's name after it, the model metadata that holds its compatibility string."""

_MARK = "epkit"


def owner_of(node: Node) -> str | None:
    """The provider whose bytes epkit stored in this node. Other runtimes' nodes have none."""
    is_ours = is_context(node) and str(node.attributes.get("notes")).startswith(f"{_MARK}:")
    return str(node.attributes.get("source")) if is_ours else None


def context_node(partition: Graph, name: str, provider: str, version: str, sealed: bytes) -> Node:
    attributes = {
        "source": provider,
        "ep_sdk_version": version,
        "partition_name": name,
        "main_context": 1,
        **_location(sealed, 0),
        "embed_mode": 1,
        "ep_cache_context": sealed,
    }
    sources = sources_of(partition)
    return Node(
        "EPContext", partition.inputs, partition.outputs, attributes, DOMAIN, 1, name, sources
    )


def sources_of(partition: Graph) -> tuple[str, ...]:
    return tuple(dict.fromkeys(source for node in partition.walk() for source in node.sources))


def file_of(node: Node) -> str | None:
    """The file that an EPContext node names, if any."""
    content = node.attributes.get("ep_cache_context")
    return str(content) if content and not node.attributes.get("embed_mode", 1) else None


def stored_beside(node: Node, file: str, offset: int) -> Node:
    """The embedding node, changed to say that its bytes lie in a file."""
    location = _location(node.attributes["ep_cache_context"], offset)
    return replace(
        node, attributes={**node.attributes, **location, "embed_mode": 0, "ep_cache_context": file}
    )


def stated_checksum(node: Node) -> str:
    return str(node.attributes["notes"]).rpartition(":")[2]


def sealed_bytes(node: Node, external: ExternalData) -> bytes | memoryview:
    content = node.attributes.get("ep_cache_context")
    fields = str(node.attributes["notes"]).split(":")
    if len(fields) != 4 or not all(
        field.isascii() and field.isdecimal() and len(field) < 20 for field in fields[1:3]
    ):
        raise Damaged("its notes do not say where its data lies")
    sealed: bytes | memoryview
    if node.attributes.get("embed_mode", 1):
        sealed = content if isinstance(content, bytes) else b""
    else:
        try:
            sealed = external.read(str(content), int(fields[1]), int(fields[2])).data
        except InvalidModel as error:
            raise InvalidModel(f"{node}: {error}") from error
    if checksum_of(sealed) != stated_checksum(node):
        raise Damaged("its data was made for another model, or has been altered")
    return sealed


def _location(sealed: bytes, offset: int) -> Mapping[str, Any]:
    return {"notes": f"{_MARK}:{offset}:{len(sealed)}:{checksum_of(sealed)}"}
