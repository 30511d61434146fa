"""A graph with its partitions compiled into EPContext nodes."""

from collections.abc import Sequence
from dataclasses import replace

from epkit.compiled.naming import with_final_names
from epkit.compiled.writer import Destination, Precompiled
from epkit.planning.partitioner import Partitioner
from epkit.planning.record import Record
from epkit.programs import nodes
from epkit.programs.compiler import Compiler
from epkit_api import Graph, InvalidArgument, Node, SavingProvider, Value
from epkit_api.dims import Facts
from epkit_api.inference import Simplifier
from epkit_api.toolkit.signature import unrelated


def precompiled(
    graph: Graph,
    outputs: Sequence[Value],
    partitioner: Partitioner,
    compiler: Compiler,
    record: Record,
    prefix: str,
    destination: Destination,
) -> Precompiled:
    """The nodes of providers that save nothing stay as they are.

    Nothing is assumed of the inputs' sizes, since a compiled model cannot be planned again.
    """
    if any(map(nodes.is_context, graph.walk())):
        raise InvalidArgument("the model is compiled already. Compile the original instead")
    dynamic = [value.name for value in graph.inputs if value.static_shape is None]
    for active in partitioner.providers:
        if dynamic and active.provider.static_shapes:
            raise InvalidArgument(
                f"{active.name} compiles for fixed shapes, and the input '{dynamic[0]}' has none. "
                "Fix its sizes with free-dimension overrides"
            )
    simple = simplified(graph, partitioner.simplifier)
    simple = with_final_names(partitioner.as_offered(simple), outputs)
    result: list[Node] = []
    files: dict[str, bytes] = {}
    metadata = dict(graph.metadata.custom_metadata_map)
    for index, partition in enumerate(partitioner.partition(simple, record)):
        owner = partition.owner
        if owner is None or not isinstance(owner.provider, SavingProvider):
            result += partition.graph.nodes
            continue
        name = f"{prefix}{owner.name}_{index}"
        file = destination.file_stem(index)
        if form := compiler.store_foreign(owner, owner.provider, partition.graph, name, file):
            sources = nodes.sources_of(partition.graph)
            result += [replace(node, sources=sources) for node in form.nodes]
            files.update(form.files)
            if form.compatibility:
                metadata[nodes.COMPATIBILITY_KEY + owner.name] = form.compatibility
            continue
        sealed = compiler.store(owner, owner.provider, partition.graph)
        result.append(
            nodes.context_node(partition.graph, name, owner.name, owner.factory.version, sealed)
        )
        metadata[nodes.COMPATIBILITY_KEY + owner.name] = owner.provider.compatibility_info()
    described = replace(graph.metadata, custom_metadata_map=metadata)
    return Precompiled(replace(simple, nodes=tuple(result), metadata=described), files)


def simplified(graph: Graph, simplifier: Simplifier) -> Graph:
    """The graph simplified in ways that hold for inputs of any size."""
    return simplifier(graph, [unrelated(value) for value in graph.inputs], Facts())
