"""Small networks in float16, node for node as torch's dynamo exporter writes them."""

import numpy as np

from benchmarks.cuda_first_contact.checks import FLOAT, HALF
from tests.support.models import floats, make_model, node

WIDTH, HEAD = 64, 16
_LAST = 2**63 - 1


class Export:
    """`g.Add(a, b)` adds a node and gives its output. What is no name becomes a constant."""

    def __init__(self):
        self.nodes, self.constants = [], {}

    def __getattr__(self, op_type):
        def add(*inputs, **attributes):
            names, output = " ".join(map(self._name, inputs)), f"v{len(self.nodes)}"
            self.nodes.append(node(op_type, names, output, **attributes))
            return output

        return add

    def _name(self, item):
        if isinstance(item, str):
            return item
        self.constants[name := f"c{len(self.constants)}"] = item
        return name

    def weight(self, *shape, depth=1):
        return (floats(*shape, seed=len(self.constants)) / np.sqrt(depth)).astype(HALF)

    def linear(self, x, inputs, outputs, *, bias=True):
        y = self.MatMul(x, self.weight(inputs, outputs, depth=inputs))
        return self.Add(y, self.weight(outputs, depth=9)) if bias else y

    def norm(self, x):
        return self.LayerNormalization(x, self.weight(WIDTH, depth=9), self.weight(WIDTH, depth=9))

    def conv(self, x, outputs, inputs, side, **attributes):
        filters = self.weight(outputs, inputs, side, side, depth=inputs * side**2)
        return self.Conv(x, filters, self.weight(outputs), **attributes)

    def model(self, inputs, output):
        return make_model(self.nodes, inputs, output, self.constants, opset=20).SerializeToString()


class Text(Export):
    def __init__(self):
        super().__init__()
        self.batch, self.length = self.Shape("ids", end=1), self.Shape("mask", start=1)
        self.items, self.places = (self.Range(0, self.Squeeze(n), 1) for n in self.sizes)

    @property
    def sizes(self):
        return self.batch, self.length

    def bias(self, visible):
        """`visible` is a function of the queries' and the keys' positions."""
        items = self.Unsqueeze(self.items, [1, 2, 3])
        queries, keys = (self.Unsqueeze(self.places, [0, 1, axis]) for axis in (3, 2))
        shape = self.Shape(self.Max(items, keys))
        pairs = [self.Unsqueeze(self.Expand(x, shape), [-1]) for x in (items, keys)]
        present = self.GatherND(self.Cast("mask", to=9), self.Concat(*pairs, axis=-1))
        kept = self.And(self.And(True, visible(queries, keys)), present)
        return self.Where(kept, HALF.type(0), HALF.type(-65504))

    def heads(self, x):
        shape = self.Concat(*self.sizes, [-1], [HEAD], axis=0)
        return self.Transpose(self.Reshape(x, shape), perm=[0, 2, 1, 3])

    def attention(self, q, k, v, bias):
        shape, root = self.Shape(k), HALF.type(HEAD**-0.25)
        ends = ([-_LAST], [-2]), ([-2], [-1]), ([-1], [_LAST])
        outer, tokens, size = (self.Slice(shape, *pair) for pair in ends)
        k = self.Reshape(k, self.Concat([-1], tokens, size, axis=0))
        k = self.Reshape(
            self.Transpose(k, perm=[0, 2, 1]), self.Concat(outer, size, tokens, axis=0)
        )
        shares = self.Softmax(self.Add(self.MatMul(self.Mul(q, root), self.Mul(k, root)), bias))
        mixed = self.MatMul(self.Where(self.IsNaN(shares), HALF.type(0), shares), v)
        mixed = self.Transpose(mixed, perm=[0, 2, 1, 3])
        return self.Reshape(mixed, self.Concat(*self.sizes, [-1], axis=0))

    def finished(self, output):
        inputs = dict.fromkeys(("ids", "mask"), (np.int64, ["batch", "length"]))
        ids = np.arange(18).reshape(2, 9)
        samples = [{"ids": x, "mask": (x % 7 != 6).astype(np.int64)} for x in (ids, ids[:1, :3])]
        return self.model(inputs, output), samples


