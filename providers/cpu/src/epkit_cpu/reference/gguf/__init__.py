"""The block formats of GGUF, as ONNX's DequantizePacked specifies them.

A decoder takes one row of bytes for each block, and returns float32 numbers, block after block.
Its products round in the order that the specification gives, so the results are exact to the bit.
"""

from collections.abc import Mapping

from epkit_cpu.reference.gguf import codebook_formats, scalar_formats
from epkit_cpu.reference.gguf.fields import Decoder

DECODERS: Mapping[str, Decoder] = {**scalar_formats.DECODERS, **codebook_formats.DECODERS}
