"""Writing the simplified model to `optimized_model_filepath`."""

from onnx import ModelProto, numpy_helper

from epkit.compiled import files
from epkit.compiled.precompile import simplified
from epkit.compiled.writer import Destination, Precompiled, output_path, serialized
from epkit.session.setup import Setup
from epkit_api import InvalidArgument, Unsupported

_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"
_WEIGHTS_ABOVE = "session.optimized_model_external_initializers_min_size_in_bytes"


def write_optimized_model(setup: Setup) -> None:
    """It is plain ONNX for any provider or runtime: fusions are not saved."""
    options, config = setup.options, setup.options.config_entries
    path = output_path(None, options.optimized_model_filepath)
    if path.suffix == ".ort" and "session.save_model_format" not in config:
        raise Unsupported(f"epkit does not write the .ort format. Name {path.stem}.onnx instead")
    least = config.get(_WEIGHTS_ABOVE, "1024")
    if not least.isdecimal():
        raise InvalidArgument(f"the config entry '{_WEIGHTS_ABOVE}' must be a size, got '{least}'")
    destination = Destination.of(options, path, True, config.get(_WEIGHTS_FILE), int(least))
    graph = simplified(setup.graph, setup.partitioner.simplifier)
    defaults = ModelProto()
    for name, constant in setup.model.defaults.items():
        defaults.graph.initializer.append(numpy_helper.from_array(constant.read(), name))
    with files.replacing(path) as file:
        file.write(serialized(Precompiled(graph, {}), setup.model.outputs, destination))
        file.write(defaults.SerializeToString())  # protobuf merges messages that follow each other
