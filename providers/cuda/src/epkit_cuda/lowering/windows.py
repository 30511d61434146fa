"""Sliding windows, for kernels with a fixed number of axes."""

from epkit_api.ops.semantics.windows import Window

NO_AXIS = Window(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, output=1)
"""What stands in for an axis that a tensor lacks."""
