"""Seeded random graphs, grown beside one example so that most nodes fit their operands.

The example gives each named size its own prime. Other sizes may make the graph invalid, which is
a case worth testing too.
"""

import itertools
import random
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from epkit_api import EpkitError
from tests.support.models import make_model, tensor_info
from tests.support.oracles import run_plain

EXAMPLE_SIZES = {"a": 5, "b": 7, "c": 11}
_SIZES = (0, 1, 1, 2, 3, 4, 5, 8, 17)
_MOST_ELEMENTS, _LARGEST = 20_000, 200
# They magnify no rounding error, and on the inputs' few bits they make none.
_EXACT = set(
    "Abs Add And ArgMax Cast Ceil Clip Compress Concat ConstantOfShape CumSum DepthToSpace Equal "
    "Expand Flatten Floor Gather GatherElements Greater Identity IsNaN Less Max MaxPool Min Mul "
    "Neg NonZero Not Or Pad ReduceMax ReduceMin ReduceSum Relu Reshape Round Sign Slice Split "
    "Squeeze Sub Sum Tile TopK Transpose Trilu Unique Unsqueeze Where".split()
)


class Tensor(NamedTuple):
    name: str
    example: np.ndarray
    exact: bool
    """Whether every path computes the same bits, so that a comparison or a cast may read it."""

    @property
    def shape(self):
        return self.example.shape

    @property
    def rank(self):
        return self.example.ndim

    @property
    def dtype(self):
        return self.example.dtype


class Misfit(Exception):
    """What was drawn does not suit the example."""


class Grower:
    """One graph or body under construction."""

    def __init__(self, rng, moves, outer=None, opset=21):
        self.rng, self._moves = rng, moves
        self.opset = outer.opset if outer else opset
        self.depth = outer.depth + 1 if outer else 0
        self.pool = list(outer.pool) if outer else []
        self.inputs = outer.inputs if outer else {}
        self._constants = outer._constants if outer else {}
        self._examples = outer._examples if outer else {}
        self._serials = outer._serials if outer else itertools.count()
        self.nodes, self.made = [], []

    def chance(self, probability):
        return self.rng.random() < probability

    def one_of(self, *choices):
        return self.rng.choice(choices)

    def tensor(self, example, exact=True):
        name = f"v{next(self._serials)}"
        self._examples[name] = example
        return Tensor(name, example, exact)

    def input(self, shape, dtype=np.float32):
        """A new input. Each size that is one of the example's primes is dynamic."""
        names = {size: name for name, size in EXAMPLE_SIZES.items()}
        tensor = self.tensor(_numbers(self.rng, shape, dtype))
        self.inputs[tensor.name] = (np.dtype(dtype), [names.get(size, size) for size in shape])
        return tensor

    def constant(self, value, dtype=np.int64):
        tensor = self.tensor(np.array(value, dtype))
        self._constants[tensor.name] = tensor.example
        return tensor

    def scalar(self, number):
        """A float constant, now and then of a rank that lengthens the result."""
        return self.constant(np.full(self.one_of(*[()] * 12, (1,), (1,) * 5), number), np.float32)

    def operand(self, shape, dtype=np.float32):
        """A tensor of this shape: one that is there, a constant, or a new input."""
        shape = tuple(shape)
        fitting = [t for t in self.pool if (t.shape, t.dtype) == (shape, dtype)]
        if fitting and self.chance(0.5):
            return self.one_of(*fitting)
        if any(size in EXAMPLE_SIZES.values() for size in shape) or self.chance(0.2):
            return self.input(shape, dtype)
        return self.constant(_numbers(self.rng, shape, dtype), dtype)

    def broadcasting(self, x, dtype=None):
        shape = [1 if self.chance(0.3) else size for size in x.shape]
        first = self.one_of(0, 0, max(x.rank - 1, 0), self.rng.randint(0, x.rank))
        return self.operand(shape[first:], dtype or x.dtype)

    def pick(self, dtypes=None, ranks=range(9), exact=False):
        """Mostly one of the newest tensors, so that chains grow long."""
        fitting = [
            t
            for t in self.pool
            if (dtypes is None or t.dtype.name in dtypes.split())
            and t.rank in ranks
            and (t.exact or not exact)
        ]
        if not fitting:
            raise Misfit
        return fitting[-1] if self.chance(0.6) else self.one_of(*fitting)

    def axis(self, x):
        if not x.rank:
            raise Misfit
        return self.rng.randrange(-x.rank, x.rank)

    def op(self, op_type, *inputs, outputs=1, **attributes):
        """Add a node. Plain numbers and lists among its inputs become int64 constants."""
        inputs = [t if t is None or isinstance(t, Tensor) else self.constant(t) for t in inputs]
        names = [f"v{next(self._serials)}" for _ in range(outputs)]
        node = helper.make_node(
            op_type, [t.name if t else "" for t in inputs], names, f"n_{names[0]}", **attributes
        )
        results = self._try(node)
        exact = op_type in _EXACT and all(t.exact for t in inputs if t)
        made = [
            Tensor(name, result, exact or result.dtype.kind != "f")
            for name, result in zip(names, results, strict=True)
        ]
        self._examples.update(zip(names, results, strict=True))
        self.nodes.append(node)
        self.made += made
        self.pool += made
        return made[0] if outputs == 1 else made

    def grow(self, count):
        for _ in range(count):
            try:
                self.one_of(*self._moves)(self)
            except Misfit:
                continue

    def nested(self):
        return Grower(self.rng, self._moves, self)

    def as_body(self, inputs, outputs):
        results = [self.op("Identity", tensor) for tensor in outputs]
        return helper.make_graph(
            self.nodes,
            "body",
            [tensor_info(t.name, t.dtype, None if t.rank else []) for t in inputs],
            [onnx.ValueInfoProto(name=t.name) for t in results],
        )

    def as_model(self):
        read = {name for node in self.nodes for name in _reads(node)}
        outputs = [t.name for t in self.made if t.name not in read or self.chance(0.05)]
        while not outputs or self.chance(0.2):
            outputs.append(self.one_of(*outputs, *self.inputs, *self._constants))
        model = make_model(self.nodes, self.inputs, " ".join(outputs), opset=self.opset)
        model.graph.initializer.extend(
            numpy_helper.from_array(array, name) for name, array in self._constants.items()
        )
        if self.chance(0.05):
            model.graph.input[0].type.tensor_type.ClearField("shape")
        return model

    def _try(self, node):
        feeds = {name: self._examples[name] for name in _reads(node)}
        try:
            alone = make_model([node], feeds, " ".join(node.output), opset=self.opset)
            results = run_plain(alone, feeds)
        except EpkitError:
            raise Misfit from None
        for result in results:
            tame = result.dtype.kind != "f" or (np.abs(result) < _LARGEST).all()
            if result.size > _MOST_ELEMENTS or result.ndim > 6 or not tame:
                raise Misfit
        return results


