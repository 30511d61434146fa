"""Softmax, the norms, and Microsoft's operators that fuse them or a GELU with something."""

import numpy as np
import pytest

from epkit_api import RunError
from epkit_api.ops.contrib import MICROSOFT
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, cpu_session


def check(op_type, *arrays, steps=None, **options):
    assert_native(*single_op(op_type, *arrays, **options), steps=steps)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(("axis", "opset"), [(-1, 21), (1, 21), (0, 21), (1, 11)])
def test_softmax(op_type, axis, opset):
    only = node(op_type, "x", "y", axis=axis)
    model = make_model([only], {"x": (np.float32, ["a", "b", "c"])}, "y", opset=opset)
    shapes = [(1, 1, 1), (3, 5, 17), (2, 33, 64), (1, 2, 4101), (0, 2, 3), (2, 3, 0)]
    odd = np.float32([[[0, -np.inf, 1], [-np.inf] * 3, [np.nan, 1, 2], [np.inf, 0, 3e38]]])
    feeds = [{"x": floats(*shape) * 30} for shape in shapes]
    assert_native(model, *feeds, {"x": odd}, steps=["softmax"], atol=1e-7)


@pytest.mark.parametrize("op_type", ["LayerNormalization", "RMSNormalization"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 17), (2, 3, 64), (1, 2, 4101), (0, 2, 3)])
def test_layer_norms(op_type, shape):
    for axis in (-1, 1):
        parameters = [floats(*shape[axis:]), floats(shape[-1], seed=1)][: 1 + ("Layer" in op_type)]
        check(op_type, floats(*shape) + 3, *parameters, axis=axis, opset=23, steps=["normalize"])


@pytest.mark.parametrize("op_type", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize(
    ("operands", "steps"),
    [
        ("p x", ["matmul", "normalize"]),
        ("x p", ["matmul", "normalize"]),
        ("p p", ["matmul", "chain", "normalize"]),
        ("p shared", ["matmul", "chain", "normalize"]),
    ],
)
def test_skip_norms(op_type, operands, steps):
    constants = {"w": floats(19, 19), "shared": floats(5, 19)}
    constants |= {name: floats(19, seed=i) for i, name in enumerate(["gamma", "beta", "bias"])}
    for rest in ("", "bias" if "Simplified" in op_type else "beta bias"):
        nodes = [
            node("MatMul", "x w", "p"),
            node(op_type, f"{operands} gamma {rest}", "y - - sum", domain=MICROSOFT),
        ]
        model = make_model(nodes, {"x": (np.float32, ["b", 5, 19])}, "y sum", constants)
        assert_native(model, {"x": floats(2, 5, 19)}, {"x": floats(0, 5, 19)}, steps=steps)


def test_embedding_norm():
    words = np.int32([[3, 0, 10], [1, 1, 2]])
    tables, norm = [floats(11, 21), floats(4, 21), floats(2, 21)], [floats(21), floats(21, seed=1)]
    options = {"domain": MICROSOFT, "outputs": 3}
    everything = words, words % 2, *tables, *norm, np.minimum(words, 1), words[:1] % 4
    check("EmbedLayerNormalization", *everything, steps=["embed", "normalize"], **options)
    check("EmbedLayerNormalization", words, None, *tables[:2], None, *norm, **options)
    model, feeds = single_op("EmbedLayerNormalization", words - 1, *everything[1:], **options)
    with pytest.raises(RunError, match="index -1 is out of range"):
        cpu_session(model).run(None, feeds)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("op_type", "opset", "count"),
    [
        ("InstanceNormalization", 21, 21),
        ("GroupNormalization", 21, 21),
        ("GroupNormalization", 18, 3),
    ],
)
def test_group_norms(op_type, opset, count, channels_last):
    groups = {"num_groups": 3} if "Group" in op_type else {}
    nodes = [
        node("Transpose", "x", "t", perm=[0, 3, 1, 2] if channels_last else [0, 1, 2, 3]),
        node(op_type, "t scale bias", "n", **groups),
        node("Relu", "n", "y"),
    ]

    def shape(images, *pixels):
        return (images, *pixels, 21) if channels_last else (images, 21, *pixels)

    constants = {"scale": floats(count), "bias": floats(count, seed=1)}
    model = make_model(
        nodes, {"x": (np.float32, shape("b", "h", "w"))}, "y", constants, opset=opset
    )
    sizes = [(1, 1, 1), (2, 5, 7), (1, 70, 61), (0, 2, 2), (1, 0, 2)]
    steps = ["group_norm"] if channels_last else ["group_norm", "chain"]
    assert_native(model, *({"x": floats(*shape(*s)) + 2} for s in sizes), steps=steps)


