import numpy as np
import pytest

from tests.support.convolutions import any_images, conv_model
from tests.support.models import floats
from tests.support.native import assert_native


def transposed_model(x, columns, kernel, **attributes):
    return conv_model(x, columns, kernel, op_type="ConvTranspose", **attributes)


@pytest.mark.parametrize("seed", range(40))
def test_random_geometry(seed):
    rng = np.random.default_rng(seed)
    rank, groups = rng.integers(1, 4), int(rng.choice([1, 1, 1, 2]))
    kernel, strides, dilations = (rng.integers(1, most, rank).tolist() for most in (6, 4, 3))
    depth, columns = (groups * int(rng.choice([1, 3, 8, 20])) for _ in range(2))
    x = floats(rng.integers(1, 3), depth, *rng.integers(5, 8, rank))
    model = transposed_model(
        x,
        columns,
        kernel,
        strides=strides,
        dilations=dilations,
        group=groups,
        pads=rng.integers(0, 3, 2 * rank).tolist(),
        output_padding=[int(rng.integers(stride)) for stride in strides],
    )
    assert_native(model, {"x": x})


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((16,), {"strides": [8], "pads": [4, 4]}),
        ((2, 2), {"strides": [2, 2]}),
        ((3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((4, 4), {"strides": [2, 2], "pads": [1] * 4, "group": 48}),
    ],
)
def test_symbolic_sizes(kernel, attributes):
    model = transposed_model(any_images(48, len(kernel)), 48, kernel, **attributes)
    feeds = ({"x": floats(n, 48, *[size] * len(kernel))} for n, size in [(1, 1), (2, 13), (0, 3)])
    assert_native(model, *feeds)


def test_output_shape():
    x = floats(1, 4, 5, 6)
    assert_native(transposed_model(x, 3, (3, 3), strides=[3, 2], output_shape=[14, 12]), {"x": x})


def test_nan_stays_out_of_phases_that_no_tap_reaches():
    x = np.full((1, 4, 5), np.nan, np.float32)
    assert_native(transposed_model(x, 3, (2,), strides=[4]), {"x": x})
