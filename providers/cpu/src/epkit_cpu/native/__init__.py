"""The compiled kernels, and what they need to know of the machine."""
