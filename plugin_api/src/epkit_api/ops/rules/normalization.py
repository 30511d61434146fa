"""Operators that rescale a tensor by its own statistics, or by recorded ones."""

from epkit_api.dims import Shape, equal
from epkit_api.errors import InvalidModel
from epkit_api.graph import DType, Node
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import (
    batched_shape,
    expect_choice,
    expect_shape,
    positive_attribute,
)
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.schema import schema_of
from epkit_api.ops.semantics.statistics import FLOATS, is_training, stash_dtype
from epkit_api.ops.site import Site

_PER_CHANNEL = "one value for each of the channels"


@define("BatchNormalization", work=work.by_element)
def batch_normalization(site: Site) -> list[Inferred]:
    if not is_training(site.node) and any(site.node.outputs[1:]):
        site.fail("it has running statistics as outputs, but training_mode is 0")
    x = batched_shape(site, 0, 1)
    features = (x[1:2] if site.attributes.get("spatial", 1) else x[1:]) or (1,)
    for index in range(1, 5):
        expect_shape(site, index, features, _PER_CHANNEL)
    return [x, features, features, features, features]


@define("InstanceNormalization")
def instance_normalization(site: Site) -> Shape:
    x = batched_shape(site, 0, 2)
    for index in (1, 2):
        expect_shape(site, index, x[1:2], _PER_CHANNEL)
    return x


@define("GroupNormalization")
def group_normalization(site: Site) -> Shape:
    stash_dtype(site.node)
    x, groups = batched_shape(site, 0, 2), positive_attribute(site, "num_groups")
    site.require(equal(x[1] % groups, 0), "{} channels do not divide into {} groups", x[1], groups)
    for index in (1, 2):
        if site.node.version < 21:
            expect_shape(site, index, (groups,), "before opset 21, one value for each group")
        else:
            expect_shape(site, index, x[1:2], _PER_CHANNEL)
    return x


def _layer_dtypes(node: Node) -> list[DType | None]:
    scale, bias = node.input(1), node.input(2)
    if scale is None or node.input(0) is None or any(node.inputs[3:] + node.outputs[3:]):
        raise InvalidModel(f"{node}: expected 2 or 3 inputs and at most 3 outputs")
    if schema_of(node.domain, node.op_type, node.version) is None:
        # Exporters emit it before opset 17, where the input may differ in type from the rest.
        for value in node.reads:
            if value.dtype is not None and value.dtype not in FLOATS:
                raise InvalidModel(f"{node}: '{value.name}' is {value.dtype}, expected a float")
        if bias and len({v.dtype for v in (scale, bias) if v.dtype is not None}) > 1:
            raise InvalidModel(f"{node}: the bias is {bias.dtype}, but the scale is {scale.dtype}")
    return [scale.dtype, stash_dtype(node), stash_dtype(node)]


@define("LayerNormalization", dtypes=_layer_dtypes)
def layer_normalization(site: Site) -> list[Inferred]:
    x = rms_normalization(site)
    if site.has(2):
        site.broadcast_to(site.shape(2), x, "the bias")
    axis = site.axis(site.attributes["axis"], len(x))
    statistics = x[:axis] + (1,) * (len(x) - axis)
    return [x, statistics, statistics]


@define("RMSNormalization")
def rms_normalization(site: Site) -> Shape:
    stash_dtype(site.node)
    x = site.shape(0)
    site.axis(site.attributes["axis"], len(x))
    site.broadcast_to(site.shape(1), x, "the scale")
    return x


@define("LpNormalization")
def lp_normalization(site: Site) -> Shape:
    expect_choice(site, "p", 1, 2)
    site.axis(site.attributes["axis"], len(site.shape(0)))
    return site.shape(0)


@define("MeanVarianceNormalization")
def mean_variance_normalization(site: Site) -> Shape:
    for axis in site.attributes["axes"]:
        site.axis(axis, len(site.shape(0)))
    return site.shape(0)


@define("LRN")
def local_response_normalization(site: Site) -> Shape:
    positive_attribute(site, "size")
    return batched_shape(site, 0, 2)
