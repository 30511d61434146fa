"""Control flow. Types through If, Loop and Scan come from their bodies, in `inference.bodies`."""

from epkit_api.graph import SequenceType, TensorType
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.site import Site


@define("If", "Loop", "Scan", dtypes=lambda node: [])
def sized_by_body(site: Site) -> Inferred:
    return None


@define("SequenceMap")
def sequence_map(site: Site) -> list[Inferred]:
    return [SequenceType(TensorType(value.dtype)) for value in site.attributes["body"].outputs]
