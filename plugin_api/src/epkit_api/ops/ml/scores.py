"""What all classifiers and regressors say of their results."""

from epkit_api.graph import Array, Node
from epkit_api.ops.semantics.tables import INT64, STRING, choice, refuse, sole_table

_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def post_transform(node: Node) -> str:
    return choice(node, "post_transform", _TRANSFORMS)


def class_labels(node: Node) -> Array:
    integers = "classlabels_ints" if "classlabels_ints" in node.attributes else "classlabels_int64s"
    labels = sole_table(node, classlabels_strings=STRING, **{integers: INT64})
    if not len(labels):
        refuse(node, "it has no class labels")
    return labels
