"""The shared lowering's primitives, as calls of the kernels."""
