"""Rewriting the graphs of classical pipelines, so that all their work falls to kernels.

One row through such a model takes microseconds, so a single step in numpy would outweigh the rest.
"""
