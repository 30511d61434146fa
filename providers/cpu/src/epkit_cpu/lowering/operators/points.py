"""Models that hold each row against fixed points: nearest neighbours, and support vectors."""

from typing import Any

import numpy as np

from epkit_api import Array, Constant, Node
from epkit_api.dims import minimum
from epkit_api.lowering import FLOAT, View, dense
from epkit_api.ops.ml.svm import SupportVectorMachine
from epkit_cpu.lowering.emitter import CpuEmitter
from epkit_cpu.lowering.operators import lowers
from epkit_cpu.lowering.stand_ins import DOMAIN
from epkit_cpu.packing.points import in_panels


@lowers("Distances", domain=DOMAIN)
def distances(builder: CpuEmitter, node: Node) -> None:
    x, points = dense(builder, builder.view(node.reads[0])), node.reads[1].constant
    assert points is not None
    output = builder.new(builder.shape(node.output), order=(1, 0))
    builder.emit(
        "distances",
        2 * x.shape[0] * points.size,
        input=x,
        output=output,
        points=_packed(builder, points, node.attributes["measure"]),
        rows=x.shape[0],
    )
    builder.set(node.output, output)


@lowers("SvmDecisions", domain=DOMAIN)
def decide(builder: CpuEmitter, node: Node) -> None:
    model: SupportVectorMachine = node.attributes["model"]
    assert model.vectors is not None
    x, output = dense(builder, builder.view(node.reads[0])), builder.new(builder.shape(node.output))
    counts = model.vectors_per_class.tolist() or [len(model.vectors)]
    vectors = Constant.of(model.vectors.astype(FLOAT))
    block_rows = minimum(x.shape[0], builder.library.constant("POINT_BLOCK_ROWS"))
    builder.emit(
        "svm_decide",
        2 * x.shape[0] * (model.vectors.size + model.coefficients.size),
        input=x,
        output=output,
        vectors=_packed(builder, vectors, "SQUARES" if model.kernel == "RBF" else "PRODUCT"),
        coefficients=_floats(model.coefficients),
        firsts=View.of(np.cumsum([0, *counts], dtype=np.int64)),
        rho=_floats(model.rho),
        rows=x.shape[0],
        classes=len(counts),
        decisions=len(model.rho),
        similarity=builder.library.constant(f"SVM_{model.kernel}"),
        gamma=model.gamma,
        coef0=model.coef0,
        degree=int(model.degree) if model.kernel == "POLY" else 0,
        similarities=builder.scratch(block_rows * len(model.vectors)),
    )
    builder.set(node.output, output)


@lowers("SvmVotes", domain=DOMAIN)
def vote(builder: CpuEmitter, node: Node) -> None:
    model: SupportVectorMachine = node.attributes["model"]
    results = [builder.new(builder.shape(value), builder.dtype(value)) for value in node.writes]
    classes, is_coupled = len(model.vectors_per_class), len(results) > 1
    builder.emit(
        "svm_vote",
        decisions=dense(builder, builder.view(node.reads[0])),
        winners=results[0],
        probabilities=results[1] if is_coupled else None,
        slopes=_floats(model.prob_a) if is_coupled else None,
        offsets=_floats(model.prob_b) if is_coupled else None,
        rows=results[0].size,
        classes=classes,
        work=builder.scratch(2 * classes * (classes + 2)),
    )
    builder.set_all(node, *results)


def _packed(builder: CpuEmitter, points: Constant, measure: str) -> dict[str, Any]:
    """A kernel's Points argument."""
    count, features = points.shape
    width = builder.library.constant("POINT_PANEL_VECTORS") * builder.library.lanes
    panels = builder.packed(FLOAT, (-(-count // width), features, width), in_panels, points)
    kind = builder.library.constant(f"MEASURE_{measure}")
    return {"panels": panels, "count": count, "features": features, "measure": kind}


def _floats(numbers: Array) -> View:
    return View.of(numbers.astype(FLOAT))
