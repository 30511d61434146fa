"""What is refused without asking OpenVINO, which would accept much of it and answer wrongly."""

import numpy as np

from epkit_api import Node
from epkit_api.ops import definition_of
from epkit_openvino.deviations import why_deviating
from epkit_openvino.integers import why_inexact
from epkit_openvino.size_limits import why_never_fitting

_DTYPES = frozenset(map(np.dtype, "bool float16 float32 int8 int32 int64 uint8".split()))


def why_refused(node: Node, *, exact_integers: bool) -> str | None:
    if node.bodies:
        return "control flow stays outside OpenVINO, which is offered the bodies' nodes"
    for value in node.reads + node.writes:
        if value.dtype == np.float64:
            return "OpenVINO computes float64 in float32"
        if value.dtype not in _DTYPES:
            return f"the provider does not take {value.type or 'a value of unknown type'}"
        if value.shape is None:
            return "OpenVINO needs to know the rank of each tensor"
    definition = definition_of(node.domain, node.op_type)
    if definition is None:
        return "epkit does not define the operator, so OpenVINO's may mean something else"
    if definition.random:
        return "OpenVINO does not draw the session's random numbers"
    inexact = why_inexact(node) if exact_integers else None
    return why_never_fitting(node) or why_deviating(node) or inexact
