"""Every operator in plain numpy: the step for rare operators, the folder, and the oracle."""

from epkit_cpu.reference.interpreter import interpret
from epkit_cpu.reference.registry import evaluate, is_implemented

__all__ = ["evaluate", "interpret", "is_implemented"]
