"""A provider that fails on demand, and writes down in which process it does each thing."""

import ctypes
import os
import time
from pathlib import Path

from epkit_api import Capability, Option, ProfileEvent, Provider, ProviderFactory, RunError
from epkit_api.toolkit.interpreter import node_by_node
from epkit_cpu.plugin import CpuFactory

NAME = "FragileExecutionProvider"


class FragileFactory(ProviderFactory):
    """A file in `folder` named `crash-run`, `hang-claim` or the like makes that happen once."""

    name, vendor, version, api_version = NAME, "tests", "1.0", (1, 0)
    options = (Option("refuses", str, "Tanh", "An operator to leave to others."),)

    def __init__(self, folder):
        self.folder = Path(folder)

    def arm(self, fault):
        (self.folder / fault).touch()

    def pids(self, stage):
        log = self.folder / stage
        return list(map(int, log.read_text().split())) if log.exists() else []

    def reach(self, stage, context=None):
        with (self.folder / stage).open("a") as log:
            print(os.getpid(), file=log)
        for trigger in self.folder.glob(f"*-{stage}"):
            trigger.unlink()
            fault = trigger.name.partition("-")[0]
            if fault == "crash":
                print(ctypes.c_int.from_address(8).value)
            if fault == "raise":
                raise RunError("an index is out of range")
            while True:
                time.sleep(0.01)
                if fault == "poll":
                    context.cancel.raise_if_set()

    def get_supported_devices(self, hardware):
        self.reach("probe")
        return super().get_supported_devices(hardware)

    def create_provider(self, config):
        return Fragile(self, config.options["refuses"])


class Fragile(Provider):
    def __init__(self, factory, refuses):
        self.factory, self.refuses = factory, refuses
        self.claimed, self.base_ns = set(), None

    def get_capability(self, graph):
        self.factory.reach("claim")
        capability = Capability.by_node(graph, lambda n: "not this" * n.is_a(self.refuses))
        self.claimed |= capability.claimed
        return capability

    def compile(self, partition):
        self.factory.reach("compile")
        assert self.claimed.issuperset(partition.nodes), "these are not the nodes that it claimed"
        program = node_by_node(partition, CpuFactory().evaluate)

        def run(inputs, context):
            self.factory.reach("run", context)
            if context.profiler:
                context.profiler.add(
                    "inner", "kernel", time.perf_counter_ns(), time.perf_counter_ns()
                )
            return program(inputs, context)

        return run

    def start_profiling(self, base_timestamp_ns):
        self.base_ns = base_timestamp_ns

    def end_profiling(self):
        return [ProfileEvent("own", "device", 0, 1, 0, {"base": self.base_ns})]
