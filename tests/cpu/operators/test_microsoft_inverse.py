import numpy as np
import pytest

from tests.support.contrib import MISFIT, assert_as_onnxruntime, run_contrib
from tests.support.models import floats
from tests.support.oracles import assert_same


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_batch_of_matrices(dtype):
    x = (floats(2, 3, 4, 4) + 5 * np.eye(4)).astype(dtype)
    assert_as_onnxruntime("Inverse", x, atol=2 * np.finfo(dtype).eps)


def test_a_singular_matrix_spoils_only_itself():
    x = np.float32([[[1, 2], [2, 4]], [[1, 2], [2, 5]]])
    wanted = np.float32([np.full((2, 2), np.nan), [[5, -2], [-2, 1]]])
    assert_same(run_contrib("Inverse", x), [wanted])
    assert_same(run_contrib("Inverse", x[0]), [wanted[0]])


def test_matrices_must_be_square():
    with pytest.raises(MISFIT, match="rows and columns"):
        run_contrib("Inverse", floats(2, 3))
