"""Attention, and the rotation and caching of tokens before it."""
