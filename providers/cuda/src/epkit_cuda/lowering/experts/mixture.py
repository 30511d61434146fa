"""The lowering of the two operators."""

import functools
import math

from epkit_api import Node
from epkit_api.dims import product
from epkit_api.lowering import (
    FLOAT,
    Decline,
    Lowering,
    OperatorTable,
    Term,
    chained,
    reshaped,
)
from epkit_api.ops import MICROSOFT
from epkit_api.ops.semantics.experts import GIVEN_SHARES, Gating, gating_of, projections_of
from epkit_cuda.lowering.experts.matrices import Matrices, matrices_of
from epkit_cuda.lowering.experts.projections import Couples, Finish, project
from epkit_cuda.lowering.experts.routing import route
from epkit_cuda.lowering.experts.tilings import OFF_TENSOR_CORES, ON_TENSOR_CORES, conditions
from epkit_cuda.lowering.launches import Launches

lowers = OperatorTable[Lowering]()


@lowers("MoE", "QMoE", domain=MICROSOFT)
def mixture_of_experts(builder: Launches, node: Node) -> None:
    projections, gating = projections_of(node, node.inputs), gating_of(node)
    biases = (each.bias for each in projections)
    dtype = builder.float_type(*node.reads[:2], node.input(GIVEN_SHARES), *biases)
    builder.float_type(*(each.scales or each.weights for each in projections))
    first, last, *third = (matrices_of(builder, each) for each in projections)
    x, chosen = builder.view(node.reads[0]), node.attributes["k"]
    shape, tokens = x.shape, product(x.shape[:-1])
    x = builder.aligned(reshaped(builder, x, (tokens, first.width)))

    tilings = OFF_TENSOR_CORES if dtype == FLOAT else ON_TENSOR_CORES
    routes = route(
        builder, node, first.experts, conditions(tilings, tokens * chosen, first.experts)
    )
    activation = _activation(builder, gating, is_gated=bool(third or gating.fusion))
    x = project(builder, x, _couples(gating, first, *third), routes, activation, is_last=False)
    plain = builder.new(())
    x = project(builder, x, Couples.adjacent(last), routes, Finish(plain, [plain]), is_last=True)

    by_rank = reshaped(builder, x, (tokens, chosen, last.rows))
    parts = [reshaped(builder, by_rank.sliced(1, rank, 1), shape) for rank in range(chosen)]
    terms: list[Term] = [*parts]
    total = functools.reduce(functools.partial(builder.apply, "Add"), terms)
    builder.set(node.output, parts[0] if chosen == 1 else chained(builder, shape, total, dtype))


def _couples(gating: Gating, first: Matrices, third: Matrices | None = None) -> Couples:
    if third:
        if (third.bits, third.block) != (first.bits, first.block):
            raise Decline("its experts' fc1 and fc3 must be quantized alike")
        return Couples(first, third, first.rows, step=1, first_lower=0)
    if gating.fusion == 2:
        return Couples(first, first, first.rows // 2, step=1, first_lower=first.rows // 2)
    return Couples.adjacent(first)


def _activation(builder: Launches, gating: Gating, *, is_gated: bool) -> Finish:
    sums, f, limit = [builder.new(()) for _ in range(1 + is_gated)], builder.apply, gating.limit
    gate: Term = sums[0]
    linear: Term = sums[-1]
    if limit != math.inf:
        gate, linear = f("Min", gate, limit), f("Clip", linear, -limit, limit)
    if gating.function == "swish":
        gate = f("Swish", gate, gating.alpha)
    elif gating.function != "identity":
        gate = f("Relu" if gating.function == "relu" else "GeluTanh", gate)
    return Finish(f("Mul", gate, f("Add", linear, gating.beta)) if is_gated else gate, sums)
