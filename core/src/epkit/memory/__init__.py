"""Tensors in any memory, as users hold, exchange and bind them."""
