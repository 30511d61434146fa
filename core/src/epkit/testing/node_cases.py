"""The onnx package's operator tests, as written and with their weights made constant."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from epkit.testing.case import Case, Sample

# Their expected values depend on one random generator, or on one image decoder.
_UNDEFINED = ("test_bernoulli", "test_training_dropout", "test_image_decoder")
# It has no pads, yet its expected values count what ceil_mode overhangs as padding.
_MISTAKEN = ("test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",)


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
    """All of them, as onnx wrote them."""
    from onnx.backend.test.loader import load_model_tests

    state = np.random.get_state()  # onnx seeds the global generator while it makes its cases
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = load_model_tests(kind="node")
    np.random.set_state(state)
    for test in tests:
        if test.model:
            names = [info.name for info in test.model.graph.input]
            samples = [
                Sample(dict(zip(names, map(_plain, inputs), strict=False)), _plain(list(outputs)))
                for inputs, outputs in test.data_sets or ()
            ]
            yield Case(test.name, test.model, samples, rtol=test.rtol, atol=test.atol)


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
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in constants.items())
    rest = {name: item for name, item in feeds.items() if name not in constants}
    yield Case(f"{case.name}+constants", model, [Sample(rest, expected)])


def _plain(item: Any) -> Any:
    if isinstance(item, list):
        return [_plain(element) for element in item]
    if isinstance(item, onnx.TensorProto):
        item = onnx.numpy_helper.to_array(item)
    if isinstance(item, np.ndarray | np.generic | float | int):
        array = np.asarray(item)
        return array.astype(object) if array.dtype.kind == "U" else array
    return item
