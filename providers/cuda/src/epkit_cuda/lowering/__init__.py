"""From a graph to plans, and the text of their kernels."""
