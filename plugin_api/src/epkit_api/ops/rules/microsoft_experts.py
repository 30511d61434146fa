"""Mixtures of experts, with float or with quantized weights."""

from epkit_api.dims import Dim, Shape, at_least, ceil_divide, product
from epkit_api.ops.checks.expectations import divide_evenly, expect_shape, positive_attribute
from epkit_api.ops.contrib import FLOATS, define_contrib
from epkit_api.ops.site import Site

_DEFAULTS = {
    "activation_alpha": 1.0,
    "activation_beta": 0.0,
    "activation_type": "relu",
    "k": 1,
    "normalize_routing_weights": 0,
    "swiglu_fusion": 0,
}
_SUPPORTED: dict[str, list[object]] = {
    "activation_type": ["relu", "gelu", "silu", "identity", "swiglu", "geglu"],
    "swiglu_fusion": [0, 1, 2],
    "swiglu_limit_after_activation": [0],
    "use_sparse_mixer": [0],
}
_BITS = ["expert_weight_bits", *[f"fc{layer}_expert_weight_bits" for layer in (1, 2, 3)]]


@define_contrib(
    "MoE",
    inputs="input router_probs fc1_experts_weights fc1_experts_bias? fc2_experts_weights "
    "fc2_experts_bias? fc3_experts_weights? fc3_experts_bias?",
    optional={"swiglu_limit": float},
    defaults=_DEFAULTS,
    supported=_SUPPORTED,
)
def mixture_of_experts(site: Site) -> Shape:
    for layer, shape in enumerate(_layers(site, third=6)):
        expect_shape(site, 2 + 2 * layer, shape, "experts, outputs, inputs")
        expect_shape(site, 3 + 2 * layer, shape[:2], "experts, outputs")
    return site.shape(0)


@define_contrib(
    "QMoE",
    inputs="input router_probs fc1_experts_weights:uint8 fc1_scales:S fc1_experts_bias? "
    "fc2_experts_weights:uint8 fc2_scales:S fc2_experts_bias? "
    "fc3_experts_weights?:uint8 fc3_scales?:S fc3_experts_bias? "
    "fc1_zero_points?:uint8 fc2_zero_points?:uint8 fc3_zero_points?:uint8 router_weights? "
    "fc1_global_scale! fc2_global_scale! fc1_act_scale! fc2_act_scale! "
    "fc1_act_block_scale! fc2_act_block_scale!",
    types={"S": FLOATS},
    optional={"accuracy_level": int, "block_size": int, "swiglu_limit": float},
    defaults={**_DEFAULTS, "expert_weight_bits": 4},
    supported={
        **_SUPPORTED,
        **{name: [2, 4, 8] for name in _BITS},
        "quant_type": ["int"],
        "weights_prepacked": [-1, 0],
    },
)
def quantized_mixture_of_experts(site: Site) -> Shape:
    expect_shape(site, 14, site.shape(1), "that of router_probs")
    for layer, (experts, rows, width) in enumerate(_layers(site, third=8)):
        weights, zeros = 2 + 3 * layer, 11 + layer
        bits = site.attributes.get(_BITS[1 + layer], site.attributes["expert_weight_bits"])
        packed = (experts, rows, divide_evenly(site, width * bits, 8, "the bits of a row"))
        expect_shape(site, weights, packed, "experts, outputs, bytes of the inputs")
        scales = (experts, rows, *site.shape(weights + 1, 2, 3)[2:])
        expect_shape(site, weights + 1, scales, "experts, outputs and any blocks")
        if len(scales) == 3:
            block = divide_evenly(site, width, scales[2], "the width of the weights")
            if site.attributes.get("block_size", 0) > 0:
                site.same(block, site.attributes["block_size"], "a block's size and block_size")
        expect_shape(site, weights + 2, (experts, rows), "experts, outputs")
        packed_zeros = (*scales[:-1], ceil_divide(scales[-1] * bits, 8))
        expect_shape(site, zeros, packed_zeros, "that of the scales, packed")
    return site.shape(0)


def _layers(site: Site, third: int) -> list[tuple[Dim, Dim, Dim]]:
    """Each layer's weights as (experts, outputs, inputs). `third` is the input of the last."""
    *tokens, hidden = site.shape(0, 2, 3)
    experts, rows, _ = site.shape(2, 3)
    expect_shape(site, 1, (product(tokens), experts), "tokens, experts")
    chosen = positive_attribute(site, "k")
    site.require(at_least(experts, chosen), "k is {}, but there are {} experts", chosen, experts)
    kind = site.attributes["activation_type"]
    is_gated = kind in ("swiglu", "geglu")
    is_fused = is_gated and bool(site.attributes["swiglu_fusion"])
    if is_gated and is_fused == site.has(third):
        site.fail("{} needs either swiglu_fusion or fc3_experts_weights", kind)
    inner = divide_evenly(site, rows, 2 if is_fused else 1, "the height of the fused weights")
    layers = [(experts, rows, hidden), (experts, hidden, inner), (experts, inner, hidden)]
    return layers if site.has(third) else layers[:2]
