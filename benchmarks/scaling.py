"""How the time and memory to create and run a session grow with the graph.

    python benchmarks/scaling.py [KIND...] [--nodes 15000 60000]

Each figure comes from a new process. Time is the CPU's, so that a busy machine distorts it less.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

import epkit
from epkit_api import Capability, Graph, Program, Provider, ProviderConfig, ProviderFactory


class NegationProvider(Provider):
    def get_capability(self, graph: Graph) -> Capability:
        return Capability.by_node(graph, lambda node: None if node.is_a("Neg") else "not a Neg")

    def compile(self, partition: Graph) -> Program:
        def run(inputs: Sequence[Any], context: object) -> list[Any]:
            known = dict(zip(partition.inputs, inputs, strict=True))
            for node in partition.nodes:
                known[node.output] = -known[node.reads[0]]
            return [known[value] for value in partition.outputs]

        return run


class NegationFactory(ProviderFactory):
    name, vendor, version, api_version = "NegationExecutionProvider", "epkit", "1.0", (1, 0)

    def create_provider(self, config: ProviderConfig) -> Provider:
        return NegationProvider()


def chain(count: int, *op_types: str) -> list[onnx.NodeProto]:
    return [make_node(op_types[i % len(op_types)], [f"v{i}"], [f"v{i + 1}"]) for i in range(count)]


def wide(count: int) -> list[onnx.NodeProto]:
    names = [f"v{i}" for i in range(1, count)]
    nodes = [
        make_node("LeakyRelu", ["v0"], [name], alpha=i / count) for i, name in enumerate(names)
    ]
    return [*nodes, make_node("Concat", names, ["joined"], axis=0)]


GRAPHS: dict[str, Callable[[int], list[onnx.NodeProto]]] = {
    "wide": wide,
    "chain": lambda count: chain(count, "Abs", "Neg"),
    # Every other node goes to another provider, so each is a partition.
    "alternating": lambda count: chain(count, "Abs", "Neg"),
    # One node in ten has a size that only its data tell.
    "cuts": lambda count: chain(count, "Unique", *["Abs", "Neg", "Neg"] * 3),
}


def serialized(nodes: list[onnx.NodeProto]) -> bytes:
    x, y = (
        make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n"])
        for name in ("v0", nodes[-1].output[0])
    )
    model = make_model(make_graph(nodes, "g", [x], [y]), opset_imports=[make_opsetid("", 21)])
    return bytes(model.SerializeToString())


def peak_mebibytes() -> float:
    """Unlike getrusage's figure, this one is not inherited from the parent."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(kind: str, model: bytes) -> tuple[float, ...]:
    """Seconds to create, to run first, to run again and to run a new shape; then MiB."""
    before = peak_mebibytes()
    marks = [time.process_time()]
    providers = [NegationFactory()] if kind == "alternating" else None
    session = epkit.InferenceSession(model, epkit.SessionOptions(intra_op_num_threads=1), providers)
    marks.append(time.process_time())
    for size in (4, 4, 5):
        session.run(None, {"v0": np.arange(size, dtype=np.float32)})
        marks.append(time.process_time())
    return *np.diff(marks), peak_mebibytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(GRAPHS), help=", ".join(GRAPHS))
    parser.add_argument("--nodes", nargs="+", type=int, default=[15_000, 60_000])
    options = parser.parse_args()
    columns = ["create s", "first run s", "next run s", "new shape s", "peak MiB"]
    print(f"{'graph':12}{'nodes':>8}", *(f"{column:>12}" for column in columns))
    for kind in options.kinds:
        for count in options.nodes:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                figures = pool.submit(measure, kind, serialized(GRAPHS[kind](count))).result()
            print(f"{kind:12}{count:8}", *(f"{figure:12.2f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
