import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from epkit_api.errors import RunError
from epkit_cpu.reference.common import attending
from tests.support.contrib import MISFIT, assert_as_onnxruntime
from tests.support.models import floats, make_model, node, single_op, tensor_info
from tests.support.oracles import assert_same, check_inference, run_op, run_plain

Q, K, V = floats(2, 4, 3, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 6)


def attention(*arrays, opset=25, **options):
    return run_op("Attention", *arrays, opset=opset, **options)


def scores_of(query, key):
    return query @ key.repeat(query.shape[1] // key.shape[1], 1).swapaxes(2, 3) / 8**0.5


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize("opset", [23, 24])
def test_cache_and_mask(opset):
    arrays = Q, K[:, :, :3], V[:, :, :3], floats(3, 8), K, V
    assert_as_onnxruntime("Attention", *arrays, domain="", opset=opset, outputs=3, is_causal=1)


@pytest.mark.parametrize(
    "options",
    [{"is_causal": 1}, {"left_window_size": 7, "right_window_size": 2}, {"left_window_size": 0}],
)
def test_blocks_of_queries_give_what_the_whole_does(options, monkeypatch):
    monkeypatch.setattr(attending, "_SCORES_AT_ONCE", 1)
    arrays = floats(2, 2, 97, 4), floats(2, 1, 90, 4), floats(2, 1, 90, 3), floats(2, 97, 90)
    arrays += None, None, np.array([90, 40])
    assert_same(attention(*arrays, **options)[0], attention(*arrays, outputs=4, **options)[0])


def test_a_long_sequence_never_holds_all_its_scores():
    x = floats(1, 1, 12000, 2)
    model, feeds = single_op("Attention", x, x, x, opset=25, is_causal=1, left_window_size=0)
    tracemalloc.start()
    (y,), peak = run_plain(model, feeds), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12000**2 // 10
    assert_same(y, x)


def test_padding_may_hold_anything():
    key, value = K.copy(), V.copy()
    key[1, :, 2:] = value[1, :, 2:] = np.nan
    (y,) = attention(Q, key, value, None, None, None, np.array([5, 2]))
    assert_same(y[1:], attention(Q[1:], K[1:, :, :2], V[1:, :, :2])[0])


def test_raw_scores_are_reported_before_the_cap():
    assert_same(attention(Q, K, V, outputs=4, softcap=0.5)[3], scores_of(Q, K))


def test_a_mask_of_one_column_broadcasts_in_23_and_is_padded_since():
    mask = np.ones((3, 1), bool)
    assert_same(attention(Q, K, V, mask, opset=23), attention(Q, K, V))
    assert_same(attention(Q, K, V, mask, opset=24), attention(Q, K[:, :, :1], V[:, :, :1]))


def test_an_integer_mask_is_added():
    mask = np.arange(-4, 8, dtype=np.int8).reshape(3, 4)
    assert_same(attention(Q, K, V, mask), attention(Q, K, V, mask.astype(np.float32)))


def test_the_widest_window_is_no_window():
    widest = dict.fromkeys(["left_window_size", "right_window_size"], 2**63 - 1)
    assert_same(attention(Q, K, V, **widest), attention(Q, K, V))


def test_values_may_have_a_type_of_their_own():
    value = V.astype(ml_dtypes.bfloat16)
    y, _, present = attention(Q.astype(np.float64), K.astype(np.float64), value, outputs=3)
    weights = softmax(scores_of(Q.astype(np.float64), K))
    assert_same(y, weights @ value.astype(np.float64).repeat(2, 1), 1e-12, 1e-12)
    assert_same(present, value)


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 3, 5), (2, 0, 5), (2, 3, 0)])
@pytest.mark.parametrize("outputs", [1, 4])
def test_empty(batch, queries, keys, outputs):
    arrays = floats(batch, queries, 16), floats(batch, keys, 8), floats(batch, keys, 4)
    y = attention(*arrays, q_num_heads=4, kv_num_heads=2, is_causal=1, outputs=outputs)[0]
    assert_same(y, np.zeros((batch, queries, 8), np.float32))


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((Q[:, :3], K, V), {}, "head count is 3, which is not a multiple of 2"),
        ((Q, K[..., :4], V), {}, "head sizes"),
        ((Q, K, V[:, :, :4]), {}, "sequence lengths"),
        ((Q[0], K[0], V[0]), {}, "q_num_heads"),
        ((Q, K, V, floats(3, 6)), {}, "covers 6 keys"),
        ((Q, K, V, floats(2, 5)), {}, "does not broadcast"),
        ((Q, K, V, None, K), {}, "past_key and past_value"),
        ((Q, K, V, None, K, V, np.array([1, 1])), {}, "nonpad_kv_seqlen"),
        ((Q, K, V), {"left_window_size": -2}, "left_window_size"),
        ((Q, K, V), {"softmax_precision": TensorProto.INT8}, "softmax_precision"),
    ],
)
def test_refusals(arrays, options, message):
    with pytest.raises(MISFIT, match=message):
        attention(*arrays, **options)


def test_a_length_past_the_cache_is_an_error():
    with pytest.raises(RunError, match=r"nonpad_kv_seqlen is \[6, 1\], but there are 5"):
        attention(Q, K, V, None, None, None, np.array([6, 1]))


def flex_model(modifier, feeds):
    scores, result = (tensor_info(name, np.float32, None) for name in ("scores", "result"))
    body = helper.make_graph([modifier], "body", [scores], [result])
    flex = node("FlexAttention", "q k v", "y", domain="ai.onnx.preview", score_mod=body)
    return make_model([flex], feeds, "y", opset=26, domains={"ai.onnx.preview": 1})


def test_a_flex_modifier_reads_outer_values():
    feeds = {"q": Q, "k": K, "v": V, "bias": floats(4, 3, 5)}
    model = flex_model(node("Add", "scores bias", "result"), feeds)
    assert check_inference(model, feeds)[0].outputs[0].shape == (2, 4, 3, 6)
    assert_same(run_plain(model, feeds), attention(Q, K, V, feeds["bias"]))


def test_a_flex_modifier_must_keep_the_shape():
    feeds = {"q": Q, "k": K, "v": V}
    with pytest.raises(RunError, match=r"score_mod gives float32\[5, 3, 4, 2\]"):
        run_plain(flex_model(node("Transpose", "scores", "result"), feeds), feeds)
