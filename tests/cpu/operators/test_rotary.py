import numpy as np
import pytest

from epkit_api.errors import RunError, Unsupported
from tests.support.contrib import MISFIT, assert_as_onnxruntime, run_contrib
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op

POSITIONS = np.array([[4, 0, 2], [1, 1, 8]])


def tables(pairs):
    return np.cos(floats(9, pairs)), np.sin(floats(9, pairs))


@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize("positions", [POSITIONS, np.array([5])])
@pytest.mark.parametrize(
    ("pairs", "options"),
    [(4, {}), (4, {"interleaved": 1}), (2, {"rotary_embedding_dim": 4, "num_heads": 2})],
)
def test_microsoft(shape, positions, pairs, options):
    assert_as_onnxruntime("RotaryEmbedding", floats(*shape), positions, *tables(pairs), **options)


def test_a_quarter_turn_in_float16():
    x, cos = np.array([[[[1, 2, 3, 4]]]], np.float16), np.zeros((1, 1, 2), np.float16)
    (y,) = run_op("RotaryEmbedding", x, cos, cos + 1, opset=23)
    assert_same(y, np.array([[[[-3, -4, 1, 2]]]], np.float16))


def test_no_tokens():
    x = floats(2, 0, 16)
    assert_same(run_contrib("RotaryEmbedding", x, POSITIONS[:, :0], *tables(4)), [x])


@pytest.mark.parametrize("position", [-1, 9])
def test_a_position_outside_the_tables_is_an_error(position):
    with pytest.raises(RunError, match=f"position {position} is outside"):
        run_op("RotaryEmbedding", floats(1, 1, 1, 8), *tables(4), [[position]], opset=23)


def test_refusals():
    with pytest.raises(MISFIT, match="rotated size must agree, but are 6 and 8"):
        run_op("RotaryEmbedding", floats(2, 2, 3, 8), *tables(3), POSITIONS, opset=23)
    with pytest.raises(MISFIT, match="num_heads"):
        run_op("RotaryEmbedding", floats(2, 3, 8), *tables(4), POSITIONS, opset=23)
    with pytest.raises(Unsupported, match="scale=2"):
        run_contrib("RotaryEmbedding", floats(2, 3, 8), POSITIONS, *tables(4), scale=2.0)
