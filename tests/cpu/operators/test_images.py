import io
import sys

import numpy as np
import pytest
from PIL import Image

from epkit_api.errors import Unsupported
from tests.support.oracles import assert_same, run_op

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)


def encoded(pixels, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return np.frombuffer(file.getvalue(), np.uint8)


def test_pixel_formats():
    assert_same(run_op("ImageDecoder", encoded(PIXELS), pixel_format="BGR"), [PIXELS[..., ::-1]])
    (grey,) = run_op("ImageDecoder", encoded(PIXELS), pixel_format="Grayscale")
    np.testing.assert_allclose(grey, PIXELS @ [[0.299], [0.587], [0.114]], atol=1)


def test_any_file_gives_three_channels_of_eight_bits():
    grey = PIXELS[..., 0]
    assert_same(run_op("ImageDecoder", encoded(np.dstack([PIXELS, grey]))), [PIXELS])
    for stored in (grey, grey.astype(np.uint16) * 257):
        assert_same(run_op("ImageDecoder", encoded(stored)), [np.dstack([grey] * 3)])


def test_jpeg_comes_back_close():
    flat = np.full((16, 24, 3), (200, 100, 30), np.uint8)
    (decoded,) = run_op("ImageDecoder", encoded(flat, "JPEG"))
    np.testing.assert_allclose(decoded.astype(int), flat, atol=3)


@pytest.mark.parametrize(
    "stream", [np.uint8([]), np.uint8([1, 2, 3]), encoded(PIXELS)[:60], encoded(PIXELS, "GIF")]
)
def test_what_cannot_be_decoded_is_an_empty_image(stream):
    assert_same(run_op("ImageDecoder", stream), [np.empty((0, 0, 3), np.uint8)])


def test_without_pillow_the_error_names_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(Unsupported, match="pip install pillow"):
        run_op("ImageDecoder", np.uint8([1]))
