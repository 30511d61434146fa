"""Dimension expressions, against Python's integers."""

import functools
import operator
import random

import numpy as np
import pytest

from epkit_api import Graph, TensorType, Value, dims
from epkit_api.toolkit.shape_nodes import ShapeNodes
from epkit_cpu.reference import interpret

# Each as it is built from dimensions, and as it is computed on numbers.
OPERATIONS = [
    *[(same, same) for same in (operator.add, operator.sub, operator.mul)],
    *[(operator.floordiv, lambda a, b: a // b if b else 0)] * 2,
    (operator.mod, lambda a, b: a % b if b else a),
    (dims.minimum, min),
    (dims.maximum, max),
    (lambda a, b: dims.total([a, b, a]), lambda a, b: 2 * a + b),
]


def expressions(rng):
    """Bindings of three symbols, and expressions with their values under each."""
    leaves = [dims.symbol("a"), dims.symbol("b"), dims.symbol("c", signed=True)]
    numbers = [0, 1, 2, 3, 7, 64, 1000, dims.MAX_SIZE]
    rows = [[rng.choice(numbers), rng.choice(numbers), rng.randint(-9, 9)] for _ in range(12)]
    pool = list(zip(leaves, zip(*rows, strict=True), strict=True))
    for _ in range(25):
        number = rng.choice([-3, -1, 0, 1, 2, 2, 3, 4, 6])
        (a, left), (b, right) = rng.sample(
            [rng.choice(pool), rng.choice([rng.choice(pool), (number, [number] * len(rows))])], 2
        )
        build, compute = rng.choice(OPERATIONS)
        result = build(a, b)
        if isinstance(result, dims.Expr) and not dims.is_tangled(result):
            pool.append((result, list(map(compute, left, right))))
        elif isinstance(result, int):
            assert set(map(compute, left, right)) == {result}
    return [dict(zip(map(dims.as_symbol, leaves), row, strict=True)) for row in rows], pool


@pytest.mark.parametrize("seed", range(40))
def test_values_bounds_and_quotients(seed):
    rng = random.Random(seed)
    bindings, pool = expressions(rng)
    evaluator = dims.compile_dims([dim for dim, _ in pool])
    for index, sizes in enumerate(bindings):
        assert evaluator(sizes) == [values[index] for _, values in pool]
    for dim, values in pool:
        assert [dims.evaluate(dim, sizes) for sizes in bindings] == list(values)
        assert dim.low <= min(values) and max(values) <= dim.high
        other, _ = rng.choice(pool)
        assert dims.exact_quotient(dim * other, other) == dim
        for compare in (dims.equal, dims.differ, dims.at_least):
            condition = compare(dim, rng.choice([0, 1]))
            for number in (dims.evaluate(condition.dim, sizes) for sizes in bindings):
                assert condition.proved() in (None, condition.holds_for(number))


@pytest.mark.parametrize("seed", range(10))
def test_shape_nodes_compute_what_expressions_do(seed):
    rng = random.Random(seed)
    _, pool = expressions(rng)
    leaves = tuple(dim for dim, _ in pool[:3])
    graph = Graph((Value("x", TensorType(np.dtype(np.int8), leaves)),), (), ())
    shapes = ShapeNodes(graph)
    outputs = tuple(shapes.size(dim) for dim, _ in pool)
    graph = Graph(graph.inputs, outputs, tuple(shapes.nodes))
    for _ in range(6):
        shape = [rng.choice([0, 1, 2, 5, 7]) for _ in leaves]
        sizes = dict(zip(map(dims.as_symbol, leaves), shape, strict=True))
        results = interpret(graph, [np.empty(shape, np.int8)])
        assert [each.item() for each in results] == [dims.evaluate(dim, sizes) for dim, _ in pool]


def test_broadcasting_gives_the_size_that_is_not_one():
    a, b = dims.symbol(), dims.symbol()
    both = dims.broadcast(a, b)
    assert both == dims.broadcast(b, a) == dims.broadcast(both, a)
    for left, right, wanted in [(1, 0, 0), (0, 1, 0), (1, 5, 5), (5, 1, 5), (4, 4, 4), (1, 1, 1)]:
        sizes = {dims.as_symbol(a): left, dims.as_symbol(b): right}
        assert dims.evaluate(both, sizes) == wanted


def test_broadcasting_has_one_form_for_each_set_of_sizes():
    sizes, rng = [dims.symbol() for _ in range(64)], random.Random(0)
    whole = functools.reduce(dims.broadcast, sizes)
    assert not dims.is_tangled(whole)
    assert functools.reduce(dims.broadcast, rng.sample(sizes * 2, 128)) == whole
    assert dims.broadcast(dims.broadcast(sizes[3], sizes[40]), whole) == whole
