"""Each trait holds for the reference implementation of every operator that states it."""

import numpy as np
import pytest
from onnx import TensorProto, defs

from epkit_api.ops import Trait, defined_operators, definition_of, schema_of
from tests.support.models import single_op
from tests.support.oracles import assert_same, run_plain

OPSET = defs.onnx_opset_version()
SHAPE = (4, 2, 6)

seeded = pytest.mark.parametrize("seed", range(3))


def stating(trait):
    keys = [key for key in defined_operators() if trait in definition_of(*key).traits]
    assert keys
    return pytest.mark.parametrize(("domain", "op_type"), keys)


def run(domain, op_type, *arrays, **options):
    domains = {domain: 1} if domain else None
    return run_plain(
        *single_op(op_type, *arrays, opset=OPSET, domain=domain, domains=domains, **options)
    )


def drawn(random, shape, dtype=np.float32):
    if dtype == np.bool_:
        return random.random(shape) < 0.5
    if np.dtype(dtype).kind in "iu":
        return random.integers(0, 8, shape).astype(dtype)
    return np.asarray(2 * random.standard_normal(shape), dtype)


ATTRIBUTES = {
    "BitCast": {"to": TensorProto.INT32},
    "BitShift": {"direction": "LEFT"},
    "Cast": {"to": TensorProto.INT32},
    "Mod": {"fmod": 1},
}
OPERAND_SHAPES = {
    "BiasAdd": [SHAPE, SHAPE[-1:], SHAPE],
    "BiasGelu": [SHAPE, SHAPE[-1:]],
    "Clip": [SHAPE, (), ()],
    "FastGelu": [SHAPE, SHAPE[-1:]],
    "GeGLU": [SHAPE, SHAPE],
    "SwiGLU": [SHAPE, SHAPE],
    **{name: [SHAPE, (2, 1), (4, 1, 6)] for name in ("Max", "Mean", "Min", "Sum")},
}


def operands(random, domain, op_type):
    schema = schema_of(domain, op_type, OPSET)
    count = len(schema.inputs) if schema else 1
    shapes = OPERAND_SHAPES.get(op_type, [SHAPE, (2, 1), (4, 1, 6)][:count])
    for index, shape in enumerate(shapes):
        allowed = schema.inputs[min(index, count - 1)].dtypes if schema else [np.float32]
        dtype = next(d for d in (np.float32, np.uint8, np.bool_) if np.dtype(d) in allowed)
        yield drawn(random, shape, dtype)


@seeded
@stating(Trait.ELEMENTWISE)
def test_an_element_follows_from_those_at_its_place(domain, op_type, seed):
    random, attributes = np.random.default_rng(seed), ATTRIBUTES.get(op_type, {})
    arrays = list(operands(random, domain, op_type))
    (whole,) = run(domain, op_type, *arrays, **attributes)
    assert whole.shape == SHAPE
    for place in random.integers(0, SHAPE, (6, len(SHAPE))).tolist():
        alone = [np.broadcast_to(a, SHAPE)[*place].reshape([1] * a.ndim) for a in arrays]
        (one,) = run(domain, op_type, *alone, **attributes)
        assert_same(one.reshape(()), np.asarray(whole[*place]))


def moving(random, op_type):
    """The shapes of the data, the other inputs, and the options of a node that moves elements."""
    return {
        "Concat": ([SHAPE, (4, 3, 6)], [], {"axis": 1}),
        "DepthToSpace": ([(2, 8, 2, 3)], [], {"blocksize": 2}),
        "Expand": ([(2, 1, 6)], [(3, 1, 4, 1)], {}),
        "Flatten": ([SHAPE], [], {"axis": int(random.integers(4))}),
        "Gather": ([SHAPE], [random.integers(-6, 6, (2, 3))], {"axis": 2}),
        "GatherElements": ([SHAPE], [random.integers(-4, 4, (3, 2, 6))], {}),
        "GatherND": ([SHAPE], [random.integers(0, 2, (5, 2))], {}),
        "Identity": ([SHAPE], [], {}),
        "Reshape": ([SHAPE], [random.permutation([3, 2, -1])], {}),
        "Slice": ([SHAPE], [[5], [0], [2], [-2]], {}),
        "SpaceToDepth": ([(2, 3, 4, 6)], [], {"blocksize": 2}),
        "Split": ([SHAPE], [[1, 3]], {"outputs": 2}),
        "Squeeze": ([(4, 1, 6)], [[1]], {}),
        "Tile": ([SHAPE], [random.integers(1, 3, 3)], {}),
        "Transpose": ([SHAPE], [], {"perm": random.permutation(3).tolist()}),
        "Unsqueeze": ([SHAPE], [[random.integers(4)]], {}),
    }[op_type]


@seeded
@stating(Trait.MOVING)
def test_elements_go_where_their_positions_go(domain, op_type, seed):
    random = np.random.default_rng(seed)
    shapes, others, options = moving(random, op_type)
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    parts = np.split(np.arange(ends[-1]), ends[:-1])
    positions = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    elements = drawn(random, ends[-1])
    moved = run(domain, op_type, *(elements[p] for p in positions), *others, **options)
    wanted = [elements[p] for p in run(domain, op_type, *positions, *others, **options)]
    assert_same(moved, wanted, 0, 0)


@seeded
@stating(Trait.RESHAPING)
def test_a_reshaping_keeps_the_order(domain, op_type, seed):
    random = np.random.default_rng(seed)
    (shape,), others, options = moving(random, op_type)
    data = drawn(random, shape)
    (result,) = run(domain, op_type, data, *others, **options)
    assert_same(result.ravel(), data.ravel(), 0, 0)


@seeded
@stating(Trait.REDUCING)
def test_a_reduction_takes_each_line_alone(domain, op_type, seed):
    random = np.random.default_rng(seed)
    data, (kept, *axes) = np.abs(drawn(random, SHAPE)), random.permutation(3)
    (whole,) = run(domain, op_type, data, axes, keepdims=1)
    assert whole.shape == tuple(1 if axis in axes else n for axis, n in enumerate(SHAPE))
    lines = [run(domain, op_type, line.ravel(), [0])[0] for line in np.moveaxis(data, kept, 0)]
    assert_same(whole.ravel(), np.concatenate(lines))
