"""The CUDA provider's first contact with a GPU: checks, step by step, and then a race."""
