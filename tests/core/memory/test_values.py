import weakref

import ml_dtypes
import numpy as np
import pytest

import epkit
from epkit import InvalidArgument, OrtValue
from epkit_api import HOST, Allocator
from tests.support.models import floats
from tests.support.toys import TOY

X = floats(3, 8)


def test_a_host_value_answers_as_onnxruntimes_does():
    import onnxruntime

    ours, theirs = OrtValue.ortvalue_from_numpy(X), onnxruntime.OrtValue.ortvalue_from_numpy(X)
    for name in """data_ptr data_type device_name element_type has_value is_sparse_tensor is_tensor
        is_tensor_sequence shape tensor_size_in_bytes __dlpack_device__""".split():
        assert getattr(ours, name)() == getattr(theirs, name)(), name
    assert onnxruntime.OrtValue.from_dlpack(ours).data_ptr() == X.ctypes.data
    assert OrtValue.from_dlpack(theirs).data_ptr() == X.ctypes.data


@pytest.mark.parametrize("array", [X.T, X.astype(">f4"), X[0, 0], X[:0], X > 0])
def test_any_array_reaches_the_device_and_comes_back(toy, array):
    value = OrtValue.ortvalue_from_numpy(array, "npu", 1, toy.vendor_id)
    assert (value.device_name(), value.shape()) == ("toy", list(array.shape))
    np.testing.assert_array_equal(np.asarray(value), array)


def test_copies_between_memories(toy):
    places = [("toy", 0), ("toy", 1), ("toy", 1), ("cpu", 0), ("cpu", 0)]
    values = [OrtValue.ortvalue_from_shape_and_type(X.shape, 1, *place) for place in places]
    stream = next(d for d in epkit.get_ep_devices() if d.ep_name == TOY).create_sync_stream()
    epkit.copy_tensors([OrtValue.ortvalue_from_numpy(X), *values[:-1]], values, stream)
    np.testing.assert_array_equal(values[-1].numpy(), X)
    assert toy.copies == ["Cpu>Toy", "Toy>Toy1", "Toy1>Toy1", "Toy1>Cpu"]
    with pytest.raises(InvalidArgument, match="cannot take float64"):
        values[0].update_inplace(X.astype(float))


@pytest.mark.parametrize("device", ["cpu", "toy"])
@pytest.mark.parametrize("version", [None, (1, 0)])
@pytest.mark.parametrize("dtype", [np.float16, np.int64, bool, complex, ml_dtypes.bfloat16])
def test_dlpack_shares_memory(toy, device, version, dtype):
    value = OrtValue.ortvalue_from_numpy(X.astype(dtype), device)
    for source in (value, value.__dlpack__(max_version=version)):
        twin = OrtValue.from_dlpack(source)
        assert (twin.data_ptr(), twin.device_name()) == (value.data_ptr(), device)
        twin.update_inplace(np.ones(X.shape, dtype))
        assert value.numpy().all()


def test_dlpack_keeps_the_source_alive_and_no_longer():
    array = X.copy()
    alive = weakref.ref(array)
    value = OrtValue.from_dlpack(array)
    unused, back = value.__dlpack__(), np.from_dlpack(value)
    assert back.ctypes.data == array.ctypes.data
    del array, value
    np.testing.assert_array_equal(back, X)
    del back
    assert alive() is not None
    del unused
    assert alive() is None


def test_what_dlpack_cannot_share():
    capsule = X.__dlpack__()
    OrtValue.from_dlpack(capsule)
    for source, message in [(X.T, "contiguous"), (capsule, "unused capsule"), (3, "expected")]:
        with pytest.raises(InvalidArgument, match=message):
            OrtValue.from_dlpack(source)
    with pytest.raises(BufferError, match="no type"):
        OrtValue.ortvalue_from_numpy(np.array(["a"])).__dlpack__()


def test_pinned_memory_is_an_array(toy):
    buffers = {}

    class Pinned(Allocator):
        memory = HOST

        def allocate(self, nbytes):
            buffer = np.empty(nbytes, np.uint8)
            buffers[buffer.ctypes.data] = buffer
            return buffer.ctypes.data

        def free(self, address):
            del buffers[address]

    toy.create_pinned_allocator = lambda device: Pinned()
    device = next(d for d in epkit.get_ep_devices() if d.ep_name == TOY)
    info = device.memory_info(epkit.OrtDeviceMemoryType.HOST_ACCESSIBLE)
    value = OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, memory_info=info)
    value.update_inplace(OrtValue.ortvalue_from_numpy(X, "toy"))
    assert value.numpy().ctypes.data in buffers
    np.testing.assert_array_equal(value.numpy(), X)
