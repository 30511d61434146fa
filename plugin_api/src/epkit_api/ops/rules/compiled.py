"""EPContext, which stands for a partition that a provider has compiled."""

from epkit_api.graph import TensorType
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.site import Site


@define("EPContext", domain="com.microsoft", dtypes=lambda node: [], random=True)
def context(site: Site) -> list[Inferred]:
    """The compiler wrote the outputs' types, and each run checks them."""
    types: list[Inferred] = []
    for value in site.node.outputs:
        if value is None or value.shape is None:
            types.append(value.type if value else None)
        else:
            shape = tuple(dim if isinstance(dim, int) else site.fresh(1)[0] for dim in value.shape)
            types.append(TensorType(value.dtype, shape))
    return types
