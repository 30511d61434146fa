"""An OrtGraph as one of our graphs."""

import contextlib

import numpy as np

from epkit_api import (
    Constant,
    EpkitError,
    Graph,
    ModelMetadata,
    Node,
    ProviderError,
    Unsupported,
    Value,
)
from epkit_api.ops import normalized
from epkit_bridge.abi import AttributeType, CData, ffi
from epkit_bridge.export.api import Api, text_of
from epkit_bridge.export.tensors import constant_of, declared_type, is_plain

OPAQUE = "epkit.opaque"
"""The domain of a node that stays with ONNX Runtime, of which only the edges are known."""

_NUMBERS = {
    AttributeType.INT: np.int64,
    AttributeType.INTS: np.int64,
    AttributeType.FLOAT: np.float32,
    AttributeType.FLOATS: np.float32,
}


class Reader:
    """An OrtGraph lasts only for the call that passes it. So do its weights, unless copied."""

    def __init__(self, api: Api, graph: CData, *, copies_weights: bool) -> None:
        self._api, self._source, self._copies_weights = api, graph, copies_weights
        self._values: dict[str, Value] = {}
        self._opsets = self._read_opsets()
        self._is_open = True
        self.pointers: dict[Node, CData] = {}

    def close(self) -> None:
        self._is_open = False

    def graph(self) -> Graph:
        """Each node has its position as its one source. The inputs are whatever nodes need."""
        api = self._api
        for position, pointer in enumerate(api.items("Graph", "Nodes", self._source)):
            self.pointers[self._node(pointer, str(position))] = pointer
        outputs = tuple(filter(None, self._edges("Graph", "Outputs", self._source)))
        name = api.text("Graph_GetName", self._source)
        return Graph((), outputs, tuple(self.pointers), name, self._metadata())

    def _node(self, pointer: CData, source: str) -> Node:
        api = self._api
        op_type, name = (api.text(f"Node_Get{part}", pointer) for part in ("OperatorType", "Name"))
        inputs, outputs = (self._edges("Node", side, pointer) for side in ("Inputs", "Outputs"))
        name, domain = name or f"{op_type}_{source}", api.text("Node_GetDomain", pointer)
        is_free = not api.text("Node_GetEpName", pointer)
        if is_free and all(map(_can_cross, inputs + outputs)):
            version = self._opsets.get(domain) or api.get("Node_GetSinceVersion", pointer)
            with contextlib.suppress(EpkitError):  # it is ONNX Runtime's to run, or to refuse
                attributes = dict(map(self._attribute, api.items("Node", "Attributes", pointer)))
                return normalized(
                    Node(op_type, inputs, outputs, attributes, domain, version, name, (source,))
                )
        captures = self._edges("Node", "ImplicitInputs", pointer)
        return Node(op_type, inputs + captures, outputs, domain=OPAQUE, name=name)

    def _edges(self, owner: str, side: str, subject: CData) -> tuple[Value | None, ...]:
        return tuple(map(self._value, self._api.items(owner, side, subject)))

    def _value(self, info: CData) -> Value | None:
        api = self._api
        name = api.text("GetValueInfoName", info) if info else ""
        if name and name not in self._values:
            value = Value(name, declared_type(api, info))
            is_numeric = value.dtype is not None and not value.dtype.hasobject
            if is_numeric and api.get("ValueInfo_IsConstantInitializer", info):
                tensor = api.get("ValueInfo_GetInitializerValue", info)
                constant = constant_of(api, tensor, self._check_open)
                value = Value.of(name, constant.read() if self._copies_weights else constant)
            self._values[name] = value
        return self._values.get(name)

    def _check_open(self) -> None:
        if not self._is_open:
            raise ProviderError("inside ONNX Runtime, read weights from the partition, in compile")

    def _attribute(self, pointer: CData) -> tuple[str, object]:
        api = self._api
        name, kind = api.text("OpAttr_GetName", pointer), api.get("OpAttr_GetType", pointer)
        if kind == AttributeType.TENSOR:
            tensor = api.get("OpAttr_GetTensorAttributeAsOrtValue", pointer)
            with api.owning(tensor, "Value"):
                constant = constant_of(api, tensor, self._check_open)
                if constant.dtype.hasobject:
                    raise Unsupported("a tensor of strings")
                return name, Constant.of(constant.read())
        if kind not in (*_NUMBERS, AttributeType.STRING, AttributeType.STRINGS):
            raise Unsupported("a graph, or a kind that the ABI cannot pass")
        size = ffi.new("size_t*")
        # Given no room, it reports the size that it needs, with an error.
        api.table.ReleaseStatus(api.table.ReadOpAttr(pointer, kind, ffi.NULL, 0, size))
        buffer = ffi.new("char[]", size[0] + 1)
        api.check(api.table.ReadOpAttr(pointer, kind, buffer, size[0], size))
        data = bytes(ffi.buffer(buffer, size[0]))
        if kind in _NUMBERS:
            numbers = np.frombuffer(data, _NUMBERS[kind]).tolist()
            is_single = kind in (AttributeType.INT, AttributeType.FLOAT)
            return name, numbers[0] if is_single else tuple(numbers)
        if kind == AttributeType.STRING:
            return name, _text_if_any(data)
        return name, tuple(map(_text_if_any, data.split(b"\0")[:-1]))

    def _read_opsets(self) -> dict[str, int]:
        count = self._api.get("Graph_GetNumOperatorSets", self._source)
        domains, versions = ffi.new("char*[]", count), ffi.new("int64_t[]", count)
        self._api.check(
            self._api.table.Graph_GetOperatorSets(self._source, domains, versions, count)
        )
        return dict(zip(map(text_of, domains), versions, strict=True))

    def _metadata(self) -> ModelMetadata:
        api, allocator = self._api, self._api.get("GetAllocatorWithDefaultOptions")

        def taken(pointer: CData) -> str:
            text = text_of(pointer)
            allocator.Free(allocator, pointer)
            return text

        with api.owning(api.get("Graph_GetModelMetadata", self._source), "ModelMetadata") as source:

            def field(name: str, *key: CData) -> str:
                return taken(api.get(f"ModelMetadata{name}", source, allocator, *key))

            keys = ffi.new("char***")
            count = api.get("ModelMetadataGetCustomMetadataMapKeys", source, allocator, keys)
            custom = {}
            for index in range(count):
                value = field("LookupCustomMetadataMap", keys[0][index])
                custom[taken(keys[0][index])] = value
            allocator.Free(allocator, keys[0])
            return ModelMetadata(
                producer_name=field("GetProducerName"),
                graph_name=field("GetGraphName"),
                graph_description=field("GetGraphDescription"),
                domain=field("GetDomain"),
                description=field("GetDescription"),
                version=api.get("ModelMetadataGetVersion", source),
                custom_metadata_map=custom,
            )


def _can_cross(value: Value | None) -> bool:
    return value is None or value.constant is not None or is_plain(value.dtype)


def _text_if_any(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
