"""Loading a model, from its path or its bytes."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from epkit.loading import files
from epkit.loading.building import Builder
from epkit.loading.drafting import Drafter
from epkit.loading.drafts import DraftGraph
from epkit.loading.external import ExternalData, location_of
from epkit.loading.functions import Functions, check_expansion
from epkit.loading.names import NodeNames, quoted, text
from epkit.loading.opsets import imported_opsets
from epkit.loading.parsing import parse
from epkit.loading.protos import pb
from epkit.loading.scopes import Context, Frame, Scope
from epkit.loading.storage import BytesLike, Memory, Span, Storage
from epkit.loading.tensors import Tensors
from epkit_api.collection import paused_collection
from epkit_api.errors import InvalidModel
from epkit_api.graph import Array, Constant, Graph, ModelMetadata, TensorType, Value
from epkit_api.records import record

_IR_WITH_OPSETS = 3
_IR_WITH_DEFAULTS = 4


@record
class Model:
    graph: Graph
    defaults: Mapping[str, Constant]
    """What an input holds unless it is fed."""
    outputs: tuple[Value, ...]
    """The declared name and type of each of `graph.outputs`."""
    path: Path | None
    denotations: Mapping[str, tuple[str, ...]]
    """For each input, what each axis stands for, such as DATA_BATCH, or an empty string."""
    opsets: Mapping[str, int]
    """The version of each imported domain."""
    constant_nodes: tuple[str, ...]
    """The model's nodes that left none in the graph: Constants, and calls that compute nothing."""
    origin: "Origin"


@record
class Origin:
    """What a model knows of its files. It holds none of them open."""

    checksums: Mapping[files.Range, int]
    """Of what has been read of the model's own file."""
    stored: Mapping[Constant, Span]
    data_locations: frozenset[str]
    """The external data that its tensors name, read or not."""

    def note_checksums(self) -> None:
        """Take those of the weights that are still unread, so that a touch harms no later read."""
        for span in list(self.stored.values()):
            span.storage.note_checksum(span.offset, span.length)


@paused_collection()
def load_model(
    source: str | os.PathLike[str] | BytesLike,
    *,
    external_data: Mapping[str, BytesLike] | None = None,
    external_folder: Path | None = None,
    initializers: Mapping[str, Array] | None = None,
) -> Model:
    """Read and check a model. Large weights stay in the file, or in the bytes, until they are read.

    External data is looked up by its location: first in `external_data`, then in `external_folder`,
    which is the model's own folder by default. `initializers` replace those of the main graph.
    """
    storage: Storage
    if isinstance(source, str | os.PathLike):
        path = files.absolute(source)
        (storage, checksums), label = files.open_model_file(path), quoted(str(path))
    else:
        path, storage, label = None, Memory(source), "the buffer"
        checksums = files.Checksums()
    proto, spans = parse(storage, label)
    folder = None if external_folder is None else files.absolute(external_folder)
    tensors = Tensors(spans, ExternalData(path, folder, external_data or {}))
    return _model(proto, tensors, path, checksums, initializers or {})


def _model(
    proto: pb.ModelProto,
    tensors: Tensors,
    path: Path | None,
    checksums: files.Checksums,
    given: Mapping[str, Array],
) -> Model:
    opsets = imported_opsets(proto.opset_import)
    if proto.ir_version < _IR_WITH_OPSETS:
        opsets.setdefault("", 1)
    drafter = Drafter(tensors, opsets)
    draft = drafter.graph(proto.graph, given=given)
    names = NodeNames(frozenset(drafter.node_names))
    functions = Functions(proto.functions, drafter)
    check_expansion(draft, functions)
    with_defaults = proto.ir_version >= _IR_WITH_DEFAULTS
    defaults = {n: draft.initializers[n] for n in draft.inputs if n in draft.initializers}
    if with_defaults:
        draft = _typed_by_defaults(draft, defaults)
    builder = Builder(functions, names, _metadata(proto))
    scope = Scope(Frame(), Context(opsets=opsets), draft.types)
    graph = builder.graph(draft, scope, with_defaults=with_defaults)
    denotations = {text(info.name): _denotations(info) for info in proto.graph.input}
    # An initializer that the caller has replaced is not read, but its file is still the model's.
    replaced = [t for t in proto.graph.initializer if t.name in given] if given else []
    locations = {*tensors.external.locations, *filter(None, map(location_of, replaced))}
    return Model(
        graph=graph,
        defaults=defaults if with_defaults else {},
        outputs=tuple(Value(name, draft.types.get(name)) for name in draft.outputs),
        path=path,
        denotations={value.name: denotations[value.name] for value in graph.inputs},
        opsets=opsets,
        constant_nodes=tuple(builder.constant_nodes),
        origin=Origin(checksums, tensors.stored, frozenset(locations)),
    )


def _typed_by_defaults(draft: DraftGraph, defaults: Mapping[str, Constant]) -> DraftGraph:
    types = dict(draft.types)
    for name, default in defaults.items():
        declared = types[name] = types[name] or TensorType(default.dtype)
        dtype = declared.dtype if isinstance(declared, TensorType) else None
        if dtype is not None and dtype != default.dtype:
            raise InvalidModel(
                f"the input {quoted(name)} is {dtype}, but its initializer is {default.dtype}"
            )
    return replace(draft, types=types)


def _denotations(info: pb.ValueInfoProto) -> tuple[str, ...]:
    return tuple(text(dim.denotation) for dim in info.type.tensor_type.shape.dim)


def _metadata(proto: pb.ModelProto) -> ModelMetadata:
    return ModelMetadata(
        producer_name=text(proto.producer_name),
        producer_version=text(proto.producer_version),
        domain=text(proto.domain),
        description=text(proto.doc_string),
        version=proto.model_version,
        custom_metadata_map={text(e.key): text(e.value) for e in proto.metadata_props},
    )
