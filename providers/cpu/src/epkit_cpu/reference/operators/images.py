"""Decoding of image files, by Pillow."""

import io

import numpy as np

from epkit_api import Unsupported
from epkit_api.graph import Array, Node
from epkit_cpu.reference.registry import implements

# Only what ONNX lists: some of Pillow's other decoders start external programs.
_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


@implements("ImageDecoder")
def image_decoder(node: Node, encoded: Array) -> Array:
    try:
        from PIL import Image
    except ImportError as error:
        cure = "pip install pillow"
        raise Unsupported(f"{node}: decoding images needs Pillow. Run: {cure}") from error
    pixel_format = node.attributes["pixel_format"]
    mode, channels = ("L", 1) if pixel_format == "Grayscale" else ("RGB", 3)
    try:
        image: Image.Image = Image.open(io.BytesIO(encoded.tobytes()), formats=_FORMATS)
        if image.mode.startswith("I"):
            # Pillow would clip 16-bit grey to 255, where it scales 16-bit colour.
            image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
        pixels = np.asarray(image.convert(mode)).reshape(image.height, image.width, channels)
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError):
        return np.empty((0, 0, channels), np.uint8)  # as ONNX asks for whatever cannot be decoded
    return pixels[..., ::-1] if pixel_format == "BGR" else pixels
