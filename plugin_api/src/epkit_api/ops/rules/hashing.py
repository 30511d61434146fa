"""Hashes of single elements."""

import numpy as np

from epkit_api.dims import Shape
from epkit_api.ops.contrib import define_contrib
from epkit_api.ops.site import Site


@define_contrib(
    "MurmurHash3",
    inputs="X",
    types={"T": "int32 uint32 int64 uint64 float double string"},
    defaults={"seed": 0, "positive": 1},
    dtypes=lambda node: [np.dtype(np.uint32 if node.attributes["positive"] else np.int32)],
)
def murmur_hash(site: Site) -> Shape:
    return site.shape(0)
