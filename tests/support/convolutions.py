"""Convolutions with seeded weights, scaled so that their results stay near 1."""

import math

import numpy as np

from tests.support.models import floats, make_model, node


def filters(*shape, seed=1):
    return floats(*shape, seed=seed) / np.float32(math.sqrt(math.prod(shape[1:])))


def any_images(channels, rank=2):
    """The type of an input whose batch and spatial sizes are symbolic."""
    return np.float32, ["n", channels, *"dhw"[-rank:]]


def conv_model(x, columns, kernel, *, op_type="Conv", **attributes):
    """One convolution with a bias. `x` is an array, or a type."""
    channels, groups = (x.shape if hasattr(x, "shape") else x[1])[1], attributes.get("group", 1)
    sides = (columns, channels // groups) if op_type == "Conv" else (channels, columns // groups)
    constants = {"w": filters(*sides, *kernel), "b": floats(columns, seed=2)}
    return make_model([node(op_type, "x w b", "y", **attributes)], {"x": x}, "y", constants)
