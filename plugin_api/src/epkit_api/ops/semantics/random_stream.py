"""The random numbers behind a `seed` attribute."""

from __future__ import annotations

import struct

import numpy as np

STREAM = "random_stream"
"""The attribute in which a normalized node with a seed keeps its generator.

Loading makes it and rewrites share it, so a session's runs continue one stream, which starts over
in each new session.
"""


def seeded_stream(seed: float) -> np.random.RandomState:
    # numpy promises that this generator, unlike its newer ones, never changes its output.
    is_plain = 0 <= seed < 2**32 and seed == int(seed)
    words = struct.unpack("<2I", struct.pack("<d", seed))
    return np.random.RandomState(int(seed) if is_plain else words)
