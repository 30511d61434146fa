import weakref

import numpy as np

from epkit_cpu.plan.slabs import Slabs


def test_pieces_are_aligned_and_apart():
    slabs = Slabs()
    pieces = [
        slabs.empty((size, 3), np.float32)
        for size in [1, 300_001, 0, 77, 400_000] * 12 + [3_000_000, 5]
    ]
    for number, piece in enumerate(pieces):
        piece[...] = number
    assert all((piece == number).all() for number, piece in enumerate(pieces))
    assert all(piece.ctypes.data % 64 == 0 for piece in pieces if piece.size)


def test_a_slab_dies_with_its_last_piece():
    slabs = Slabs()
    first, second = (slabs.empty((3_000_000,), np.uint8) for _ in range(2))
    slab = weakref.ref(first.base.base.obj)
    assert second.base.base.obj is slab()
    slabs.settle()
    del first
    assert slab() is not None
    del second
    assert slab() is None
