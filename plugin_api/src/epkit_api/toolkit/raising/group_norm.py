"""`epkit.GroupNormalize(x, scale, bias; num_groups, epsilon)`, scaled and shifted by group.

Exporters write it as InstanceNormalization of the input with each group's channels joined.
"""

from epkit_api.dims import exact_quotient
from epkit_api.graph import Node
from epkit_api.toolkit.patterns import Anything, Match, Op, Rule
from epkit_api.toolkit.raising.raised import keeps_type, raised

_x, _scale, _bias = Anything(), Anything(), Anything()
_instances = Op("InstanceNormalization", Op("Reshape", _x), _scale, _bias)


def _raise(match: Match) -> Node | None:
    shape, grouped = match[_x].shape, match[_instances].shape
    if not shape or not grouped or min(len(shape), len(grouped)) < 2:
        return None
    groups = grouped[1]
    if not keeps_type(match, match[_x]) or grouped[0] != shape[0] or not isinstance(groups, int):
        return None
    if not groups or exact_quotient(shape[1], groups) is None:
        return None
    operands = [match[_x], match[_scale], match[_bias]]
    epsilon = match.node(_instances).attributes["epsilon"]
    return raised(match, "GroupNormalize", operands, num_groups=groups, epsilon=epsilon)


RULES: list[Rule] = [(Op("Reshape", _instances), _raise)]
