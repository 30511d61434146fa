"""A model's inputs and outputs, as users see and override them."""

from dataclasses import replace

from epkit.loading import Model
from epkit.session.options import SessionOptions
from epkit_api import Graph, InvalidArgument, TensorType, Value
from epkit_api.contract.options import suggestion
from epkit_api.dims import Dim, as_symbol
from epkit_api.records import dataclass


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    """As ONNX spells it, such as `tensor(float)`."""
    shape: list[int | str | None]
    """A dynamic size is its name, or None if it has none."""

    @classmethod
    def of(cls, value: Value) -> "NodeArg":
        return cls(value.name, str(value.type or ""), [_shown(dim) for dim in value.shape or ()])


def with_overrides(model: Model, options: SessionOptions) -> Graph:
    """The model's graph, with the free dimensions fixed that the options name."""
    by_name, by_denotation = options.dimensions_by_name, options.dimensions_by_denotation
    inputs = model.graph.inputs
    names = [d for v in inputs for d in NodeArg.of(v).shape if isinstance(d, str)]
    denoted = [d.upper() for ds in model.denotations.values() for d in ds if d]
    # Not an error, since one set of options often serves several models.
    for kind, overrides, known in (
        ("name", by_name, names),
        ("denotation", by_denotation, denoted),
    ):
        for stray in (name for name in overrides if name not in known):
            hint = suggestion(stray, known)
            options.log.warn(f"no input has a dimension with the {kind} '{stray}'. {hint}")

    def fixed(value: Value, axis: int, dim: Dim) -> Dim:
        denotations = model.denotations.get(value.name, ())
        denotation = denotations[axis].upper() if axis < len(denotations) else ""
        sizes = {
            by_name.get(str(_shown(dim))) if as_symbol(dim) else dim,
            by_denotation.get(denotation),
        } - {None}
        if len(sizes) > 1:
            raise InvalidArgument(
                f"axis {axis} of '{value.name}' cannot be both of {sorted(map(str, sizes))}"
            )
        size = sizes.pop() if sizes else None
        return dim if size is None else size

    changed = {}
    for value in inputs if by_name or by_denotation else ():
        if value.shape is not None:
            shape = tuple(fixed(value, axis, dim) for axis, dim in enumerate(value.shape))
            changed[value] = Value(value.name, TensorType(value.dtype, shape))
    return model.graph.substituted(changed)


def with_defaults(graph: Graph, model: Model, fed: frozenset[str]) -> Graph:
    """The graph in which each initializer that could be fed, and is not, is a constant."""
    constants = {
        value: Value.of(value.name, model.defaults[value.name])
        for value in graph.inputs
        if value.name in model.defaults and value.name not in fed
    }
    inputs = tuple(value for value in graph.inputs if value not in constants)
    return replace(graph, inputs=inputs).substituted(constants) if constants else graph


def _shown(dim: Dim) -> int | str | None:
    bare = as_symbol(dim)
    return dim if isinstance(dim, int) else (bare.name or None) if bare else None
