"""Shape inference, in step with constant folding."""

from epkit_api.inference.folding import Evaluate
from epkit_api.inference.node_types import infer_types
from epkit_api.inference.simplify import Simplifier

__all__ = ["Evaluate", "Simplifier", "infer_types"]
