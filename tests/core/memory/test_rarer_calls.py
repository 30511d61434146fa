import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import epkit
from tests.support.models import single_op


def test_a_cleared_binding_forgets_its_inputs_and_its_outputs():
    model, feeds = single_op("Neg", np.float32([1, 2]))
    session = epkit.InferenceSession(model.SerializeToString(), providers=["cpu"])
    binding = session.io_binding()
    binding.bind_cpu_input("x0", feeds["x0"])
    binding.bind_output("y0")
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert binding.copy_outputs_to_cpu()[0].tolist() == [-1, -2]
    binding.clear_binding_inputs()
    with pytest.raises(epkit.InvalidArgument, match="'x0' is missing"):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    with pytest.raises(epkit.InvalidArgument, match="no output is bound"):
        session.run_with_iobinding(binding)


def test_an_array_is_read_as_another_type_of_its_width():
    bits = np.uint16([0x3F80, 0xC000])
    value = epkit.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)
    assert value.data_ptr() == bits.ctypes.data
    assert value.numpy().dtype == ml_dtypes.bfloat16
    assert value.numpy().tolist() == [1, -2]
    with pytest.raises(epkit.InvalidArgument, match="cannot be read as float32"):
        epkit.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.FLOAT)


def test_memory_info_made_from_ids():
    info = epkit.OrtMemoryInfo.create_v2(
        "CudaPinned",
        epkit.OrtMemoryInfoDeviceType.GPU,
        0x10DE,
        1,
        epkit.OrtDeviceMemoryType.HOST_ACCESSIBLE,
        256,
        epkit.OrtAllocatorType.ORT_DEVICE_ALLOCATOR,
    )
    assert (info.device_vendor_id, info.device_id) == (0x10DE, 1)
    assert info.mem_type == epkit.OrtMemType.CPU_OUTPUT
