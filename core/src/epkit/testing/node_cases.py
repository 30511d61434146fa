"""The onnx package's operator tests, as written and with their weights made constant."""

import functools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from epkit.loading.external import ExternalData
from epkit.loading.tensors import Tensors
from epkit.testing.case import Case, Sample
from epkit_api import Array
from epkit_api.toolkit.protos import tensor_proto

# Their expected values depend on one random generator, or on one image decoder.
_UNDEFINED = ("test_bernoulli", "test_training_dropout", "test_image_decoder")
# It has no pads, yet its expected values count what ceil_mode overhangs as padding.
_MISTAKEN = ("test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",)
# An older onnx publishes wrong answers for these, or bounds that are too tight.
_CORRECTED_IN = (1, 24)
_CORRECTED = re.compile(
    "test_(adam_multiple|cast_FLOAT(16)?_to_U?INT4|dft_inverse(_opset19)?"
    "|maxunpool_export_with_output_shape|qlinearmatmul_.D_int8_float(16|32)"
    "|resize_downsample_scales_(cubic|linear)_align_corners)"
)


@functools.cache
def node_cases() -> list[Case]:
    # Core offers a refused operator's function body by itself, so expansions add only time.
    return [
        variant
        for case in published_cases()
        if "_expanded" not in case.name and not case.name.startswith(_UNDEFINED + _MISTAKEN)
        for variant in (*_with_constants(case), case)
    ]


def published_cases() -> Iterator[Case]:
    """All of them, as onnx wrote them, less those that a later onnx corrects."""
    from onnx.backend.test.loader import load_model_tests

    state = np.random.get_state()  # onnx seeds the global generator while it makes its cases
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = load_model_tests(kind="node")
    np.random.set_state(state)
    is_older = tuple(map(int, onnx.__version__.split(".")[:2])) < _CORRECTED_IN
    for test in tests:
        if is_older and _CORRECTED.fullmatch(test.name):
            continue
        model, data_sets = test.model, test.data_sets
        if model is None:  # an older onnx has them in files
            model, data_sets = _from_files(Path(str(test.model_dir)))
        names = [info.name for info in model.graph.input]
        samples = [
            Sample(dict(zip(names, map(_plain, inputs), strict=False)), _plain(list(outputs)))
            for inputs, outputs in data_sets or ()
        ]
        yield Case(test.name, model, samples, rtol=test.rtol, atol=test.atol)


def _from_files(folder: Path) -> tuple[onnx.ModelProto, Sequence[Any]]:
    model = onnx.load(folder / "model.onnx")
    sides = {"input": model.graph.input, "output": model.graph.output}
    return model, [
        [
            [_read(data / f"{side}_{index}.pb", info.type) for index, info in enumerate(infos)]
            for side, infos in sides.items()
        ]
        for data in sorted(folder.glob("test_data_set_*"))
    ]


def _read(path: Path, declared: onnx.TypeProto) -> Any:
    data = path.read_bytes()
    if declared.HasField("sequence_type"):
        return onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return onnx.numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    tensor = onnx.TensorProto.FromString(data)
    tensor.data_type = declared.tensor_type.elem_type  # bfloat16 is written as uint16
    return tensor


def _with_constants(case: Case) -> Iterator[Case]:
    """The case as a real model would have it: only the first input is fed."""
    feeds, expected = case.samples[0]
    constants = {
        info.name: feeds[info.name]
        for info in case.model.graph.input[1:]
        if info.type.HasField("tensor_type")
    }
    if not constants:
        return
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)  # earlier, each initializer had to be an input
    del model.graph.input[:]
    model.graph.input.extend(i for i in case.model.graph.input if i.name not in constants)
    model.graph.initializer.extend(tensor_proto(a, n) for n, a in constants.items())
    rest = {name: item for name, item in feeds.items() if name not in constants}
    yield Case(f"{case.name}+constants", model, [Sample(rest, expected)])


def array_of(tensor: onnx.TensorProto) -> Array:
    """As `numpy_helper.to_array`, which in an older onnx gives no type of ml_dtypes."""
    return Tensors({}, ExternalData(None, None, {})).dense(tensor).read().copy()


def _plain(item: Any) -> Any:
    if isinstance(item, list):
        return [_plain(element) for element in item]
    if isinstance(item, onnx.TensorProto):
        item = array_of(item)
    if isinstance(item, np.ndarray | np.generic | float | int):
        array = np.asarray(item)
        return array.astype(object) if array.dtype.kind == "U" else array
    return item
