"""Decoding of image files."""

from epkit_api.dims import Shape
from epkit_api.ops.checks.expectations import expect_choice
from epkit_api.ops.definition import define
from epkit_api.ops.site import Site


@define("ImageDecoder")
def image_decoder(site: Site) -> Shape:
    expect_choice(site, "pixel_format", "RGB", "BGR", "Grayscale")
    return (*site.fresh(2), 1 if site.attributes["pixel_format"] == "Grayscale" else 3)
