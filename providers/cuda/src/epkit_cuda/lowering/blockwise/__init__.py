"""Products with, and lookups in, weights that are quantized in blocks."""
