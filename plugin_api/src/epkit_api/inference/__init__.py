"""Shape inference, in step with constant folding."""

from epkit_api.inference.contents import as_array
from epkit_api.inference.folding import Evaluate
from epkit_api.inference.node_types import infer_types
from epkit_api.inference.simplify import Simplifier

__all__ = ["Evaluate", "Simplifier", "as_array", "infer_types"]
