"""Writing the simplified model to `optimized_model_filepath`."""

from onnx import ModelProto

from epkit.compiled.precompile import simplified
from epkit.compiled.writer import Destination, Precompiled, serialized
from epkit.session.setup import Setup
from epkit_api.toolkit import files
from epkit_api.toolkit.protos import tensor_proto


def write_optimized_model(setup: Setup, destination: Destination) -> None:
    """It is plain ONNX for any provider or runtime: fusions are not saved."""
    graph = simplified(setup.graph, setup.partitioner.simplifier)
    defaults = ModelProto()
    for name, constant in setup.model.defaults.items():
        defaults.graph.initializer.append(tensor_proto(constant.read(), name))
    with files.replacing(destination.place("model")) as file:
        file.write(serialized(Precompiled(graph, {}), setup.model.outputs, destination))
        file.write(defaults.SerializeToString())  # protobuf merges messages that follow each other
