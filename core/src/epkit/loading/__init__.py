"""Reads an ONNX model into the graph of `epkit_api`.

`wire` and `parsing` give a ModelProto without its weights. `drafting` reads that into plain, sorted
data, and `building` resolves its names, inlines its functions and closes its nested graphs.
"""

from epkit.loading.model import Model, OpenFiles, load_model

__all__ = ["Model", "OpenFiles", "load_model"]
