"""Reads an ONNX model into the graph of `epkit_api`.

`wire` and `parsing` give a ModelProto without its weights. `drafting` reads that into plain, sorted
data, and `building` resolves its names, inlines its functions and closes its nested graphs.
"""

from epkit.loading.model import Model, load_model
from epkit.loading.schema_bodies import function_body

__all__ = ["Model", "function_body", "load_model"]
