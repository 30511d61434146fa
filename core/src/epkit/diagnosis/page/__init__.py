"""A placement as one page that needs no other file."""

import base64
import hashlib
import json
from importlib import resources
from string import Template

from epkit.diagnosis.explain import explain
from epkit.diagnosis.layout import lay_out
from epkit.planning.placement import Placement
from epkit_api import Graph


def placement_page(graph: Graph, placement: Placement, title: str) -> str:
    """`graph` is the model's own. Its text reaches the page only as JSON."""
    spots = lay_out(graph, {node.name for node in placement.nodes if node.status != "folded"})
    index = {node.name: at for at, node in enumerate(placement.nodes)}
    data = {
        **explain(placement),
        "title": title,
        "spots": [
            [index[name], spot.column, spot.row, [index[source] for source in spot.after]]
            for name, spot in spots.items()
        ],
    }
    style, script = _file("page.css"), _file("graph.js") + _file("panel.js")
    return Template(_file("page.html")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # Only `<` could end the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _file(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
