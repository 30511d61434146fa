"""The real package's Python tools, through the alias."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime.capi import _pybind_state as native

import epkit
from epkit.alias.block_quantizers import FUNCTIONS
from tests.support.models import floats
from tests.support.platforms import needs_memory_maps

EXEC = ["-m", "epkit", "exec"]

USE_THE_TOOLS = """
    import sys
    import numpy as np, onnx, onnxruntime
    from onnxruntime import backend, datasets, quantization
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
    from onnxruntime.transformers.float16 import convert_float_to_float16

    class Reader(quantization.CalibrationDataReader):
        def __init__(self):
            self.batches = iter(np.random.default_rng(0).standard_normal((3, 8, 256), "f"))

        def get_next(self):
            return next(({"x": batch} for batch in self.batches), None)

    folder = sys.argv[1]
    quantization.quantize_dynamic("model.onnx", f"{folder}/dynamic.onnx")
    for method in quantization.CalibrationMethod:
        target = f"{folder}/{method.name}.onnx"
        quantization.quantize_static("model.onnx", target, Reader(), calibrate_method=method)
    onnx.save(SymbolicShapeInference.infer_shapes(onnx.load("model.onnx")), f"{folder}/shapes.onnx")
    onnx.save(convert_float_to_float16(onnx.load("model.onnx")), f"{folder}/half.onnx")
    (y,) = backend.run(datasets.get_example("sigmoid.onnx"), np.zeros((3, 4, 5), "f"))
    assert (y == 0.5).all()
    import psutil
    print("onnxruntime_pybind11_state" in str(psutil.Process().memory_maps()))
"""


@needs_memory_maps
def test_the_tools_write_the_same_models_with_no_native_library(python):
    for folder, launcher, is_loaded in (("theirs", [], "True"), ("ours", EXEC, "False")):
        Path(folder).mkdir()
        assert python(USE_THE_TOOLS, folder, launcher=launcher).stdout.split()[-1] == is_loaded
    written = sorted(Path("theirs").iterdir())
    assert len(written) >= 7
    for file in written:
        ours, theirs = onnx.load(Path("ours", file.name)).graph, onnx.load(file).graph
        assert (ours.node, ours.value_info) == (theirs.node, theirs.value_info)
        for pair in zip(ours.initializer, theirs.initializer, strict=True):
            assert_allclose(*map(onnx.numpy_helper.to_array, pair), rtol=1e-5, err_msg=file.name)


def test_a_tool_runs_as_a_module(path, check):
    module = ["-m", "onnxruntime.quantization.preprocess"]
    files = ["--input", path, "--output", "prepared.onnx"]
    subprocess.run([sys.executable, *EXEC, *module, *files], check=True, timeout=120)
    prepared = onnx.load("prepared.onnx")
    assert "onnx.quant.pre_process" in [entry.key for entry in prepared.metadata_props]
    check(epkit.InferenceSession(prepared.SerializeToString()))


def test_without_the_real_package_the_error_says_what_to_install(python):
    python("""
        import importlib.util, sys
        from pathlib import Path
        import onnx, pytest  # they lie in the folder that is about to be hidden
        import epkit

        packages = Path(importlib.util.find_spec("onnxruntime").origin).parents[1]
        epkit.alias_onnxruntime()
        sys.path.remove(str(packages))
        from onnxruntime.transformers.io_binding_helper import TypeHelper

        assert TypeHelper.ort_type_to_onnx_type("tensor(float)") == 1
        for statement in (
            "from onnxruntime.quantization import quantize_dynamic",
            "from onnxruntime import datasets",
            "from onnxruntime.transformers import optimizer",
            "import onnxruntime.tools.symbolic_shape_infer",
        ):
            with pytest.raises(ModuleNotFoundError, match="pip install onnxruntime"):
                exec(statement)
    """)


def test_a_native_helper_that_epkit_lacks_is_refused_by_name(python):
    program = """
        import onnx
        from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

        MatMulBnb4Quantizer(onnx.load("model.onnx"), 1, 64).process()
    """
    assert "Unsupported: quantize_matmul_bnb4" in python(program, launcher=EXEC, status=1).stderr


def block_quantized(quantize, name, weight, block_size, is_symmetric):
    """With arrays shaped as the quantizer shapes them."""
    (rows, columns), bits = weight.shape, int(name[-5])
    blocks = -(-rows // block_size)
    if "qdq" in name:
        shapes = (weight.size + 1) // 2, (blocks, columns), (blocks * columns + 1) // 2
    else:
        weight = np.pad(weight, ((0, -rows % block_size), (0, 0)))
        packed_shape = columns, blocks * block_size * bits // 8
        shapes = packed_shape, (columns, blocks), (columns, -(-blocks * bits // 8))
    packed, scales, zero_points = map(np.zeros, shapes, (np.uint8, weight.dtype, np.uint8))
    signed = quantize(packed, weight, scales, zero_points, block_size, columns, rows, is_symmetric)
    if "qdq" not in name:  # onnxruntime leaves stale bits past the last row
        packed = np.unpackbits(packed, axis=1, count=rows * bits, bitorder="little")
    return packed, scales, zero_points, signed


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("is_symmetric", [False, True])
def test_block_quantizers_give_onnxruntimes_bits(name, is_symmetric):
    shapes = [(256, 64), (70, 5), (33, 6), (7, 5)]
    for shape, dtype, block_size in itertools.product(shapes, (np.float32, np.float16), (16, 128)):
        weight = floats(*shape).astype(dtype)
        weight[:, 0], weight[:, 1], weight[:, 2] = 0, abs(weight[:, 1]), -3
        weight[:, 3] = np.resize(np.arange(-16, 17) / 2, shape[0])  # ties, in range and in rounding
        ours, theirs = (
            block_quantized(quantize, name, weight, block_size, is_symmetric)
            for quantize in (FUNCTIONS[name], getattr(native, name))
        )
        for pair in zip(ours, theirs, strict=True):
            assert_array_equal(*pair)
