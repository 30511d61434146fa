"""Plan once, bind for each shape, and plan again only when an assumption fails."""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

from epkit_api.collection import young_collection
from epkit_api.dims import Facts, Sizes
from epkit_api.errors import InvalidModel
from epkit_api.graph import Graph, TensorType, Value
from epkit_api.storing import storable
from epkit_api.toolkit.columns import column, picked, shape_of
from epkit_api.toolkit.signature import Signature, unrelated

if TYPE_CHECKING:
    from epkit_api.inference import Simplifier

Bound = TypeVar("Bound")
Binder: TypeAlias = Callable[[Sizes], Bound]

MAX_VARIANTS = 16
MAX_BOUND = 128


class Unplanned(Exception):
    """No stored plan suits the inputs, and there is no graph to make one of."""


@storable
class _Variant(NamedTuple, Generic[Bound]):
    signature: Signature | None
    """None accepts anything: the plan knows no size until mid-run."""
    facts: Facts
    binder: Binder[Bound]


@storable
class Specializer(Generic[Bound]):
    """Keeps the plans for one graph.

    `build` gets the simplified graph and its facts, to which it may add, and returns a function
    that makes something runnable from the symbols' values. It is safe to call `bind` from many
    threads. There is no lock, which a fork could leave held: a race costs only a plan made twice.
    """

    def __init__(
        self,
        graph: Graph,
        simplifier: "Simplifier",
        build: Callable[[Graph, Facts], Binder[Bound]],
        *,
        admit: Callable[[Sequence[Any]], None] | None = None,
        fixed: bool = False,
        declared: Sequence[Value] | None = None,
    ) -> None:
        """`admit` may refuse inputs that lack the declared ranks or fixed sizes.

        With `fixed`, each shape gets its own plan. `declared` stands in for the graph's inputs, to
        give contents to some of them.
        """
        self._declared = graph.inputs if declared is None else declared
        self._graph, self._simplifier, self._build = graph, simplifier, build
        self.admit, self._fixed = admit, fixed
        self._variants: list[_Variant[Bound]] = []
        self._provisional: _Variant[Bound] | None = None
        self._bound: OrderedDict[Hashable, Bound] = OrderedDict()
        self.read_contents = Signature(self._declared).read_contents
        """The inputs whose elements, and not only their shapes, choose what is bound."""
        self._shapes_suffice = not self.read_contents and all(
            value.dtype is not None for value in graph.inputs
        )

    def __getstate__(self) -> dict[str, Any]:
        """It is stored with its plans and without its graph."""
        kept = {
            name: vars(self)[name] for name in ("_variants", "read_contents", "_shapes_suffice")
        }
        return {**kept, "admit": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _bound=OrderedDict())

    @property
    def is_complete(self) -> bool:
        """Whether it is sure to need no other plan, since it has one and no inputs."""
        return bool(self._variants) and not self._graph.inputs

    @property
    def is_typed(self) -> bool:
        """Whether the inputs' ranks and dtypes are known before a run."""
        types = [value.type for value in self._graph.inputs]
        return all(
            type_.dtype is not None and type_.shape is not None
            if isinstance(type_, TensorType)
            else type_ is not None
            for type_ in types
        )

    @young_collection()
    def prepare(self, *, replan: bool = True) -> Binder[Bound]:
        """Make the first plan ahead of any run, for the likeliest sizes.

        With `replan`, a plan that real sizes would improve gives way to another at the first run.
        """
        signature = Signature(self._declared)
        inputs = signature.inputs if self.is_typed else tuple(map(unrelated, self._graph.inputs))
        symbols = signature.symbols if self.is_typed else frozenset()
        facts = Facts(symbols)
        try:
            graph = self._simplifier(self._graph, inputs, facts)
        except InvalidModel:
            if not facts.has_assumptions:
                raise
            facts = Facts(symbols, assuming=False)
            graph = self._simplifier(self._graph, inputs, facts)
        variant = _Variant(signature if self.is_typed else None, facts, self._built(graph, facts))
        if replan and facts.wants_example:
            self._provisional = variant  # keeps what it packed alive for its successor
        else:
            self._variants.append(variant)
        return variant.binder

    def bind(self, inputs: Sequence[Any]) -> Bound:
        """What runs the graph on inputs of these shapes."""
        key = tuple(map(shape_of, inputs)) if self._shapes_suffice else self._key(inputs)
        bound = self._bound.get(key)
        if bound is None:
            bound = self._bound[key] = self._bind(inputs, key)
            if len(self._bound) > MAX_BOUND:
                with contextlib.suppress(KeyError):  # another thread has emptied it
                    self._bound.popitem(last=False)
        return bound

    def _built(self, graph: Graph, facts: Facts) -> Binder[Bound]:
        with self._simplifier.settling(graph, facts):
            return self._build(graph, facts)

    def _key(self, inputs: Sequence[Any]) -> Hashable:
        if len(inputs) == 1 and not self.read_contents:  # a map, usually, in a very short run
            return getattr(inputs[0], "shape", None), getattr(inputs[0], "dtype", 0)
        contents = [item.tobytes() for item in picked(inputs, self.read_contents)]
        return *column(inputs, "shape"), *column(inputs, "dtype", 0), *contents

    def _bind(self, inputs: Sequence[Any], key: Any) -> Bound:
        for signature, facts, binder in self._variants:
            sizes: Sizes | None = {}
            if signature is not None:
                typed = self._shapes_suffice
                sizes = signature.bind_typed(inputs, key) if typed else signature.bind(inputs)
            if sizes is not None and self.admit and not (signature and signature.keeps_declared):
                self.admit(inputs)
            if sizes is not None and facts.check(sizes):
                return binder(sizes)
        if self.admit:
            self.admit(inputs)
        if not hasattr(self, "_graph"):
            raise Unplanned
        return self._plan_for(inputs)

    @young_collection()
    def _plan_for(self, inputs: Sequence[Any]) -> Bound:
        signature = Signature(self._declared, inputs, fixed=self._fixed)
        sizes = signature.bind(inputs)
        assert sizes is not None
        facts = Facts(signature.symbols, sizes)
        binder = self._built(self._simplifier(self._graph, signature.inputs, facts), facts)
        # The first plan is the likeliest to be needed again, so the second is the one to go.
        kept = self._variants[:1] + self._variants[1:][2 - MAX_VARIANTS :]
        if len(kept) < len(self._variants):
            self._bound.clear()  # or the dropped plan would live on in what was bound from it
        self._variants, self._provisional = [*kept, _Variant(signature, facts, binder)], None
        return binder(sizes)
