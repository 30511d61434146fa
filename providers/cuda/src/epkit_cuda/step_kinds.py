"""The kinds of step that launch one of our own kernels. Stored plans hold these words."""

KERNEL = "kernel"
EARLY_KERNEL = "early kernel"
"""It may get a programmatic dependent launch."""
SPARE_KERNEL = "spare kernel"
"""It follows a library's step, and is launched only if that step's call needs it."""
KERNELS = (KERNEL, EARLY_KERNEL, SPARE_KERNEL)
