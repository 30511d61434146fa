"""Lowering a partition to its plans, one for each set of assumptions."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from epkit_api.dims import Cautious, Facts
from epkit_api.errors import InvalidModel, Unsupported
from epkit_api.graph import Constant, Graph
from epkit_api.inference import Simplifier
from epkit_api.lowering.builder import Decline
from epkit_api.lowering.partitions.assumptions import (
    are_unrelated,
    declared_inputs,
    related_by_name,
    unrelated,
)
from epkit_api.lowering.partitions.claims import NewEmitter, why_not
from epkit_api.lowering.partitions.merging import with_merged_products
from epkit_api.lowering.partitions.raising import raised
from epkit_api.lowering.partitions.shortcuts import with_shortcuts
from epkit_api.lowering.plan.steps import Plan
from epkit_api.toolkit.signature import Signature


class Variants:
    """The plans of one partition, which share their weights."""

    def __init__(
        self,
        graph: Graph,
        simplifier: Simplifier,
        new_emitter: NewEmitter,
        fused: Callable[[Graph], Graph] | None,
    ) -> None:
        """`fused` is the provider's own pass. With None, no pass is made."""
        self._graph, self._simplifier, self._new_emitter = graph, simplifier, new_emitter
        self._declared, self._fused = declared_inputs(graph), fused
        self._weights: dict[Hashable, tuple[int, Constant]] = {}
        self.plans: list[Plan] = []

    @property
    def weights(self) -> list[Constant]:
        return [constant for _, constant in self._weights.values()]

    def add_likely(self) -> None:
        self._add_likely(Signature(self._declared))

    def add_for(self, inputs: Sequence[Any]) -> None:
        signature = Signature(self._declared, inputs)
        self._add(signature, Facts(signature.symbols, signature.bind(inputs)))

    def add_all(self) -> None:
        """For a program that cannot be planned again.

        An exporter's names for sizes are only hints. The likely plan follows them, and in the
        general one no two sizes of the inputs need be related.
        """
        declared, named = Signature(self._declared), Signature(related_by_name(self._declared))
        if named.symbols != declared.symbols:
            with contextlib.suppress(Unsupported, InvalidModel):
                self._add(named, Facts(named.symbols))
        if self.plans and self._add_general(declared):
            return
        self._add_likely(declared)
        if not (are_unrelated(declared.inputs) and _assumes_only_limits(self.plans[-1])):
            self._add_general(declared)

    def _add_likely(self, signature: Signature) -> None:
        with contextlib.suppress(Unsupported, InvalidModel):  # an assumption may be to blame
            return self._add(signature, Facts(signature.symbols))
        return self._add(signature, Cautious(signature.symbols))

    def _add_general(self, declared: Signature) -> bool:
        loose = [] if are_unrelated(declared.inputs) else [unrelated(declared.inputs)]
        for signature in [*loose, declared]:
            with contextlib.suppress(Unsupported):  # a node may need two sizes to be equal
                self._add(signature, Cautious(signature.symbols))
                return True
        return False

    def _add(self, signature: Signature, facts: Facts) -> None:
        graph = self._simplifier(self._graph, signature.inputs, facts)
        if self._fused:
            graph = raised(graph, functools.partial(why_not, new_emitter=self._new_emitter))
            graph = self._fused(with_merged_products(with_shortcuts(graph)))
        with contextlib.closing(self._new_emitter(graph, facts)) as emitter:
            for node in graph.nodes:
                if reason := emitter.lower(node):
                    raise Unsupported(f"{node}: {reason}")
            try:
                self.plans.append(emitter.plan(self._weights))
            except Decline as reason:
                raise Unsupported(str(reason)) from None


def _assumes_only_limits(plan: Plan) -> bool:
    return all(
        complaint or condition.is_limit for condition, complaint in plan.facts.checks.items()
    )
