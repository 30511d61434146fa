"""Sequences and optionals. The tensors inside them have a known dtype, but no known shape."""

from epkit_api.dims import Shape
from epkit_api.graph import (
    DType,
    ElementType,
    Node,
    OptionalType,
    SequenceType,
    TensorType,
    Type,
    dtype_from_onnx,
)
from epkit_api.ops.checks.expectations import expect_scalar
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.site import Site


@define("SequenceEmpty")
def sequence_empty(site: Site) -> Inferred:
    return _sequence_of(dtype_from_onnx(site.attributes.get("dtype", ElementType.FLOAT)))


@define("SequenceConstruct")
def sequence_construct(site: Site) -> Inferred:
    dtypes = [site.value(index).dtype for index in range(len(site.node.inputs))]
    return _sequence_of(next((dtype for dtype in dtypes if dtype is not None), None))


@define("SequenceAt")
def sequence_at(site: Site) -> Inferred:
    expect_scalar(site, 1)
    return _element(site)


@define("SequenceInsert")
def sequence_insert(site: Site) -> Inferred:
    expect_scalar(site, 2)
    held, added = _element(site), site.value(1)
    if not isinstance(held, TensorType) or held.dtype is None:
        return _sequence_of(added.dtype)
    if added.dtype is not None and added.dtype != held.dtype:
        site.fail("'{}' is {}, but the sequence holds {}", added.name, added.dtype, held.dtype)
    return SequenceType(held)


@define("SequenceErase")
def sequence_erase(site: Site) -> Inferred:
    expect_scalar(site, 1)
    return SequenceType(_element(site))


@define("SequenceLength")
def sequence_length(site: Site) -> Shape:
    _element(site)
    return ()


@define("SplitToSequence")
def split_to_sequence(site: Site) -> Inferred:
    source = site.value(0)
    if source.shape is not None:
        site.axis(site.attributes["axis"], len(source.shape))
    if site.has(1) and site.value(1).shape is not None:
        site.shape(1, 0, 1)
    return _sequence_of(source.dtype)


@define("ConcatFromSequence")
def concat_from_sequence(site: Site) -> Inferred:
    return _element(site)


def _no_dtypes(node: Node) -> list[DType | None]:
    return []


@define("Optional", dtypes=_no_dtypes)
def optional(site: Site) -> Inferred:
    if not site.has(0) and "type" not in site.attributes:
        site.fail("it needs an input or a type")
    return OptionalType(_shapeless(site.value(0).type if site.has(0) else site.attributes["type"]))


@define("OptionalGetElement", dtypes=_no_dtypes)
def optional_get_element(site: Site) -> Inferred:
    return _unwrapped(site.value(0).type)


@define("OptionalHasElement")
def optional_has_element(site: Site) -> Shape:
    return ()


def _sequence_of(dtype: DType | None) -> SequenceType:
    return SequenceType(TensorType(dtype))


def _element(site: Site) -> Type | None:
    """The type of what the first input holds, which must be a sequence."""
    value = site.value(0)
    type_ = _unwrapped(value.type)
    if type_ is None:
        return None
    if not isinstance(type_, SequenceType):
        site.fail("'{}' must be a sequence, but is {}", value.name, type_)
    return _shapeless(type_.element)


def _unwrapped(type_: Type | None) -> Type | None:
    return _shapeless(type_.element) if isinstance(type_, OptionalType) else type_


def _shapeless(type_: Type | None) -> Type | None:
    if isinstance(type_, SequenceType):
        return SequenceType(_shapeless(type_.element))
    return TensorType(type_.dtype) if isinstance(type_, TensorType) else type_
