"""Operators that ONNX Runtime contributed, for which ONNX has no schema.

They gain inputs and attributes without a new version, so whatever is not listed in a definition
here is refused by name: it could change the result.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from epkit_api.errors import InvalidModel, Unsupported
from epkit_api.graph import DType, Node, dtype_from_onnx
from epkit_api.graph.elements import ELEMENT_NUMBERS
from epkit_api.ops.definition import AnyRule, DTypeRule, Trait, define
from epkit_api.ops.work import WorkRule

MICROSOFT = "com.microsoft"

ACTIVATIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["", "HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"], ()),
    **dict.fromkeys(["Elu", "LeakyRelu", "ThresholdedRelu"], ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}
"""The operators that may be fused, with their attributes in the order of `activation_params`."""

FLOATS = "float float16 bfloat16 double"
BYTES = "uint8 int8"


class _Parameter(NamedTuple):
    name: str
    constraint: str
    optional: bool
    refused: bool


def define_contrib(
    *op_types: str,
    inputs: str,
    outputs: str = "T",
    types: Mapping[str, str] | None = None,
    repeated: int = 0,
    required: Mapping[str, type] | None = None,
    optional: Mapping[str, type] | None = None,
    defaults: Mapping[str, Any] | None = None,
    supported: Mapping[str, Collection[object]] | None = None,
    dtypes: DTypeRule | None = None,
    domain: str = MICROSOFT,
    work: WorkRule | None = None,
    traits: Trait = Trait.NONE,
) -> Callable[[AnyRule], AnyRule]:
    """`define`, with the checks that a schema would make.

    Each word of `inputs` is `name:type`, `name?:type` if it may be omitted, or `name!` if it is
    not implemented. The type is T if left out. It is an ONNX element type or a key of `types`,
    which lists the element types allowed; T is `FLOATS` unless listed. The last `repeated` inputs
    may come again any number of times. `outputs` names each output's type, unless `dtypes` knows
    better. An attribute in `supported` is implemented only for the values given.
    """
    parameters = [_parameter(word) for word in inputs.split()]
    results = outputs.split()
    allowed = {"T": FLOATS, **(types or {})}
    kinds = {name: type(value) for name, value in (defaults or {}).items()}
    kinds |= {name: type(next(iter(values))) for name, values in (supported or {}).items()}
    kinds |= {**(optional or {}), **(required or {})}

    def checked_dtypes(node: Node) -> Sequence[DType | None]:
        _check_attributes(node, kinds, required or {}, supported or {})
        if any(value is not None for value in node.outputs[len(results) :]):
            raise Unsupported(f"{node}: only its first {len(results)} outputs are implemented")
        expected = list(parameters)
        while repeated and len(expected) < len(node.inputs):
            expected += parameters[-repeated:]
        chosen = _check_inputs(node, expected, allowed)
        return dtypes(node) if dtypes else [chosen.get(t, _named(t)) for t in results]

    return define(
        *op_types, domain=domain, dtypes=checked_dtypes, defaults=defaults, work=work, traits=traits
    )


def _parameter(word: str) -> _Parameter:
    name, _, constraint = word.partition(":")
    return _Parameter(name.rstrip("?!"), constraint or "T", name[-1] in "?!", name[-1] == "!")


def _check_attributes(
    node: Node,
    kinds: Mapping[str, type],
    required: Collection[str],
    supported: Mapping[str, Collection[object]],
) -> None:
    for name in required:
        if name not in node.attributes:
            raise InvalidModel(f"{node}: the attribute '{name}' is missing")
    for name, value in node.attributes.items():
        if name not in kinds:
            raise Unsupported(f"{node}: the attribute '{name}' is not implemented")
        if not isinstance(value, (int, float) if kinds[name] is float else kinds[name]):
            kind = kinds[name].__name__
            raise InvalidModel(f"{node}: the attribute '{name}' is {value!r}, expected {kind}")
        if name in supported and value not in supported[name]:
            choices = ", ".join(map(repr, supported[name]))
            raise Unsupported(f"{node}: {name}={value!r} is not implemented, only {choices}")


def _named(name: str) -> DType | None:
    return dtype_from_onnx(ELEMENT_NUMBERS[name]) if name in ELEMENT_NUMBERS else None


def _check_inputs(
    node: Node, parameters: Sequence[_Parameter], allowed: Mapping[str, str]
) -> dict[str, DType]:
    """The dtype that the inputs choose for each type."""
    if len(node.inputs) > len(parameters):
        raise Unsupported(f"{node}: only its first {len(parameters)} inputs are implemented")
    chosen: dict[str, DType] = {}
    for index, (name, constraint, optional, refused) in enumerate(parameters):
        value = node.input(index)
        if value is None and not optional:
            raise InvalidModel(f"{node}: the input '{name}' is missing")
        if value is not None and refused:
            raise Unsupported(f"{node}: the input '{name}' is not implemented")
        if value is None or value.dtype is None:
            continue
        names = allowed.get(constraint, constraint).split()
        if value.dtype not in map(_named, names):
            fault = f"expected one of {', '.join(names)}"
        elif chosen.setdefault(constraint, value.dtype) != value.dtype:
            fault = f"but must match an input that is {chosen[constraint]}"
        else:
            continue
        raise InvalidModel(f"{node}: the input '{name}' is {value.dtype}, {fault}")
    return chosen
