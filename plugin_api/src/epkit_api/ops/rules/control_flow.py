"""Control flow. Its types come from its bodies, in `inference.bodies`."""

from epkit_api.graph import Node
from epkit_api.ops import work
from epkit_api.ops.checks.expectations import expect_scalar
from epkit_api.ops.definition import Inferred, define
from epkit_api.ops.semantics.trips import trip_count
from epkit_api.ops.site import Site


def _if_work(node: Node) -> work.Work:
    condition = node.reads[0].contents if node.reads else None
    if not condition:
        return work.Work(bodies=[{name: 1} for name in node.bodies])
    return work.Work(bodies=[{"then_branch": condition[0], "else_branch": 1 - condition[0]}])


def _loop_work(node: Node) -> work.Work:
    return work.Work(bodies=[{name: trip_count(node, body)} for name, body in node.bodies.items()])


def _scan_work(node: Node) -> work.Work:
    axes = node.attributes.get("scan_input_axes") or [int(node.version < 9)]
    length = work.size(node.reads[-1] if node.reads else None, axes[-1])
    return work.Work(bodies=[{"body": length}])


@define("If", dtypes=lambda node: [], work=_if_work)
@define("Loop", dtypes=lambda node: [], work=_loop_work)
def steered_by_scalars(site: Site) -> Inferred:
    """If has a condition, and Loop a limit and a condition."""
    expect_scalar(site, 0)
    expect_scalar(site, 1)
    return None


@define("Scan", dtypes=lambda node: [], work=_scan_work)
@define("SequenceMap", dtypes=lambda node: [])
def sized_by_body(site: Site) -> Inferred:
    return None