def bert(layers):
    g = Text()
    places = g.Slice(np.arange(32)[None], [0], g.length, [1])
    kinds = g.GatherElements(np.arange(32)[None] % 2, places, axis=1)
    kinds = g.Expand(kinds, g.Concat(*g.sizes, axis=0))
    x = g.Add(g.Gather(g.weight(20, WIDTH), "ids"), g.Gather(g.weight(2, WIDTH), kinds))
    x = g.norm(g.Add(x, g.Gather(g.weight(32, WIDTH), places)))
    bias = g.bias(lambda queries, _: g.GreaterOrEqual(queries, 0))
    for _ in range(layers):
        mixed = g.attention(*(g.heads(g.linear(x, WIDTH, WIDTH)) for _ in "qkv"), bias)
        x = g.norm(g.Add(g.linear(mixed, WIDTH, WIDTH), x))
        x = g.norm(g.Add(g.linear(g.Gelu(g.linear(x, WIDTH, 96)), 96, WIDTH), x))
    return g.finished(x)


def llama(layers):
    g = Text()

    def norm(x):
        x = g.Cast(x, to=1)
        squares = g.Add(g.ReduceMean(g.Pow(x, FLOAT.type(2)), [-1]), FLOAT.type(1e-6))
        plain = g.Cast(g.Mul(x, g.Reciprocal(g.Sqrt(squares))), to=10)
        return g.Mul(g.weight(WIDTH, depth=4), plain)

    def linear(x, inputs, outputs):
        return g.linear(x, inputs, outputs, bias=False)

    def turned(x):
        first, second = g.Slice(x, [0], [HEAD // 2], [3]), g.Slice(x, [HEAD // 2], [_LAST], [3])
        return g.Add(g.Mul(x, cos), g.Mul(g.Concat(g.Neg(second), first, axis=-1), sin))

    def repeated(x):
        twice = g.Expand(g.Unsqueeze(x, [2]), g.Concat(g.batch, [2, 2], g.length, [HEAD], axis=0))
        return g.Reshape(twice, g.Concat(g.batch, [4], g.length, [HEAD], axis=0))

    angles = g.Mul(g.Cast(g.Unsqueeze(g.places, [0, 2]), to=1), floats(1, 1, HEAD // 2))
    angles = g.Concat(angles, angles, axis=-1)
    cos, sin = (g.Unsqueeze(g.Cast(f(angles), to=10), [1]) for f in (g.Cos, g.Sin))
    x = g.Gather(g.weight(20, WIDTH), "ids")
    bias = g.bias(lambda queries, keys: g.LessOrEqual(keys, queries))
    for _ in range(layers):
        y = norm(x)
        q, k, v = (g.heads(linear(y, WIDTH, count * HEAD)) for count in (4, 2, 2))
        mixed = g.attention(turned(q), repeated(turned(k)), repeated(v), bias)
        y = norm(x := g.Add(x, linear(mixed, WIDTH, WIDTH)))
        gate = linear(y, WIDTH, 96)
        hidden = g.Mul(g.Mul(gate, g.Sigmoid(gate)), linear(y, WIDTH, 96))
        x = g.Add(x, linear(hidden, 96, WIDTH))
    return g.finished(norm(x))


def convnext(layers):
    g = Export()
    x = g.Transpose(g.conv("x", WIDTH, 3, 4, strides=[4, 4]), perm=[0, 2, 3, 1])
    x = g.Transpose(g.norm(x), perm=[0, 3, 1, 2])
    for _ in range(layers):
        y = g.Transpose(g.conv(x, WIDTH, 1, 7, group=WIDTH, pads=[3] * 4), perm=[0, 2, 3, 1])
        y = g.linear(g.Gelu(g.linear(g.norm(y), WIDTH, 96)), 96, WIDTH)
        x = g.Add(x, g.Transpose(g.Mul(np.full(WIDTH, 0.3, HALF), y), perm=[0, 3, 1, 2]))
    return _of_images(g, x)


def resnet(layers):
    """Each block halves the image, so each has a convolution on its shortcut."""
    g = Export()
    x = g.Relu(g.conv("x", 16, 3, 7, strides=[2, 2], pads=[3] * 4))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for _ in range(layers):
        y = g.Relu(g.conv(g.Relu(g.conv(x, 8, 16, 1)), 8, 8, 3, strides=[2, 2], pads=[1] * 4))
        x = g.Relu(g.Add(g.conv(y, 16, 8, 1), g.conv(x, 16, 16, 1, strides=[2, 2])))
    return _of_images(g, g.Transpose(x, perm=[0, 2, 3, 1]))


def _of_images(g, output):
    samples = [{"x": floats(n, 3, 64, 64).astype(HALF)} for n in (2, 1)]
    return g.model({"x": (HALF, ["batch", 3, 64, 64])}, output), samples