@pytest.mark.parametrize("channels_last", [0, 1])
def test_group_norm_keeps_its_precision_far_from_zero(channels_last):
    x, ones = floats(1, 40, 40, 40) + 1000, np.ones(40, np.float32)
    options = {"domain": MICROSOFT, "groups": 1, "channels_last": channels_last}
    model, feeds = single_op("GroupNorm", x, ones, 0 * ones, activation=0, **options)
    wanted = (x - x.mean(dtype=float)) / x.std(dtype=float)
    np.testing.assert_allclose(cpu_session(model).run(None, feeds)[0], wanted, atol=1e-4)
    check("GroupNorm", x - 1000, floats(40), ones, activation=1, **options)


@pytest.mark.parametrize(
    ("op_type", "rest", "fits_an_epilogue"),
    [
        ("Gelu", "", True),
        ("FastGelu", "", True),
        ("FastGelu", "b", True),
        ("BiasGelu", "b", True),
        ("QuickGelu", "", True),
        ("BiasSplitGelu", "b", False),
        ("BiasAdd", "b x", False),
    ],
)
def test_microsofts_activations(op_type, rest, fits_an_epilogue):
    constants, feeds = {"w": floats(22, 22), "b": floats(22)}, {"x": floats(2, 3, 22)}
    alone = [node(op_type, f"x {rest}", "y", domain=MICROSOFT)]
    assert_native(make_model(alone, feeds, "y", constants), feeds, steps=["chain"])
    nodes = [node("MatMul", "x w", "p"), node(op_type, f"p {rest}", "y", domain=MICROSOFT)]
    steps = ["matmul"] if fits_an_epilogue else ["matmul", "chain"]
    assert_native(make_model(nodes, feeds, "y", constants), feeds, steps=steps)


def test_fused_matmul():
    options = {"domain": MICROSOFT, "alpha": 0.5}
    check("FusedMatMul", floats(2, 7, 5), floats(9, 7), transA=1, transB=1, **options)
    batches = {"transBatchA": 1, "transBatchB": 1, "transB": 1}
    check("FusedMatMul", floats(5, 2, 3, 7), floats(9, 2, 3, 7), **batches, **options)
    only = node("FusedMatMul", "x x", "y", transB=1, **options)
    assert_native(make_model([only], {"x": (np.float32, ["n", 4])}, "y"), {"x": floats(5, 4)})


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_lp_normalization_at_any_magnitude(p, axis):
    x, special = floats(3, 5, 37), floats(3, 5, 37)
    special[0], special[1, 1, 1], special[2, 3, 7] = 0, np.inf, np.nan
    only = node("LpNormalization", "x", "y", p=p, axis=axis)
    model = make_model([only], {"x": (np.float32, list("abc"))}, "y")
    arrays = [x, x * 1e37, x * 1e-30, x * 1e-42, special, floats(2, 0, 3)]
    assert_native(model, *({"x": array} for array in arrays))


@pytest.mark.parametrize("axes", [[0, 2, 3], [1], [-1, 0]])
def test_mean_variance_normalization(axes):
    x = floats(3, 19, 4, 5) + 10
    assert_native(*single_op("MeanVarianceNormalization", x, axes=axes), atol=1e-4)


@pytest.mark.parametrize("size", [1, 3, 4, 5])
@pytest.mark.parametrize("channels", [2, 19])
def test_local_response_normalization(size, channels):
    x = floats(2, channels, 4, 5)
    assert_native(*single_op("LRN", x, size=size, alpha=0.3, beta=0.75, bias=2.0))


@pytest.mark.parametrize("perm", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_equal_numbers_have_no_deviation(perm):
    nodes = [node("Transpose", "x", "t", perm=perm), node("MeanVarianceNormalization", "t", "y")]
    feeds = {"x": np.full((1, 31, 33, 19), 200 / 255, np.float32)}
    assert_native(make_model(nodes, feeds, "y"), feeds, atol=0)
