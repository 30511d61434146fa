import numpy as np
import pytest

from epkit_api.errors import RunError, Unsupported
from epkit_api.ops.contrib import MICROSOFT
from tests.support.contrib import MISFIT, assert_as_onnxruntime, run_contrib
from tests.support.models import floats, single_op
from tests.support.native import assert_native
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


@pytest.mark.parametrize("shape", [(2, 5, 48), (2, 3, 5, 16)])
@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(("interleaved", "sections"), [(0, [4, 1, 3]), (1, [1, 3, 2])])
def test_three_positions(shape, layout, interleaved, sections):
    angles, positions = floats(9, sum(sections)), np.random.default_rng(0).integers(0, 9, (3, 2, 5))
    arrays = floats(*shape), positions, np.cos(angles), np.sin(angles)
    options = {"mrope_section": sections, "mrope_layout": layout, "interleaved": interleaved}
    options |= {"num_heads": 3, "rotary_embedding_dim": 2 * sum(sections)}
    assert_as_onnxruntime("MRotaryEmbedding", *arrays, **options)
    assert_native(*single_op("MRotaryEmbedding", *arrays, domain=MICROSOFT, **options))


def test_sections_must_cover_the_tables():
    arrays = floats(1, 2, 8), np.zeros((3, 1, 2), np.int64), floats(9, 4), floats(9, 4)
    with pytest.raises(MISFIT, match="mrope_section's sum"):
        run_contrib("MRotaryEmbedding", *arrays, mrope_section=[1, 1, 1])
