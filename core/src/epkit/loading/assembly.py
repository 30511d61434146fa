"""From a model's bytes to its graph."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from epkit.loading import files
from epkit.loading.building import Builder
from epkit.loading.drafting import Drafter
from epkit.loading.drafts import DraftGraph
from epkit.loading.external import location_of
from epkit.loading.functions import Functions, check_expansion
from epkit.loading.model import Model, OpenFiles, Origin
from epkit.loading.names import NodeNames, quoted, text
from epkit.loading.opsets import imported_opsets
from epkit.loading.parsing import parse
from epkit.loading.protos import pb
from epkit.loading.scopes import Context, Frame, Scope
from epkit.loading.tensors import Tensors
from epkit_api.collection import paused_collection
from epkit_api.errors import InvalidModel
from epkit_api.graph import Array, Constant, ModelMetadata, TensorType, Value

_IR_WITH_OPSETS = 3
_IR_WITH_DEFAULTS = 4


@paused_collection()
def assembled(opened: OpenFiles, initializers: Mapping[str, Array]) -> Model:
    path = opened.path
    proto, spans = parse(opened.storage, quoted(str(path)) if path else "the buffer")
    return _model(proto, Tensors(spans, opened.external), path, opened.checksums, initializers)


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
