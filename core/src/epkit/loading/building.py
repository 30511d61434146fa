"""Turns drafts into graphs: resolves names, inlines functions, and closes nested graphs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from epkit.loading.conformance import check_arity, checked_attributes
from epkit.loading.constant_nodes import constant_of
from epkit.loading.drafts import DraftFunction, DraftGraph, DraftNode, Reference, graphs_in
from epkit.loading.functions import Functions
from epkit.loading.legacy import OLDEST_OPSET, at_oldest_opset
from epkit.loading.limits import MAX_BODIES, check_depth
from epkit.loading.names import NodeNames, quoted, shortened
from epkit.loading.opsets import version_in_use
from epkit.loading.scopes import Closure, Context, Frame, Scope
from epkit_api.errors import InvalidModel
from epkit_api.graph import Constant, Graph, ModelMetadata, Node, Value
from epkit_api.ops import MICROSOFT, normalized, schema_of

_UNDEFINED = "which no input, initializer or node defines"


class Builder:
    def __init__(self, functions: Functions, names: NodeNames, metadata: ModelMetadata) -> None:
        self._functions, self._names, self._metadata = functions, names, metadata
        self._calls = 0
        self._constants: dict[Constant, Value] = {}
        self.constant_nodes: list[str] = []

    def graph(self, draft: DraftGraph, scope: Scope, *, with_defaults: bool = False) -> Graph:
        """`with_defaults`, an input that has an initializer is still an input."""
        values = scope.values
        names = [n for n in draft.inputs if with_defaults or n not in draft.initializers]
        inputs = {name: scope.new_value(name) for name in names}
        for name, constant in draft.initializers.items():
            if name and name not in inputs:
                values[name] = Value.of(scope.label(name), constant)
        values.update(inputs)
        for node in draft.nodes:
            self._add(node, scope)
        outputs = tuple(_output(draft, name, scope) for name in draft.outputs)
        metadata = replace(
            self._metadata, graph_name=draft.name, graph_description=draft.description
        )
        nodes = tuple(scope.frame.nodes)
        return Graph(tuple(inputs.values()), outputs, nodes, draft.name, metadata)

    def _add(self, draft: DraftNode, scope: Scope) -> None:
        context = scope.context
        if context.prefix:
            name = self._names.derived(context.prefix + shortened(draft.name or draft.op_type))
        else:
            name = self._names.own(draft.name, draft.op_type)
        values = scope.values
        try:
            inputs = tuple([values.get(name) or scope.find(name) for name in draft.inputs])
        except KeyError as error:
            raise InvalidModel(f"{draft} reads {quoted(error.args[0])}, {_UNDEFINED}") from None
        attributes = draft.attributes if draft.is_plain else _bound(draft, scope)
        if function := self._functions.called_by(draft):
            self._inline(function, draft, name, inputs, attributes, scope)
            return
        version = context.versions.get(draft.domain)
        if version is None:
            version = context.versions[draft.domain] = version_in_use(context.opsets, draft.domain)
        if draft.op_type == "Constant" and not draft.domain:
            constant, (output,) = constant_of(draft, attributes), draft.outputs
            if output:
                values[output] = self._constant_value(scope.label(output), constant)
            if not context.sources:
                self.constant_nodes.append(name)
            return
        captures: tuple[Value, ...] = ()
        if not draft.is_plain:
            attributes, captures = self._with_bodies(draft, attributes, scope.frame)
        outputs = tuple([scope.new_value(name) if name else None for name in draft.outputs])
        values.update(zip(draft.outputs, outputs, strict=True))
        sources = context.sources or (name,)
        node = Node(
            draft.op_type,
            inputs,
            outputs,
            attributes,
            draft.domain,
            version,
            name,
            sources,
            captures,
        )
        scope.frame.nodes.extend(map(_finished, self._in_standard_operators(node, context)))

    def _constant_value(self, name: str, constant: Constant) -> Value:
        """Exporters write the same few small tensors thousands of times."""
        if first := self._constants.get(constant):
            return Value(name, first.type, constant, first.contents)
        return self._constants.setdefault(constant, Value.of(name, constant))

    def _in_standard_operators(self, node: Node, context: Context) -> list[Node]:
        if schema_of(node.domain, node.op_type, node.version):
            return [node]
        from epkit.loading.substitutes import spelled_out

        return spelled_out(node, max(context.opsets.get("", 0), OLDEST_OPSET), self._names)

    def _with_bodies(
        self, draft: DraftNode, attributes: Mapping[str, object], frame: Frame
    ) -> tuple[dict[str, object], tuple[Value, ...]]:
        """The attributes with their graphs built, and the outer values that any of those reads."""
        if sum(len(_closures_in(value)) for value in attributes.values()) > MAX_BODIES:
            raise InvalidModel(f"{draft} has more graphs than the limit of {MAX_BODIES}")
        built = {
            name: [self._body(closure, frame) for closure in closures]
            for name, value in attributes.items()
            if (closures := _closures_in(value))
        }
        frames = [inner for bodies in built.values() for _, inner in bodies]
        captures = tuple(dict.fromkeys(value for inner in frames for value in inner.captured))
        result = dict(attributes)
        for name, bodies in built.items():
            closed = tuple(
                replace(body, inputs=(*body.inputs, *map(inner.capture, captures)))
                for body, inner in bodies
            )
            result[name] = closed[0] if isinstance(attributes[name], Closure) else closed
        return result, captures

    def _body(self, closure: Closure, outer: Frame) -> tuple[Graph, Frame]:
        frame = Frame(outer, outer.depth + 1)
        check_depth(frame.depth)
        scope = Scope(frame, closure.scope.context, closure.graph.types, closure.scope)
        return self.graph(closure.graph, scope), frame

    def _inline(
        self,
        function: DraftFunction,
        call: DraftNode,
        name: str,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, object],
        caller: Scope,
    ) -> None:
        body, frame, outer = function.body, caller.frame, caller.context
        if any(inputs[len(body.inputs) :]) or any(call.outputs[len(body.outputs) :]):
            raise InvalidModel(
                f"{call}: the function has {len(body.inputs)} inputs and {len(body.outputs)} "
                f"outputs, but is called with {len(inputs)} and {len(call.outputs)}"
            )
        context = Context(
            opsets=function.opsets,
            prefix=shortened(name) + "/",
            sources=outer.sources or (name,),
        )
        scope = Scope(frame, context, body.types)
        context.attributes = {**_defaults(function, scope), **attributes}
        scope.values.update(dict.fromkeys(body.inputs))
        scope.values.update(pair for pair in zip(body.inputs, inputs, strict=False) if pair[0])
        wanted = [pair for pair in zip(body.outputs, call.outputs, strict=False) if pair[1]]
        scope.results.update((formal, caller.new_value(actual)) for formal, actual in wanted)
        before = len(frame.nodes)
        self._calls += 1
        check_depth(frame.depth, self._calls)
        for node in body.nodes:
            self._add(node, scope)
        self._calls -= 1
        caller.values.update((actual, _output(body, formal, scope)) for formal, actual in wanted)
        if len(frame.nodes) == before and not outer.sources:
            self.constant_nodes.append(name)


def _finished(node: Node) -> Node:
    if node.attributes and (checked := checked_attributes(node)) is not node.attributes:
        node = replace(node, attributes=checked)
    if node.version < OLDEST_OPSET and not node.domain:
        node = at_oldest_opset(node)
    check_arity(node)
    if node.op_type == "QMoE" and node.domain == MICROSOFT:
        from epkit.loading.prepacked import with_plain_weights

        return with_plain_weights(normalized(node))
    return normalized(node)


def _output(graph: DraftGraph, name: str, scope: Scope) -> Value:
    try:
        value = scope.find(name)
    except KeyError:
        value = None
    if value is None:
        raise InvalidModel(f"{quoted(graph.name)} has the output {quoted(name)}, {_UNDEFINED}")
    return value


def _bound(node: DraftNode, scope: Scope) -> dict[str, object]:
    """The node's attributes, with references followed and graphs tied to their scope."""
    given, bound = scope.context.attributes, {}
    for name, value in node.attributes.items():
        if not isinstance(value, Reference):
            bound[name] = _closed(value, scope)
        elif given is None:
            raise InvalidModel(
                f"{node}: the attribute {quoted(name)} is a reference, but outside any function"
            )
        elif value.name in given:
            bound[name] = given[value.name]
    return bound


def _defaults(function: DraftFunction, scope: Scope) -> dict[str, object]:
    if not function.defaults:
        return {}
    # A default graph sees neither the function's values nor its attributes.
    bare = Scope(scope.frame, replace(scope.context, attributes={}), {})
    return {name: _closed(value, bare) for name, value in function.defaults.items()}


def _closed(attribute: object, scope: Scope) -> object:
    if isinstance(attribute, DraftGraph):
        return Closure(attribute, scope)
    return tuple(Closure(graph, scope) for graph in graphs_in(attribute)) or attribute


def _closures_in(attribute: object) -> Sequence[Closure]:
    if isinstance(attribute, Closure):
        return (attribute,)
    if isinstance(attribute, tuple) and attribute and isinstance(attribute[0], Closure):
        return attribute
    return ()
