import numpy as np
import pytest

from tests.support.convolutions import filters
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, builds, cpu_session


@pytest.mark.parametrize("columns", [1, 7, 16, 33, 48, 64, 150])
@pytest.mark.parametrize("depth", [0, 1, 19, 2100])
def test_every_height_and_width(columns, depth):
    weights = filters(columns, depth).T if depth else floats(0, columns)
    inputs = {"x": (np.float32, ["rows", depth])}
    model = make_model([node("MatMul", "x w", "y")], inputs, "y", {"w": weights})
    feeds = ({"x": floats(rows, depth)} for rows in (*range(9), 13, 200))
    is_slender = (depth, columns) == (2100, 1)
    assert_native(model, *feeds, steps=["unpacked_matmul" if is_slender else "matmul"])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 7, 5), (3, 5, 20)),
        ((2, 1, 2, 7, 5), (1, 3, 2, 5, 70)),
        ((2, 3, 1, 2, 4, 5), (5, 6)),
        ((0, 7, 5), (1, 5, 3)),
        ((3, 5), (5, 0)),
    ],
)
def test_batches_and_vectors(left, right):
    assert_native(*single_op("MatMul", floats(*left), floats(*right, seed=1)))


@pytest.mark.parametrize("perm", [(0, 2, 1), (1, 0, 2), (2, 1, 0), (1, 2, 0)])
def test_transposed_operands(perm):
    nodes = [node("Transpose", "x", "t", perm=perm), node("MatMul", "t t", "y")]
    feeds = {"x": floats(19, 19, 19)}
    assert_native(make_model(nodes, feeds, "y"), feeds)


@pytest.mark.parametrize("c", [(), (9,), (1, 9), (4, 1), (4, 9)])
@pytest.mark.parametrize(("flips", "alpha"), [(0, 1.0), (1, -0.5)])
def test_gemm(c, flips, alpha):
    feeds = {"a": floats(*((6, 4) if flips else (4, 6)))}
    constants = {"b": floats(*((9, 6) if flips else (6, 9))), "c": floats(*c)}
    beta = 2.0 if c[:1] != (4,) else 1.0
    gemm = node("Gemm", "a b c", "p", transA=flips, transB=flips, alpha=alpha, beta=beta)
    model = make_model([gemm, node("Mul", "p k", "y")], feeds, "y", {**constants, "k": floats(9)})
    assert_native(model, feeds, steps=["matmul"])


@pytest.mark.parametrize("build", builds())
def test_threads_do_not_change_the_result(build):
    feeds = {"x": floats(101, 700)}
    model = make_model([node("MatMul", "x w", "y")], feeds, "y", {"w": floats(700, 130)})
    one, three = (cpu_session(model, n, kernels=build).run(None, feeds)[0] for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("perm", [(0, 1, 2), (0, 2, 1), (1, 2, 0)])
def test_a_right_side_that_changes_is_packed_or_read_in_place(perm):
    nodes = [
        node("Transpose", "t", "b", perm=perm),
        node("MatMul", "a b", "p"),
        node("Add", "p r", "s"),
        node("Tanh", "s", "y"),
    ]

    def stored(*shape):
        return [shape[perm.index(axis)] for axis in range(3)]

    shapes = {"a": list("imk"), "t": stored(*"ikn"), "r": list("imn")}
    model = make_model(nodes, {name: (np.float32, shape) for name, shape in shapes.items()}, "y")
    sizes = [(2, m, 21, 19) for m in range(11)] + [(1, 2, 70, 1100), (3, 1, 1, 1), (2, 2, 0, 3)]
    feeds = [
        {"a": floats(i, m, k), "t": floats(*stored(i, k, n)), "r": floats(i, m, n)}
        for i, m, k, n in sizes
    ]
    assert_native(model, *feeds, steps=["unpacked_matmul"])


@pytest.mark.parametrize(("left", "right"), [((2, 3, 1, 9), (3, 9, 5)), ((1, 9), (2, 3, 9, 5))])
def test_few_rows_broadcast_against_a_right_side_that_changes(left, right):
    feeds = {"a": floats(*left), "b": floats(*right)}
    assert_native(make_model([node("MatMul", "a b", "y")], feeds, "y"), feeds)


@pytest.mark.parametrize(("depth", "columns"), [(128, 1), (401, 3), (515, 4)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_long_rows_times_a_few_columns(depth, columns, transposed):
    weights = {"w": floats(depth, columns), "b": floats(columns)}
    nodes = [node("Gemm", "x w b", "s", transA=transposed), node("Relu", "s", "y")]
    order = slice(None, None, -1 if transposed else 1)
    model = make_model(nodes, {"x": (np.float32, ["n", depth][order])}, "y", weights)
    feeds = [{"x": floats(*(rows, depth)[order])} for rows in (1, 0, 37)]
    assert_native(model, *feeds, steps=["unpacked_matmul", "chain"], atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_threads_share_any_number_of_rows_without_changing_a_bit(dtype):
    op_type = "MatMul" if dtype == np.float32 else "MatMulInteger"
    weights, x = (np.abs(floats(*shape) * 40).astype(dtype) for shape in [(200, 70), (610, 200)])
    model = make_model([node(op_type, "x w", "y")], {"x": (dtype, ["n", 200])}, "y", {"w": weights})
    (wanted,) = cpu_session(model, threads=1).run(None, {"x": x})
    for session in (cpu_session(model, threads=count) for count in (2, 3, 5)):
        for rows in (91, 97, 128, 139, 145, 197, 235, 241, 610):
            np.testing.assert_array_equal(session.run(None, {"x": x[:rows]})[0], wanted[:rows])
