"""Control flow. Its types come from its bodies, in `inference.bodies`."""

from epkit_api.ops.checks.expectations import expect_scalar
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.site import Site


@define("If", "Loop", dtypes=lambda node: [])
def steered_by_scalars(site: Site) -> Inferred:
    """If has a condition, and Loop a limit and a condition."""
    expect_scalar(site, 0)
    expect_scalar(site, 1)
    return None


@define("Scan", "SequenceMap", dtypes=lambda node: [])
def sized_by_body(site: Site) -> Inferred:
    return None
