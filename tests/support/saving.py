"""A provider that can save its programs: it runs numpy, and stores a partition as ONNX."""

from epkit.loading import load_model
from epkit_api import (
    Capability,
    Compatibility,
    Option,
    ProviderFactory,
    ProviderUnavailable,
    SavingProvider,
)
from epkit_api.toolkit.export import to_onnx
from epkit_cpu.reference import interpret


class Program:
    def __init__(self, graph):
        self.graph = graph

    def __call__(self, inputs, context):
        return interpret(self.graph, inputs)


class Saver(SavingProvider):
    def __init__(self, factory, config):
        self.factory, self.config = factory, config
        self.static_shapes = factory.static_shapes

    def get_capability(self, graph):
        return Capability.by_node(graph, lambda node: "no tanh" if node.is_a("Tanh") else None)

    def compile(self, partition):
        self.factory.compiles += 1
        return Program(partition)

    def compatibility_info(self):
        return f"chip={self.config.options['chip'] or self.factory.chip}"

    def save(self, program):
        return to_onnx(program.graph).model.SerializeToString()

    def load(self, partition, data):
        self.factory.loads += 1
        return Program(load_model(data).graph)


class SaverFactory(ProviderFactory):
    name, vendor, version, api_version = "SaverExecutionProvider", "tests", "1.0", (1, 0)
    options = (Option("chip", int, 0, "the chip to compile for"),)

    def __init__(self, chip=2, static_shapes=False):
        self.chip, self.static_shapes = chip, static_shapes
        self.compiles = self.loads = 0

    def get_supported_devices(self, hardware):
        if not self.chip:
            raise ProviderUnavailable("no chip", "Buy one")
        return super().get_supported_devices(hardware)

    def has_target(self, options):
        return bool(options["chip"])

    def create_provider(self, config):
        return Saver(self, config)

    def grade_compatibility(self, info, devices):
        if not info.startswith("chip="):
            return Compatibility.EP_NOT_APPLICABLE
        chip = int(info.removeprefix("chip="))
        if chip > self.chip:
            return Compatibility.EP_UNSUPPORTED
        older = Compatibility.EP_SUPPORTED_PREFER_RECOMPILATION
        return Compatibility.EP_SUPPORTED_OPTIMAL if chip == self.chip else older
