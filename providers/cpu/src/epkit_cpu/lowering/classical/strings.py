"""Carrying strings through a graph as int64 codes.

Strings that may meet share a vocabulary: all the constant ones among them. Any other string gets a
negative code, which is all that a lookup needs to know of it. Each node that moves or looks up
strings gains a twin on codes, and whichever of the two is not needed is dropped.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from epkit_api import Array, Graph, Node, Value
from epkit_api.dims import Facts
from epkit_api.graph import Constant
from epkit_api.ops import Trait, has_trait
from epkit_api.ops.ml import DOMAIN as ML
from epkit_api.ops.ml.features import read_categories, read_translation
from epkit_api.ops.semantics.tables import INT64, STRING, table
from epkit_api.toolkit.staging import is_sized
from epkit_cpu.lowering.stand_ins import like, own_node, stand_in

_TRANSLATORS = ("CategoryMapper", "LabelEncoder")
_WITH_TENSOR_TABLES = 4  # the version of ai.onnx.ml


def in_codes(graph: Graph, facts: Facts) -> Graph:
    nodes = [
        node
        for node in graph.nodes
        if _strings(node.reads + node.writes)
        and all(is_sized(value, facts) for value in node.writes)
        and (_moves(node) or node.is_a("Equal") or _tables_of(node))
    ]
    coder = _Coder(nodes)
    replacements = {}
    for node in nodes:
        if not node.is_a("Equal") or not coder.known.isdisjoint(node.reads):
            replacements[node] = list(coder.rewritten(node))
    return graph.rewritten(replacements)


def _strings(values: list[Value]) -> list[Value]:
    return [value for value in values if value.dtype == STRING]


def _moves(node: Node) -> bool:
    is_extractor = (node.domain, node.op_type) == (ML, "ArrayFeatureExtractor")
    return is_extractor or node.is_a("Where") or has_trait(node, Trait.MOVING)


def _tables_of(node: Node) -> dict[str, tuple[Value, Array]]:
    """The tables of a lookup's twin, by their attributes: each with the value that it speaks of."""
    if node.is_a("TfIdfVectorizer"):
        return {"pool_int64s": (node.reads[0], table(node, "pool_strings", STRING))}
    if node.domain == ML and node.op_type == "OneHotEncoder":
        return {"cats_int64s": (node.reads[0], read_categories(node))}
    if node.domain == ML and node.op_type in _TRANSLATORS:
        x, y = node.reads[0], node.output
        keys, values, default = read_translation(node, np.dtype(x.dtype))
        return {
            "keys_tensor": (x, keys),
            "values_tensor": (y, values),
            "default_tensor": (y, default),
        }
    return {}


class _Coder:
    def __init__(self, nodes: list[Node]) -> None:
        self._leaders: dict[Value, Value] = {}
        self._vocabularies: dict[Value, dict[str, int]] = {}
        self._codes: dict[Value, Value] = {}
        self._tables = {node: _tables_of(node) for node in nodes}
        self.known: set[Value] = set()
        """The values that hold only strings of their vocabulary."""
        for node in nodes:
            if not self._tables[node]:
                first, *others = _strings(node.reads + node.writes)
                for other in others:
                    self._leaders[self._leader(other)] = self._leader(first)
        for node in nodes:
            self._learn(node)

    def rewritten(self, node: Node) -> Iterator[Node]:
        for value in _strings(node.reads):
            if value not in self._codes:
                yield from self._encoding(node, value)
        results = _strings(node.writes)
        self._codes.update({value: like(value, INT64) for value in results})
        yield self._twin(node)
        if not self.known.issuperset(results):
            yield node
            return
        for value in results:
            yield from self._decoding(node, value)

    def _learn(self, node: Node) -> None:
        constants = [(v, v.constant.read()) for v in _strings(node.reads) if v.constant]
        for value, entries in (*constants, *self._tables[node].values()):
            if value.dtype == STRING:
                words = self._vocabulary(value)
                for word in entries.ravel().tolist():
                    words.setdefault(word, len(words))
        self.known.update(value for value, _ in constants)
        if self._tables[node] or self.known.issuperset(_strings(node.reads)):
            self.known.update(_strings(node.writes))

    def _leader(self, value: Value) -> Value:
        while (above := self._leaders.setdefault(value, value)) is not value:
            self._leaders[value] = self._leaders[above]
            value = above
        return value

    def _vocabulary(self, value: Value) -> dict[str, int]:
        return self._vocabularies.setdefault(self._leader(value), {})

    def _coded(self, value: Value, entries: Array) -> Array:
        if value.dtype != STRING:
            return entries
        codes = map(self._vocabulary(value).__getitem__, entries.ravel().tolist())
        return np.fromiter(codes, INT64, entries.size).reshape(entries.shape)

    def _encoding(self, near: Node, value: Value) -> Iterator[Node]:
        if value.constant:
            self._codes[value] = Value.of(value.name, self._coded(value, value.constant.read()))
        else:
            codes = self._codes[value] = like(value, INT64)
            yield own_node(near, "EncodeStrings", [value], codes, words=self._vocabulary(value))

    def _decoding(self, near: Node, value: Value) -> Iterator[Node]:
        strings = value if value.shape else like(value, shape=(1,))
        words = self._vocabulary(value)
        yield own_node(near, "DecodeStrings", [self._codes[value]], strings, words=words)
        if strings is not value:
            yield stand_in(near, "Squeeze", [strings], value)

    def _twin(self, node: Node) -> Node:
        inputs, outputs = (
            tuple(v and self._codes.get(v, v) for v in values)
            for values in (node.inputs, node.outputs)
        )
        twin = replace(node, inputs=inputs, outputs=outputs)
        tables = {name: self._coded(*pair) for name, pair in self._tables[node].items()}
        if node.op_type in _TRANSLATORS:
            tensors = {name: Constant.of(entries) for name, entries in tables.items()}
            return replace(
                twin, op_type="LabelEncoder", version=_WITH_TENSOR_TABLES, attributes=tensors
            )
        return replace(twin, attributes=_with_lists(node.attributes, tables)) if tables else twin


def _with_lists(attributes: Mapping[str, Any], tables: Mapping[str, Array]) -> dict[str, Any]:
    kept = {name: given for name, given in attributes.items() if not name.endswith("_strings")}
    lists = {name: tuple(codes.tolist()) for name, codes in tables.items()}
    return {**kept, **lists, "of_strings": 1}
