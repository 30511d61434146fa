"""Seeing what providers do with a model: all that the command line shows, as data."""
