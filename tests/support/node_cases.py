"""The onnx package's own operator tests."""

import functools

import numpy as np

from epkit.testing.node_cases import published_cases

# Their expected values depend on one random generator, or on one JPEG decoder's rounding.
UNDEFINED = ("test_bernoulli", "test_training_dropout", "test_image_decoder_decode_jpeg")


@functools.cache
def node_cases():
    return {case.name: case for case in published_cases() if not case.name.startswith(UNDEFINED)}


def relative_tolerance(case, wanted):
    """The case's own bound, or for 16-bit floats two units in the last place."""
    name = wanted.dtype.name if isinstance(wanted, np.ndarray) else ""
    return max(case.rtol, {"bfloat16": 2**-6, "float16": 2**-9}.get(name, 0))
