"""Normalizations that are fused with the sums or the lookups before them."""

from epkit_api.dims import Shape, at_least
from epkit_api.graph import DType, Node
from epkit_api.ops.checks.expectations import (
    batched_shape,
    divide_evenly,
    expect_scalar,
    expect_shape,
    expect_together,
    positive_attribute,
)
from epkit_api.ops.contrib import BYTES, FLOATS, define_contrib
from epkit_api.ops.definition import Inferred
from epkit_api.ops.rules.normalization import layer_normalization
from epkit_api.ops.semantics.statistics import stash_dtype
from epkit_api.ops.site import Site

_HIDDEN = "the hidden size"


def _simplified_dtypes(node: Node) -> list[DType | None]:
    return [node.reads[1].dtype, stash_dtype(node)]


@define_contrib(
    "SimplifiedLayerNormalization",
    domain="",
    inputs="X scale:V",
    outputs="V float",
    types={"V": FLOATS},
    defaults={"axis": -1, "epsilon": 1e-5, "stash_type": 1},
    dtypes=_simplified_dtypes,
)
def simplified_layer_normalization(site: Site) -> list[Inferred]:
    return layer_normalization(site)


@define_contrib(
    "SkipLayerNormalization",
    inputs="input skip gamma beta? bias?",
    outputs="T float float T",
    defaults={"epsilon": 1e-12},
)
@define_contrib(
    "SkipSimplifiedLayerNormalization",
    inputs="input skip gamma bias?",
    outputs="T float float T",
    defaults={"epsilon": 1e-12},
)
def skip_layer_normalization(site: Site) -> list[Inferred]:
    """The skip has the input's last two sizes, and may be shared by the batch."""
    shape, skip = site.shape(0, 2, 3), site.shape(1, 2, 3)
    expect_shape(site, 1, (*skip[:-2], *shape[-2:]), "the input's last two axes")
    site.broadcast_to(skip[:-2], shape[:-2], "the skip's batch")
    for index in (2, 3, 4):
        expect_shape(site, index, shape[-1:], _HIDDEN)
    statistics = (*shape[:-1], 1)
    return [shape, statistics, statistics, shape]


@define_contrib(
    "EmbedLayerNormalization",
    inputs="input_ids:I segment_ids?:I word_embedding position_embedding segment_embedding? "
    "gamma beta mask?:I position_ids?:I",
    outputs="T int32 T",
    types={"I": "int32"},
    optional={"mask_index_type": int},  # it only tells whether mask_index is used
    defaults={"epsilon": 1e-12},
)
def embed_layer_normalization(site: Site) -> list[Inferred]:
    if not site.has(8):
        return _embedded(site)
    positions, (batch, length) = site.shape(8, 2), site.shape(0, 2)
    site.broadcast_to(positions[:1], (batch,), "the batch of position_ids")
    site.same(positions[1], length, "the lengths of position_ids and input_ids")
    return _embedded(site, counts_positions=False)


@define_contrib(
    "QEmbedLayerNormalization",
    inputs="input_ids:I segment_ids?:I word_embedding:Q position_embedding:Q segment_embedding?:Q "
    "gamma:Q beta:Q mask?:I word_embedding_scale position_embedding_scale segment_embedding_scale? "
    "gamma_scale beta_scale word_embedding_zero_point:Q position_embedding_zero_point:Q "
    "segment_embedding_zero_point?:Q gamma_zero_point:Q beta_zero_point:Q",
    outputs="T int32",
    types={"I": "int32", "Q": BYTES, "T": "float"},
    optional={"mask_index_type": int},
    defaults={"epsilon": 1e-12},
)
def quantized_embed_layer_normalization(site: Site) -> list[Inferred]:
    expect_together(site, "segment_embedding, its scale and its zero point", 4, 10, 15)
    for index in range(8, 18):
        expect_scalar(site, index)
    return _embedded(site)


def _embedded(site: Site, *, counts_positions: bool = True) -> list[Inferred]:
    expect_together(site, "segment_ids and segment_embedding", 1, 4)
    tokens, hidden = site.shape(0, 2), site.shape(2, 2)[1]
    for index in (1, 7):
        expect_shape(site, index, tokens, "that of input_ids")
    for index in (3, 4) if site.has(4) else (3,):
        expect_shape(site, index, (site.shape(index, 2)[0], hidden), f"rows of {_HIDDEN}")
    for index in (5, 6):
        expect_shape(site, index, (hidden,), _HIDDEN)
    if counts_positions:
        rows, message = site.shape(3)[0], "there are {} tokens, but embeddings of {} positions"
        site.require(at_least(rows, tokens[1]), message, tokens[1], rows)
    return [(*tokens, hidden), tokens[:1], (*tokens, hidden)]


@define_contrib(
    "GroupNorm",
    inputs="X gamma:M beta:M",
    types={"M": FLOATS},
    required={"activation": int, "groups": int},
    defaults={"channels_last": 1, "epsilon": 1e-5},
    supported={"activation": [0, 1]},
)
def group_norm(site: Site) -> Shape:
    shape = batched_shape(site, 0, 3)
    channels = shape[-1 if site.attributes["channels_last"] else 1]
    divide_evenly(site, channels, positive_attribute(site, "groups"), "the number of channels")
    for index in (1, 2, 4):
        expect_shape(site, index, (channels,), "one value for each of the channels")
    return shape


@define_contrib(
    "SkipGroupNorm",
    inputs="X gamma:M beta:M skip bias?",
    outputs="T T",
    types={"M": FLOATS},
    required={"activation": int, "groups": int},
    defaults={"channels_last": 1, "epsilon": 1e-5},
    supported={"activation": [0, 1], "channels_last": [1]},
)
def skip_group_norm(site: Site) -> list[Inferred]:
    shape = group_norm(site)
    if len(skip := site.shape(3, 2, len(shape))) == 2:
        expect_shape(site, 3, (shape[0], shape[-1]), "batch, channels")
    else:
        site.broadcast_to(skip, shape, "the skip")
    return [shape, shape]
