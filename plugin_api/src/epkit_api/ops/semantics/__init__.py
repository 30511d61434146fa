"""What operators mean, where shape rules and kernels must agree on it."""
