"""The weights of LinearClassifier and LinearRegressor."""

from epkit_api.graph import Array, Node
from epkit_api.ops.ml.scores import class_labels, post_transform
from epkit_api.ops.semantics.tables import FLOAT, refuse, sized_table, table
from epkit_api.records import dataclass


@dataclass(frozen=True)
class LinearModel:
    coefficients: Array
    """Flat, with those of each score together."""
    intercepts: Array
    """Empty, or one for each score."""
    score_counts: tuple[int, ...]
    """How many scores it may compute. If there is a choice, the input's width makes it."""
    width: int
    """The columns of its output."""
    transform: str


def read_linear_model(node: Node) -> LinearModel:
    counts: tuple[int, ...]
    if node.op_type == "LinearClassifier":
        width = len(class_labels(node))
        counts = (2, 1) if width == 2 else (width,)  # two classes need only one score
    else:
        width = node.attributes["targets"]
        counts = (width,)
        if width < 1:
            refuse(node, f"'targets' must be positive, but is {width}")
    coefficients = table(node, "coefficients", FLOAT)
    intercepts = sized_table(node, "intercepts", FLOAT, 0, *counts)
    counts = (len(intercepts),) if len(intercepts) else counts
    fitting = tuple(count for count in counts if len(coefficients) % count == 0)
    if not fitting:
        refuse(node, f"its {len(coefficients)} coefficients do not divide into {counts[0]} rows")
    return LinearModel(coefficients, intercepts, fitting, width, post_transform(node))
