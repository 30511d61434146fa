"""The models that a session's options ask it to write, checked before any work is done."""

from dataclasses import replace
from typing import NamedTuple

from epkit.compiled.overwriting import FileUse, check_no_overwrite
from epkit.compiled.writer import Destination, output_path
from epkit.loading import Model
from epkit.programs import nodes
from epkit.session.options import SessionOptions
from epkit.session.setup import CONTEXT_PATH, files_beside
from epkit_api import InvalidArgument, Unsupported

_CONTEXT_WEIGHTS_FILE = "ep.context_model_external_initializers_file_name"
_WEIGHTS_FILE = "session.optimized_model_external_initializers_file_name"
_WEIGHTS_ABOVE = "session.optimized_model_external_initializers_min_size_in_bytes"


class Destinations(NamedTuple):
    compiled: Destination | None
    optimized: Destination | None


def checked_destinations(model: Model, options: SessionOptions) -> Destinations:
    compiled, optimized = _compiled(model, options), _optimized(options)
    uses = files_in_use(model, options)
    uses += [use for place in (compiled, optimized) if place for use in place.files()]
    check_no_overwrite(uses)
    return Destinations(*(d and replace(d, in_use=uses) for d in (compiled, optimized)))


def files_in_use(model: Model, options: SessionOptions) -> list[FileUse]:
    """The model's own files, and those that the caller has declared."""
    contexts = filter(nodes.is_context, model.graph.walk())
    beside = files_beside(model, options)
    compiled = [
        p for name in filter(None, map(nodes.file_of, contexts)) for p in beside.places(name)
    ]
    data = [p for name in sorted(model.origin.data_locations) for p in beside.places(name)]
    return [
        *([FileUse(model.path, "the original model")] if model.path else []),
        *(FileUse(path, "the model's external data") for path in data),
        *(FileUse(path, "the model's compiled data") for path in compiled),
        *options.other_files,
    ]


def _compiled(model: Model, options: SessionOptions) -> Destination | None:
    if not options.is_set("ep.context_enable"):
        return None
    config = options.config_entries
    path = output_path(model.path, config.get(CONTEXT_PATH))
    embed = options.is_set("ep.context_embed_mode")
    return Destination.of(options.is_set, path, embed, config.get(_CONTEXT_WEIGHTS_FILE))


def _optimized(options: SessionOptions) -> Destination | None:
    if not options.optimized_model_filepath:
        return None
    config = options.config_entries
    path = output_path(None, options.optimized_model_filepath)
    if path.suffix == ".ort" and "session.save_model_format" not in config:
        raise Unsupported(f"epkit does not write the .ort format. Name {path.stem}.onnx instead")
    least = config.get(_WEIGHTS_ABOVE, "1024")
    if not least.isdecimal():
        raise InvalidArgument(f"the config entry '{_WEIGHTS_ABOVE}' must be a size, got '{least}'")
    destination = Destination.of(options.is_set, path, True, config.get(_WEIGHTS_FILE), int(least))
    return replace(destination, purpose="the optimized model")
