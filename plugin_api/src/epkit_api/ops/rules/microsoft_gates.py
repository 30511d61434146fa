"""The gates around linear attention and shared experts."""

from epkit_api.dims import Shape
from epkit_api.ops.checks.expectations import (
    batched_shape,
    divide_evenly,
    expect_elements,
    expect_shape,
)
from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.definition import Inferred
from epkit_api.ops.site import Site

_TYPES = {"T": "float float16 bfloat16"}


@define_contrib("GatedAdd", inputs="X Y gate gate_weight!", types=_TYPES)
def gated_add(site: Site) -> Shape:
    shape = batched_shape(site, 0, 1)
    expect_shape(site, 1, shape, "that of X")
    expect_shape(site, 2, (*shape[:-1], 1), "one for each row of X")
    return shape


@define_contrib(
    "GatedRMSNorm",
    inputs="X scale gate",
    types=_TYPES,
    defaults={"activation": "silu", "epsilon": 1e-5},
    supported={"activation": ["silu", "swish", "sigmoid"]},
)
def gated_rms_norm(site: Site) -> Shape:
    shape = batched_shape(site, 0, 1)
    divide_evenly(site, shape[-1], site.shape(1, 1)[0], "the width of X")
    expect_shape(site, 2, shape, "that of X")
    return shape


@define_contrib(
    "LinearAttentionGate",
    inputs="a dt_bias:float decay_scale:float b?",
    outputs="T T",
    types=_TYPES,
)
def linear_attention_gate(site: Site) -> list[Inferred]:
    if site.node.has_output(1) and not site.has(3):
        site.fail("the output beta needs the input b")
    shape = batched_shape(site, 0, 1)
    for index in (1, 2):
        expect_elements(site, index, shape[-1])
    expect_shape(site, 3, shape, "that of a")
    return [shape, shape]
