"""The `onnx.backend` adapter, and the onnx package's operator tests through it."""

import numpy as np
import onnx
import pytest

from epkit import InvalidArgument, backend
from tests.support.models import floats, make_model, node
from tests.support.node_cases import node_cases, relative_tolerance
from tests.support.oracles import assert_same

# It has no pads, yet its expected values count what ceil_mode overhangs as padding.
CONTRADICTS_THE_SPECIFICATION = (
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
)
PATHS = pytest.mark.parametrize("native", [True, False], ids=["native", "plain"])


def prepared(case, native):
    return backend.prepare(case.model, providers=[("cpu", {"native": native})])


@PATHS
@pytest.mark.parametrize("name", sorted(node_cases().keys() - {CONTRADICTS_THE_SPECIFICATION}))
def test_node_case(name, native):
    case = node_cases()[name]
    model = prepared(case, native)
    for feeds, wanted in case.samples:
        for got, expected in zip(model.run(list(feeds.values())), wanted, strict=True):
            assert_same(got, expected, relative_tolerance(case, expected), case.atol)


@PATHS
def test_an_overhang_is_not_padding(native):
    case = node_cases()[CONTRADICTS_THE_SPECIFICATION]
    [(feeds, [published])] = case.samples
    [x] = feeds.values()
    pool = {a.name: onnx.helper.get_attribute_value(a) for a in case.model.graph.node[0].attribute}
    assert not any(pool.get("pads", []))
    specified = np.empty_like(published)
    for position in np.ndindex(published.shape[2:]):
        axes = zip(position, pool["strides"], pool["kernel_shape"], pool["dilations"], strict=True)
        window = [slice(at * step, at * step + size * gap, gap) for at, step, size, gap in axes]
        specified[..., *position] = x[..., *window].mean((2, 3, 4))
    assert_same(prepared(case, native).run(feeds), [specified])
    assert not np.allclose(published, specified, case.rtol, case.atol)


def test_inputs_by_name_by_position_or_alone():
    x = floats(3)
    model = make_model([node("Neg", "x", "y")], {"x": x}, "y")
    for inputs in ({"x": x}, [x], x):
        assert_same(backend.run_model(model, inputs)["y"], -x)
    with pytest.raises(InvalidArgument, match="expected 1 inputs, got 2"):
        backend.run_model(model, [x, x])


def test_one_node_at_any_opset():
    x = floats(2, 3)
    assert_same(backend.run_node(node("Clip", "x - top", "y"), [x, np.float32(0)]), [x.clip(max=0)])
    old = node("Unsqueeze", "x", "y", axes=[0])
    assert_same(backend.run_node(old, {"x": x}, opset_version=11), [x[None]])


def test_another_device_is_refused():
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA")
    with pytest.raises(InvalidArgument, match="providers"):
        backend.prepare(onnx.ModelProto(), "CUDA")
