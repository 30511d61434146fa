"""Running a graph in which some sizes depend on data.

The graph is cut where such a size first appears. Each stage then has all its sizes from its own
inputs, so a provider that plans ahead needs to lower only that simple case.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from epkit_api.contract.run import Program, RunContext
from epkit_api.dims import Facts, Sizes
from epkit_api.errors import InvalidModel, RunError
from epkit_api.graph import Graph, Node, TensorType, Value
from epkit_api.storing import storable
from epkit_api.toolkit.ownership import owned
from epkit_api.toolkit.specializer import Binder, Specializer

if TYPE_CHECKING:
    from epkit_api.inference import Simplifier

Lower: TypeAlias = Callable[[Graph, Facts], Binder[Program]]
"""Lowers a graph in which nodes read only sized values. What nobody reads may be unsized."""
Declare: TypeAlias = Callable[[Graph], Sequence[Value]]
"""A stage's inputs, with contents for those whose elements its plans must know."""
Join: TypeAlias = Callable[[Graph, Facts, Collection[Node]], Graph]
"""May spare a cut, by replacing nodes with one that reads only what the given nodes can."""

_MAX_CUTS = 16
_CUTS_PER_PIECE = 2


def is_sized(value: Value, facts: Facts) -> bool:
    """Whether its dtype and shape are known at the start, or it is known to be no tensor."""
    if not isinstance(value.type, TensorType):
        return value.type is not None
    return value.dtype is not None and value.shape is not None and facts.knows(value.shape)


@storable
class StagedProgram:
    """A program for any graph, made from a way to lower stages."""

    def __init__(
        self,
        graph: Graph,
        simplifier: Simplifier,
        lower: Lower,
        declare: Declare | None = None,
        join: Join | None = None,
    ) -> None:
        # No method of this object, or the weights would wait for the cycle collector.
        build = functools.partial(_build, simplifier, lower, declare, join)
        self.specializer = Specializer(
            graph, simplifier, build, declared=declare(graph) if declare else None
        )
        self.bind, self.read_contents = self.specializer.bind, self.specializer.read_contents

    def __getstate__(self) -> Specializer[Program]:
        return self.specializer

    def __setstate__(self, specializer: Specializer[Program]) -> None:
        self.specializer = specializer
        self.bind, self.read_contents = specializer.bind, specializer.read_contents

    def __call__(self, inputs: Sequence[Any], context: RunContext) -> Sequence[Any]:
        return self.bind(inputs)(inputs, context)

    def prepare(self) -> None:
        """Lower now whatever can be, so that the first run need not."""
        if self.specializer.is_typed:
            self.specializer.prepare()

    def prepare_if_valid(self) -> None:
        """The same, for a graph whose faults count only when it runs."""
        with contextlib.suppress(InvalidModel, RunError):
            self.prepare()


def _build(
    simplifier: Simplifier,
    lower: Lower,
    declare: Declare | None,
    join: Join | None,
    graph: Graph,
    facts: Facts,
) -> Binder[Program]:
    head, *rest = _stages(graph, facts)
    if rest and join and (joined := join(graph, facts, set(head))) is not graph:
        graph, (head, *rest) = joined, _stages(joined, facts)
    if not rest:
        return lower(graph, facts)
    later = [graph.subgraph(nodes) for nodes in rest]
    # The first stage also hands on the values that follow from its sizes.
    needed = dict.fromkeys([*graph.outputs, *(v for stage in later for v in stage.inputs)])
    delayed = {value for stage in later for value in stage.outputs}
    passed = set(graph.inputs) - set(graph.outputs)
    outputs = tuple(value for value in needed if value not in delayed and value not in passed)
    first = replace(graph, outputs=outputs, nodes=tuple(head))
    bind_first = lower(first, facts)
    programs = [StagedProgram(stage, simplifier, lower, declare, join) for stage in later]
    if facts.example is None:
        for program in programs:
            program.prepare_if_valid()
    return functools.partial(_chained, _Chain(graph, [first, *later]), bind_first, programs)


