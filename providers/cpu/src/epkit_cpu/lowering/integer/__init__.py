"""Keeping a quantized model in 8-bit codes: rewrites of its graph, and its products."""
