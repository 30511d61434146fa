import ctypes
import mmap
import threading
import weakref

import numpy as np

from epkit_cpu.plan.slabs import Slabs
from tests.support.platforms import needs_linux


def resident(array):
    pages = np.zeros(-(-array.nbytes // mmap.PAGESIZE), np.uint8)
    where = map(ctypes.c_size_t, (array.ctypes.data, array.nbytes, pages.ctypes.data))
    assert ctypes.CDLL(None).mincore(*where) == 0
    return int((pages & 1).sum()) * mmap.PAGESIZE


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


@needs_linux("a mincore that shows pages given back")
def test_pages_taken_ahead_change_no_piece_and_the_rest_go_back():
    slabs = Slabs()
    with slabs.expecting(40 << 20):
        pieces = [slabs.empty((1_500_001,), np.uint8) for _ in range(4)]
        for number, piece in enumerate(pieces, 1):
            piece[...] = number
        for helper in (t for t in threading.enumerate() if t.name == "epkit"):
            helper.join()
        slab = np.frombuffer(pieces[0].base.base.obj, np.uint8)
        assert resident(slab) >= 40 << 20
    assert resident(slab) <= 6 << 20
    assert all((piece == number).all() for number, piece in enumerate(pieces, 1))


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
