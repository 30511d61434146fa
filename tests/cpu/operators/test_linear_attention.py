import numpy as np
import pytest

from tests.support.contrib import MISFIT, assert_as_onnxruntime
from tests.support.models import floats
from tests.support.oracles import assert_same, run_op

HEADS = {"q_num_heads": 2, "kv_num_heads": 2}


def inputs(query_heads=2, key_heads=2, heads=2, gates=1):
    query, key = floats(2, 5, 4 * query_heads), floats(2, 5, 4 * key_heads, seed=1) / 3
    decay, beta = -abs(floats(2, 5, heads * gates, seed=2)), abs(floats(2, 5, heads)) / 2
    return [query, key, floats(2, 5, 3 * heads), floats(2, heads, 4, 3), decay, beta]


def linear_attention(*arrays, **options):
    return run_op("LinearAttention", *arrays, opset=29, outputs=2, **{**HEADS, **options})


@pytest.mark.parametrize("counts", [(2, 2, 2), (4, 2, 2), (2, 2, 4), (2, 4, 4)])
@pytest.mark.parametrize("gates", [1, 4])
def test_microsoft(counts, gates):
    heads = {"q_num_heads": counts[0], "kv_num_heads": counts[2]}
    assert_as_onnxruntime("LinearAttention", *inputs(*counts, gates), outputs=2, **heads)


def test_the_state_carries_a_sequence_on():
    arrays = inputs()
    first, second = ([x[:, part] for x in arrays] for part in (slice(2), slice(2, None)))
    head, state = linear_attention(*first[:3], arrays[3], *first[4:])
    tail, state = linear_attention(*second[:3], state, *second[4:])
    assert_same([np.concatenate([head, tail], 1), state], linear_attention(*arrays))


def test_a_float32_state_stays_so_beside_float16():
    halves = [x if x.ndim == 4 else x.astype(np.float16) for x in inputs()]
    y, state = linear_attention(*[x.astype(np.float32) for x in halves])
    assert_same(linear_attention(*halves), [y.astype(np.float16), state])


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (inputs()[:5], {}, "needs beta"),
        (inputs(), {"update_rule": "delta"}, "takes no decay"),
        (inputs(), {"update_rule": "other"}, "update_rule"),
        (inputs(gates=2), {}, "has width 4, expected 2 or 8"),
        (inputs(heads=3), {"v_num_heads": 3}, "not a multiple of 2"),
    ],
)
def test_refusals(arrays, options, message):
    with pytest.raises(MISFIT, match=message):
        linear_attention(*arrays, **options)
