import numpy as np
import pytest

from epkit_api.errors import EpkitError
from tests.support.models import floats, single_op
from tests.support.oracles import assert_same, check_inference, run_op


def integers(shape, limit, dtype=np.int64):
    return np.random.default_rng([limit, *shape]).integers(-limit, limit, shape).astype(dtype)


def inferred_shape(op_type, *arrays, **options):
    return check_inference(*single_op(op_type, *arrays, **options))[0].outputs[0].shape


@pytest.mark.parametrize(
    "shapes",
    [
        [(3,), (3,)],
        [(3,), (2, 3, 4)],
        [(2, 4, 3), (3,)],
        [(2, 4, 3), (3, 5)],
        [(2, 1, 4, 3), (5, 3, 1)],
        [(2, 4, 0), (0, 5)],
        [(0, 4, 3), (1, 3, 5)],
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
def test_matmul_shapes(shapes, dtype):
    a, b = (integers(shape, 9, dtype) for shape in shapes)
    assert_same(run_op("MatMul", a, b), [np.asarray(a @ b)], 0, 0)
    assert inferred_shape("MatMul", a, b) == np.shape(a @ b)


@pytest.mark.parametrize("limit", [2**8, 2**11, 2**22, 2**25, 2**62])
@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_integer_products_are_exact_and_wrap(limit, dtype):
    a, b = integers((3, 200), limit, dtype), integers((200, 4), limit, dtype)
    assert_same(run_op("MatMul", a, b), [a @ b])


def test_gemm_of_integers():
    a, b, c = np.int64([[2**60 + 1]]), np.int64([[1]]), np.int64([3])
    assert run_op("Gemm", a, b, c, alpha=2.0, beta=-1.0)[0].tolist() == [[2**61 - 1]]
    assert_same(run_op("Gemm", b * 5, b, c, alpha=0.5, beta=0.5), [np.int64([[4]])])


def test_gemm_with_no_inner_size_or_no_share_for_c():
    assert run_op("Gemm", floats(1, 0), floats(0, 2), np.float32([1, 2]))[0].tolist() == [[1, 2]]
    one = np.float32([[1]])
    assert run_op("Gemm", one, one, np.float32(np.nan), beta=0.0)[0].tolist() == [[1]]


def test_grouped_matmul_against_gathered_weights():
    x, weights, bias = floats(5, 3), floats(4, 2, 3), floats(4, 2)
    indices = np.int32([[3, 3], [0, 3], [1, 0], [3, 1], [0, 0]])
    wanted = np.einsum("mk,msnk->msn", x, weights[indices]) + bias[indices]
    assert_same(run_op("GroupedMatMul", x, weights, indices, bias, transB=1, opset=29), [wanted])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ij,jk,kl,lm->mi", [(2, 3), (3, 4), (4, 5), (5, 2)]),
        ("i,i,i->", [(3,), (3,), (3,)]),
        ("iji,jkk->ki", [(3, 2, 3), (2, 4, 4)]),
        ("iii", [(3, 3, 3)]),
        ("aB", [(2, 3)]),
        ("i ... j, ... j", [(2, 3, 1, 4), (5, 4)]),
        ("ij,ij->j", [(1, 3), (4, 1)]),
        ("ij,jk->ik", [(1, 1), (1, 1)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("ij,jk->ik", [(2, 1), (0, 3)]),
        ("ij,k->ki", [(0, 2), (3,)]),
        (",i->i", [(), (3,)]),
        (",", [(), ()]),
        ("...->...", [()]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
def test_einsum_against_numpy(equation, shapes, dtype):
    arrays = [integers(shape, 9 if dtype is np.float32 else 2**40, dtype) for shape in shapes]
    wanted = np.asarray(np.einsum(equation, *arrays))
    assert_same(run_op("Einsum", *arrays, equation=equation), [wanted], 0, 0)
    assert inferred_shape("Einsum", *arrays, equation=equation) == wanted.shape


def test_einsum_sums_an_ellipsis_that_the_output_lacks():
    x = floats(2, 3, 4)
    assert_same(run_op("Einsum", x, equation="...i->i"), [x.sum((0, 1))])


def test_determinants_of_edge_cases():
    assert_same(run_op("Det", floats(2, 0, 0)), [np.float32([1, 1])])
    assert_same(run_op("Det", np.float16([[1, 2], [2, 4]])), [np.array(0, np.float16)])


@pytest.mark.parametrize(
    ("op_type", "arrays", "options", "words"),
    [
        ("MatMul", [floats(2, 3), floats(1, 2)], {}, "inner sizes"),
        ("MatMul", [floats(2, 1, 1), floats(3, 1, 1)], {}, "do not broadcast"),
        ("MatMul", [np.float32(1), floats(1)], {}, "scalar"),
        ("Gemm", [floats(1, 2, 3), floats(3, 2)], {"opset": 13}, "must have rank 2"),
        ("Gemm", [floats(1, 3), floats(3, 2), floats(2, 2)], {}, "C has shape"),
        ("GroupedMatMul", [floats(1, 3), floats(2, 3, 1), np.int64([[-1]])], {}, "index -1"),
        ("GroupedMatMul", [floats(1, 3), floats(2, 3, 1), np.int64([[0], [0]])], {}, "rows"),
        ("Det", [floats(2, 3)], {}, "rows and columns"),
        ("Einsum", [floats(2, 1)], {"equation": "ii"}, "diagonal 'i'"),
        ("Einsum", [floats(2), floats(3)], {"equation": "i,i"}, "do not broadcast"),
        ("Einsum", [floats(2)], {"equation": "ij..."}, "rank 1"),
        ("Einsum", [floats(2)], {"equation": "i,j"}, "2 terms"),
        ("Einsum", [floats(2)], {"equation": "i->j"}, "labels from the inputs"),
        ("Einsum", [floats(2)], {"equation": "i.."}, "must be letters"),
    ],
)
def test_refusals(op_type, arrays, options, words):
    with pytest.raises(EpkitError, match=words):
        run_op(op_type, *arrays, **{"opset": 29, **options})
