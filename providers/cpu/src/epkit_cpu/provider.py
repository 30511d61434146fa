"""The provider."""

from collections.abc import Collection

from epkit_api import Capability, Graph, Node, Program, Provider, ProviderConfig
from epkit_api.lowering import possible_updates
from epkit_api.toolkit.blas import with_thread_limit
from epkit_api.toolkit.support import paused_collection
from epkit_cpu.lowering.stage import Compiler
from epkit_cpu.native.library import MAX_THREADS, load_library
from epkit_cpu.native.system import usable_cores
from epkit_cpu.plan.machine import Machine
from epkit_cpu.reference import evaluate, is_implemented


class CpuProvider(Provider):
    def __init__(self, config: ProviderConfig) -> None:
        self._compiler = Compiler(
            machine_for(config),
            with_thread_limit(evaluate, config.threads),
            native=config.options["native"],
            fuse=config.optimize,
            simplify=config.simplify,
        )

    def get_capability(self, graph: Graph) -> Capability:
        return Capability.by_node(graph, _why_not)

    @paused_collection()
    def compile(self, partition: Graph) -> Program:
        program = self._compiler.program(partition)
        program.prepare()
        return program

    def in_place(self, partition: Graph, program: Program) -> Collection[tuple[int, int]]:
        """Plans are made as shapes come, so each declines for itself what it cannot update."""
        return possible_updates(partition)


def machine_for(config: ProviderConfig) -> Machine:
    threads = min(config.threads or MAX_THREADS, usable_cores(), MAX_THREADS)
    return Machine(load_library(config.options["kernels"]), threads)


def _why_not(node: Node) -> str | None:
    if not is_implemented(node.domain, node.op_type):
        where = f"the domain {node.domain}" if node.domain else "ONNX"
        cure = "Install a provider that has it, or define it with epkit.custom_operator"
        return f"it knows no operator {node.op_type} in {where}. {cure}"
    reasons = (_why_not(inner) for body in node.bodies.values() for inner in body.nodes)
    return next(filter(None, reasons), None)