@storable
def _chained(
    chain: _Chain, bind_first: Binder[Program], later: Sequence[Program], sizes: Sizes
) -> Program:
    return functools.partial(chain.run, [bind_first(sizes), *later])


@storable
class _Chain:
    """Passes values from stage to stage, and lets go of each after its last use."""

    def __init__(self, graph: Graph, stages: Sequence[Graph]) -> None:
        self._inputs, self._outputs = graph.inputs, graph.outputs
        self._repeats = len(set(graph.outputs)) < len(graph.outputs)
        readers = Counter([*graph.outputs, *(v for stage in stages for v in self._read(stage))])
        self._own_inputs = [{v for v in self._read(s) if readers[v] == 1} for s in stages]
        last_use = {value: at for at, stage in enumerate(stages) for value in stage.inputs}
        self._links = [
            (
                s.inputs,
                s.outputs,
                [v for v in s.inputs if last_use[v] == at and not graph.is_output(v)],
            )
            for at, s in enumerate(stages)
        ]

    def run(
        self, programs: Sequence[Program], inputs: Sequence[Any], context: RunContext
    ) -> list[Any]:
        known = dict(zip(self._inputs, inputs, strict=True))
        # A provider that ignores bound outputs may run a body with the outer program's context.
        bound = context.outputs if len(context.outputs) == len(self._outputs) else ()
        contexts = self._contexts(inputs, context) if bound else [context] * len(programs)
        for program, own, (reads, writes, spent) in zip(
            programs, contexts, self._links, strict=True
        ):
            known.update(zip(writes, program([known[v] for v in reads], own), strict=True))
            for value in spent:
                del known[value]
        outputs = [known[value] for value in self._outputs]
        return owned(outputs, (), bound) if self._repeats else outputs

    def _contexts(self, inputs: Sequence[Any], context: RunContext) -> list[RunContext]:
        """Each stage gets what is bound to its own outputs, but no input that another reads."""
        bound = dict(zip(self._outputs, context.outputs, strict=True))
        fed = dict(zip(map(id, inputs), self._inputs, strict=True))
        contexts = []
        for (_, writes, _), own in zip(self._links, self._own_inputs, strict=True):
            tensors = map(bound.get, writes)
            free = [t if id(t) not in fed or fed[id(t)] in own else None for t in tensors]
            contexts.append(replace(context, outputs=free))
        return contexts

    @staticmethod
    def _read(stage: Graph) -> list[Value]:
        return [value for value in stage.inputs if stage.consumers(value)]


def _stages(graph: Graph, facts: Facts) -> list[list[Node]]:
    """The nodes that can be planned now, then the others, which are cut again when they can be."""
    head: list[Node] = []
    tail: list[Node] = []
    unready: set[Value] = set()
    for node in graph.nodes:
        is_late = not unready.isdisjoint(node.reads)
        (tail if is_late else head).append(node)
        unready.update(value for value in node.writes if is_late or not is_sized(value, facts))
    return [head, *_pieces(tail, facts)]


def _pieces(tail: list[Node], facts: Facts) -> list[list[Node]]:
    """Each cut infers again all that follows it in its piece, so no piece may hold many."""
    ends = [index + 1 for index, node in enumerate(tail) if _has_fresh_size(node, facts)]
    if len(ends) > _MAX_CUTS:
        ends = ends[_CUTS_PER_PIECE - 1 :: _CUTS_PER_PIECE]
    elif sum(any(map(_lacks_rank, node.writes)) for node in tail) > _MAX_CUTS:
        ends = [len(tail) // 2]  # an unknown rank hides the cuts that follow it
    else:
        ends = []
    return [tail[a:b] for a, b in itertools.pairwise([0, *ends, len(tail)]) if a < b]


def _has_fresh_size(node: Node, facts: Facts) -> bool:
    """Whether an output has a size that the inputs' sizes do not explain."""
    written, read = ({s for v in values for s in v.symbols} for values in (node.writes, node.reads))
    return not written - read <= facts.symbols


def _lacks_rank(value: Value) -> bool:
    return value.shape is None and isinstance(value.type, TensorType | None)
