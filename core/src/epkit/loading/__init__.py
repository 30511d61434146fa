"""Reads an ONNX model into the graph of `epkit_api`.

files, storage -> wire, parsing -> drafting -> building
bytes             ModelProto       by name     Graph
"""

from epkit.loading.model import Model, load_model
from epkit.loading.schema_bodies import function_body

__all__ = ["Model", "function_body", "load_model"]
