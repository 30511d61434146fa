"""The kinds of step that launch one of our own kernels. Stored plans hold these words."""

KERNEL = "kernel"
EARLY_KERNEL = "early kernel"
"""It may get a programmatic dependent launch."""
KERNELS = (KERNEL, EARLY_KERNEL)
