"""The kinds of step. Stored plans hold these words."""

KERNEL = "kernel"
EARLY_KERNEL = "early kernel"
"""It may get a programmatic dependent launch."""
SPARE_KERNEL = "spare kernel"
"""It follows a library's step, and is launched only if that step's call needs it."""
KERNELS = (KERNEL, EARLY_KERNEL, SPARE_KERNEL)
"""Those that launch one of our own kernels."""

GEMM, LINEAR, CONVOLUTION = "gemm", "linear", "convolution"
"""Calls of cuBLAS, cuBLASLt and cuDNN. `nvidia/calls.py` has their arguments."""
