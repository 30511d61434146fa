"""Compiling a graph for one device."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from epkit_api import Graph, ProviderError
from epkit_api.toolkit.quantized import is_dequantizer, is_quantizer
from epkit_openvino.library import core, gist, ov
from epkit_openvino.properties import IN_FLOATS
from epkit_openvino.reading import read_graph
from epkit_openvino.saturation import sums_saturate
from epkit_openvino.shielding import shielded


class Compiled(NamedTuple):
    model: ov.CompiledModel
    inputs: list[int]
    """Which of the graph's inputs the model takes."""


def compile_graph(graph: Graph, device: str, properties: Mapping[str, str]) -> Compiled:
    if device == "CPU" and any(is_dequantizer(n) or is_quantizer(n) for n in graph.nodes):
        if not sums_saturate():
            with contextlib.suppress(ProviderError):  # the 8-bit transformations reject some graphs
                return _compiled(shielded(graph), device, properties)
        properties = {**IN_FLOATS, **properties}
    return _compiled(graph, device, properties)


def _compiled(graph: Graph, device: str, properties: Mapping[str, str]) -> Compiled:
    model, inputs = read_graph(graph)
    try:
        return Compiled(core().compile_model(model, device, dict(properties)), inputs)
    except RuntimeError as error:
        raise ProviderError(f"OpenVINO cannot compile for {device}: {gist(error)}") from error
