"""Control flow. Its types come from its bodies, in `inference.bodies`."""

from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.operands import require_scalar
from epkit_api.ops.site import Site


@define("If", "Loop", dtypes=lambda node: [])
def steered_by_scalars(site: Site) -> Inferred:
    """If has a condition, and Loop a limit and a condition."""
    require_scalar(site, 0)
    require_scalar(site, 1)
    return None


@define("Scan", "SequenceMap", dtypes=lambda node: [])
def sized_by_body(site: Site) -> Inferred:
    return None
