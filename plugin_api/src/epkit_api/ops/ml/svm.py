"""The support vectors and weights of SVMClassifier and SVMRegressor."""

import numpy as np

from epkit_api.graph import Array, Node
from epkit_api.ops.ml.scores import class_labels, post_transform
from epkit_api.ops.semantics.tables import FLOAT, INT64, choice, refuse, sized_table, table
from epkit_api.records import dataclass

_KERNELS = ("LINEAR", "POLY", "RBF", "SIGMOID")


@dataclass(frozen=True, kw_only=True)
class SupportVectorMachine:
    """Its reals are float64, since a decision is a small difference of large sums."""

    kernel: str
    gamma: float
    coef0: float
    degree: float
    vectors: Array | None
    """[vectors, features]. Without them, the coefficients weigh the features themselves."""
    coefficients: Array
    """Rows of one weight for each vector or feature."""
    rho: Array
    vectors_per_class: Array
    """If not empty, there is one decision for each pair of classes, laid out as in libsvm."""
    prob_a: Array
    prob_b: Array
    """With `prob_a`, the sigmoid that turns each pair's decision into a probability, or empty."""
    width: int
    """The columns of its scores."""
    transform: str

    @property
    def feature_count(self) -> int:
        return int((self.coefficients if self.vectors is None else self.vectors).shape[1])


def read_svm(node: Node) -> SupportVectorMachine:
    classes, per_class = 1, np.empty(0, np.int64)
    if node.op_type == "SVMClassifier":
        classes = len(class_labels(node))
        if any(node.attributes.get("vectors_per_class", ())):
            per_class = sized_table(node, "vectors_per_class", INT64, classes)
    counts = per_class.tolist() or [node.attributes.get("n_supports", 0)]
    if min(counts) < 0:
        refuse(node, f"it cannot have {min(counts)} support vectors")
    if len(per_class) == 1:
        refuse(node, "a classifier with support vectors needs at least two classes")
    vector_count = sum(counts)
    rows = classes - 1 if len(per_class) else classes
    decisions = classes * (classes - 1) // 2 if len(per_class) else classes
    if vector_count:
        vectors = _matrix(node, "support_vectors", vector_count)
        coefficients = _reals(node, "coefficients", rows * vector_count).reshape(rows, -1)
    else:
        vectors, coefficients = None, _matrix(node, "coefficients", rows)
    prob_a = _reals(node, "prob_a", 0, decisions) if len(per_class) else np.empty(0)
    gamma, coef0, degree = _reals(node, "kernel_params", 0, 3).tolist() or (0.0, 0.0, 0.0)
    return SupportVectorMachine(
        kernel=choice(node, "kernel_type", _KERNELS),
        gamma=gamma,
        coef0=coef0,
        degree=degree,
        vectors=vectors,
        coefficients=coefficients,
        rho=_reals(node, "rho", decisions, decisions if vector_count else 1),
        vectors_per_class=per_class,
        prob_a=prob_a,
        prob_b=_reals(node, "prob_b", len(prob_a)) if len(per_class) else prob_a,
        width=classes if len(prob_a) or classes == 2 else decisions,
        transform=post_transform(node),
    )


def _reals(node: Node, name: str, *sizes: int) -> Array:
    return sized_table(node, name, FLOAT, *sizes).astype(np.float64)


def _matrix(node: Node, name: str, rows: int) -> Array:
    entries = table(node, name, FLOAT)
    if not len(entries) or len(entries) % rows:
        refuse(node, f"the {len(entries)} entries of '{name}' do not divide into {rows} rows")
    return entries.astype(np.float64).reshape(rows, -1)
