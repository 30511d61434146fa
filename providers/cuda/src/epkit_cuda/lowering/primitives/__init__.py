"""The shared lowering's primitives, as kernels and as calls of NVIDIA's libraries."""
