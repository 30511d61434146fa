"""Operators that change the element type."""

from epkit_api.dims import Shape
from epkit_api.errors import InvalidModel
from epkit_api.graph import DType, Node, dtype_from_onnx
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import expect_choice
from epkit_api.ops.definition import Trait, define
from epkit_api.ops.schema import schema_of
from epkit_api.ops.semantics.number_formats import bit_width
from epkit_api.ops.site import Site


def named_output_dtype(node: Node, attribute: str) -> DType:
    """The dtype that an attribute names, which must be one that the first output may have."""
    try:
        dtype = dtype_from_onnx(node.attributes[attribute])
    except InvalidModel as error:
        raise InvalidModel(f"{node}: '{attribute}': {error}") from None
    schema = schema_of(node.domain, node.op_type, node.version)
    if schema and dtype not in schema.outputs[0].dtypes:
        allowed = ", ".join(sorted(map(str, schema.outputs[0].dtypes)))
        raise InvalidModel(f"{node}: '{attribute}' is {dtype}, expected one of {allowed}")
    return dtype


def _target(node: Node) -> list[DType]:
    return [named_output_dtype(node, "to")]


@define("CastLike", work=work.by_element)
@define("Cast", dtypes=_target, traits=Trait.ELEMENTWISE)
def cast(site: Site) -> Shape:
    expect_choice(site, "round_mode", "up", "down", "nearest")
    return site.shape(0)


@define("BitCast", dtypes=_target, traits=Trait.ELEMENTWISE)
def bit_cast(site: Site) -> Shape:
    source, target = site.value(0).dtype, dtype_from_onnx(site.attributes["to"])
    if source is not None and bit_width(source) != bit_width(target):
        site.fail("{} and {} must have the same number of bits", source, target)
    return site.shape(0)
