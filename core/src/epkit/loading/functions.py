"""A model's own functions, and what inlining them would cost."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from epkit.loading.drafting import Drafter
from epkit.loading.drafts import DraftFunction, DraftGraph, DraftNode, Reference, graphs_in
from epkit.loading.limits import MAX_INLINED_NODES, check_depth
from epkit.loading.names import quoted, text
from epkit.loading.opsets import canonical_domain
from epkit.loading.protos import pb
from epkit_api.errors import InvalidModel
from epkit_api.ops.schema import newest_schema

_Key: TypeAlias = tuple[str, str, str]
_Cost: TypeAlias = Counter[str | None]
"""Nodes, under None, and how often each attribute of the enclosing function is copied."""

_NAMES_PER_NODE = 16
_ITEMS_PER_NODE = 64


class Functions:
    """Drafts a function at its first call, so a fault in an unused one does no harm."""

    def __init__(self, protos: Iterable[pb.FunctionProto], drafter: Drafter) -> None:
        self._drafter = drafter
        self._drafts: dict[_Key, DraftFunction] = {}
        self._protos: dict[_Key, pb.FunctionProto] = {}
        for proto in protos:
            domain, name = canonical_domain(proto.domain), text(proto.name)
            # ONNX's own operators cannot be redefined, though a model may bring one's body along.
            if not domain and newest_schema("", name):
                continue
            if self._protos.setdefault((domain, name, proto.overload), proto) != proto:
                raise InvalidModel(f"two different functions are named {quoted(name)}")

    def __bool__(self) -> bool:
        return bool(self._protos)

    def called_by(self, node: DraftNode) -> DraftFunction | None:
        key = node.domain, node.op_type, node.overload
        if key not in self._protos:
            return None
        if key not in self._drafts:
            self._drafts[key] = self._drafter.function(self._protos[key])
        return self._drafts[key]


def check_expansion(graph: DraftGraph, functions: Functions) -> None:
    """Refuse recursion and blow-up by counting, before any node is made."""
    if not functions:
        return
    written = _Estimate(None, math.inf).graph(graph, 0, 0)[None]
    _Estimate(functions, written + MAX_INLINED_NODES).graph(graph, 0, 0)


class _Estimate:
    def __init__(self, functions: Functions | None, most: float) -> None:
        self._functions, self._most = functions, most
        self._known: dict[DraftFunction, _Cost] = {}
        self._entered: set[DraftFunction] = set()

    def graph(self, graph: DraftGraph, nesting: int, calls: int) -> _Cost:
        check_depth(nesting, calls)
        names = len(graph.inputs) + len(graph.outputs) + len(graph.initializers)
        cost: _Cost = Counter({None: 1 + names // _NAMES_PER_NODE})
        for node in graph.nodes:
            names = len(node.needs) + len(node.outputs) + len(node.attributes)
            cost[None] += 1 + names // _NAMES_PER_NODE
            function = self._functions.called_by(node) if self._functions else None
            if function is not None:
                for name, count in self._function(function, nesting, calls + 1).items():
                    if name is None:
                        cost[None] += count
                    else:
                        self._add(cost, node.attributes.get(name), count, nesting, calls)
            else:
                for attribute in node.attributes.values():
                    self._add(cost, attribute, 1, nesting, calls)
            if cost[None] > self._most:
                raise InvalidModel(
                    "the model's functions expand to more than the limit of "
                    f"{MAX_INLINED_NODES:,} nodes"
                )
        return cost

    def _function(self, function: DraftFunction, nesting: int, calls: int) -> _Cost:
        if function not in self._known:
            if function in self._entered:
                raise InvalidModel(
                    f"the function {quoted(function.body.name)} is recursive, which ONNX forbids"
                )
            self._entered.add(function)
            cost = self.graph(function.body, nesting, calls)
            # Defaults count even where a call overrides them, which errs on the safe side.
            from_defaults: _Cost = Counter()
            for name, default in function.defaults.items():
                self._add(from_defaults, default, cost[name], nesting, calls)
            cost[None] += from_defaults[None] + len(function.defaults) // _NAMES_PER_NODE
            self._known[function] = cost
        return self._known[function]

    def _add(self, cost: _Cost, attribute: object, copies: int, nesting: int, calls: int) -> None:
        if isinstance(attribute, Reference):
            cost[attribute.name] += copies
        elif isinstance(attribute, tuple):
            cost[None] += copies * (len(attribute) // _ITEMS_PER_NODE)
        for graph in graphs_in(attribute):
            for name, count in self.graph(graph, nesting + 1, calls).items():
                cost[name] += copies * count