class RandomGraph:
    def __init__(self, seed, moves, *, opset=21, length=None):
        """`length` is the number of moves to try, by default 2 to 9."""
        self._rng = rng = random.Random(seed)
        grower = Grower(rng, moves, opset=opset)
        for dtype in (rng.choice(["float32", "int64", "float16", "int32", "float64"]), "float32"):
            shape = [rng.choice((1, 2, 3, 4, 16, 5, 5, 7, 7, 11)) for _ in range(rng.randint(1, 4))]
            grower.pool.append(grower.input(shape, dtype))
        grower.grow(length or rng.randint(2, 9))
        self.model, self._inputs = grower.as_model(), grower.inputs

    def feed_sets(self, count):
        """The example's sizes come last, to show that whatever came before did no harm."""
        rng = self._rng
        for _ in range(count - 1):
            yield self._feeds({name: rng.choice(_SIZES) for name in EXAMPLE_SIZES}, 0.08)
        yield self._feeds(EXAMPLE_SIZES, 0)

    def _feeds(self, sizes, disagreement):
        rng = self._rng

        def size(dim):
            if isinstance(dim, int):
                return dim
            return rng.choice((1, 1, *_SIZES)) if rng.random() < disagreement else sizes[dim]

        return {
            name: _numbers(rng, [size(dim) for dim in shape], dtype)
            for name, (dtype, shape) in self._inputs.items()
        }


def _numbers(rng, shape, dtype):
    """Small multiples of a quarter, whose sums and products are exact."""
    whole = np.random.default_rng(rng.getrandbits(32)).integers(-6, 7, shape)
    kind = np.dtype(dtype).kind
    return np.array(whole / 4 if kind == "f" else whole > 0 if kind == "b" else whole, dtype)


def _reads(node):
    names = [name for name in node.input if name]
    for body in (a.g for a in node.attribute if a.HasField("g")):
        own = {v.name for v in body.input} | {name for inner in body.node for name in inner.output}
        names += [name for inner in body.node for name in _reads(inner) if name not in own]
    return names
