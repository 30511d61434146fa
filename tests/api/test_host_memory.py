import pytest

from epkit_api.toolkit.host_memory import ALIGNMENT, Recycler, empty_bytes, taken_from


@pytest.mark.parametrize("size", [1, 1000, 5 << 20])
def test_bytes_are_aligned_and_writable(size):
    array = empty_bytes(size)
    array[...] = 7
    assert (array.size, array.ctypes.data % ALIGNMENT) == (size, 0)


def test_a_block_comes_again_only_once_its_last_view_is_gone():
    with taken_from(Recycler().take):
        view = empty_bytes(1 << 20)[5:].view("i1")
        view[...] = 1
        other = empty_bytes(1 << 20)
        other[...] = 2
        assert (view == 1).all()
        del view
        assert (empty_bytes(1 << 19)[5:] == 1).all()
