"""Which inputs of a graph its nodes may overwrite."""

from epkit_api.graph import Graph


def possible_updates(graph: Graph) -> list[tuple[int, int]]:
    """Pairs of an output and an input that its node alone reads, by their indices."""
    inputs = {v: index for index, v in enumerate(graph.inputs) if graph.sole_consumer(v)}
    return [
        (index, inputs[value])
        for index, output in enumerate(graph.outputs)
        if (node := graph.producer(output))
        for value in node.reads
        if value in inputs
    ]
