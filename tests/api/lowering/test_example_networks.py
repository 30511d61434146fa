"""The example provider takes networks whole, with free shapes."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from benchmarks.cuda_first_contact.networks import ResNet
from benchmarks.cuda_first_contact.onnx_layers import build
from tests.support.agreement import assert_agrees
from tests.support.emitting import on_toy
from tests.support.models import floats
from tests.support.symbolic import parsed

pytestmark = pytest.mark.parametrize("compiled", [False, True], ids=["live", "compiled"])

# With the shape arithmetic that an exporter leaves in it.
TRANSFORMER = """
(int64[batch, length] ids, int64[batch, length] mask) => (y)
<int64 zero = {0}, int64 one = {1}, int64[2] heads = {2, -1}, int64[1] rest = {-1},
 int64[2] middle = {1, 2}, float hidden = {-10000}, float root = {2}>
{
    size = Shape(ids)
    length = Gather(size, one)
    places = Range(zero, length, one)
    word = Gather(words, ids)
    place = Gather(positions, places)
    x = Add(word, place)
    by_head = Concat<axis = 0>(size, heads)
    by_token = Concat<axis = 0>(size, rest)
    q = MatMul(x, wq)  q4 = Reshape(q, by_head)  query = Transpose<perm = [0, 2, 1, 3]>(q4)
    k = MatMul(x, wk)  k4 = Reshape(k, by_head)  key = Transpose<perm = [0, 2, 3, 1]>(k4)
    v = MatMul(x, wv)  v4 = Reshape(v, by_head)  value = Transpose<perm = [0, 2, 1, 3]>(v4)
    products = MatMul(query, key)
    scores = Div(products, root)
    spread = Unsqueeze(mask, middle)
    keep = Cast<to = 9>(spread)
    masked = Where(keep, scores, hidden)
    weights = Softmax(masked)
    mixed = MatMul(weights, value)
    turned = Transpose<perm = [0, 2, 1, 3]>(mixed)
    merged = Reshape(turned, by_token)
    total = Add(merged, x)
    normal = LayerNormalization(total, scale)
    wide = MatMul(normal, up)
    y = Gelu(wide)
}
"""


def test_a_transformer(compiled):
    model = parsed(TRANSFORMER)
    shapes = {"words": (20, 8), "positions": (9, 8), "scale": (8,), "up": (8, 16)}
    shapes |= dict.fromkeys(["wq", "wk", "wv"], (8, 8))
    model.graph.initializer.extend(
        numpy_helper.from_array(floats(*shape, seed=seed), name)
        for seed, (name, shape) in enumerate(shapes.items())
    )
    session = on_toy(model, compiled=compiled)
    for shape in [(2, 7), (1, 1), (3, 9)]:
        ids = np.random.default_rng(shape).integers(20, size=shape)
        assert assert_agrees(session, model, {"ids": ids, "mask": np.minimum(ids % 4, 1)})


def test_a_convolutional_network(compiled):
    model = onnx.load_from_string(build(ResNet(stages=(1, 1), width=4), np.dtype(np.float32))[0])
    for axis, name in ((2, "height"), (3, "width")):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    session = on_toy(model, compiled=compiled)
    for shape in [(2, 3, 18, 13), (1, 3, 1, 7), (0, 3, 8, 8)]:
        assert assert_agrees(session, model, {"images": floats(*shape)})
