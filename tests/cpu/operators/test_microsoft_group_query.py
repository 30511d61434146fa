import numpy as np
import pytest

from epkit_api.dims import maximum
from epkit_api.errors import RunError, Unsupported
from tests.support.contrib import (
    MICROSOFT,
    MISFIT,
    ask_onnxruntime,
    assert_as_onnxruntime,
    int32,
    run_contrib,
)
from tests.support.models import floats, make_model, node
from tests.support.oracles import assert_same, check_inference

OP = "GroupQueryAttention"
HEADS = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
NAMES = (
    "query key value past_key past_value seqlens total cos sin positions bias sinks "
    "k_scale v_scale q_norm k_norm counts"
).split()

# The number of queries, the rows of the past cache, and each entry's length afterwards.
STEPS = {
    "prompt": (5, None, [5, 5]),
    "prompt with an empty cache": (5, 0, [5, 5]),
    "prompt into a buffer": (5, 9, [5, 5]),
    "ragged prompt": (5, 0, [5, 4]),
    "continued prompt": (3, 4, [7]),
    "decode": (1, 6, [7, 7]),
    "ragged decode": (1, 6, [2, 7]),
    "decode in a buffer": (1, 9, [6, 3]),
}


def inputs(length, past, lengths, *, packed=False, **more):
    batch = len(lengths)
    given = {"seqlens": int32(*lengths) - 1, "total": np.int32(max(lengths))}
    if packed:
        given["query"] = floats(batch, length, 8 * 32)
    else:
        given["query"] = floats(batch, length, 4 * 32)
        given["key"], given["value"] = floats(2, batch, length, 2 * 32)
    if past is not None:
        given["past_key"], given["past_value"] = floats(2, batch, 2, past, 32)
    arrays = [{**given, **more}.get(name) for name in NAMES]
    while arrays[-1] is None:
        arrays.pop()
    return arrays


def tables(pairs=16):
    return {"cos": np.cos(floats(40, pairs)), "sin": np.sin(floats(40, pairs))}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("more", "options"),
    [
        ({}, {}),
        ({"packed": True, **tables()}, {"do_rotary": 1, "scale": 0.1}),
        (tables(8), {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 0.7}),
        ({"sinks": floats(4)}, {}),
        ({}, {"smooth_softmax": 1}),
        ({}, {"causal": 0}),
    ],
)
def test_steps(step, more, options):
    assert_as_onnxruntime(OP, *inputs(*STEPS[step], **more), **HEADS, **options)


@pytest.mark.parametrize("step", [step for step in STEPS if step != "ragged prompt"])
@pytest.mark.parametrize("qk_output", [1, 2])
def test_window_bias_positions_and_scores(step, qk_output):
    length, _, lengths = STEPS[step]
    positions = np.arange(len(lengths) * length)[::-1].reshape(-1, length) * 2
    more = {"bias": floats(1, 4, length, max(lengths)), "positions": positions, **tables()}
    options = {**HEADS, "outputs": 4, "qk_output": qk_output, "local_window_size": 3}
    assert_as_onnxruntime(OP, *inputs(*STEPS[step], **more), do_rotary=1, **options)


def test_a_layer_may_share_the_cache_of_another():
    none = floats(1, 0, 64)
    arrays = inputs(2, 6, [6], key=none, value=none, **tables())
    assert_as_onnxruntime(OP, *arrays, do_rotary=1, **HEADS)


def test_spare_rows_of_the_cache_may_hold_anything():
    arrays = inputs(1, 9, [6, 3])
    wanted = run_contrib(OP, *arrays, **HEADS)
    for cache in arrays[3:5]:
        cache[0, :, 5:] = cache[1, :, 2:] = np.nan
    assert_same(run_contrib(OP, *arrays, **HEADS), wanted)


def test_padded_chunks():
    lengths, counts = [7, 4, 2], [3, 1, 0]
    arrays = inputs(3, 9, lengths, counts=int32(*counts), total=np.int32(9), **tables())
    got, wanted = (run(OP, *arrays, do_rotary=1, **HEADS) for run in (run_contrib, ask_onnxruntime))
    for entry, (length, count) in enumerate(zip(lengths, counts, strict=True)):
        assert_same(got[0][entry, :count], wanted[0][entry, :count])
        for cache, other in zip(got[1:], wanted[1:], strict=True):
            assert_same(cache[entry, :, :length], other[entry, :, :length])


@pytest.mark.parametrize(
    ("length", "lengths", "resident"),
    [(1, [4, 6, 8, 9], [4, 3, 5, 3]), (11, [11], [5]), (4, [13], [4])],
)
def test_a_cache_the_size_of_the_window(length, lengths, resident):
    arrays = inputs(length, 5, lengths, bias=floats(1, 1, length, max(lengths)), **tables())
    options = {"sliding_window_cache": 1, "local_window_size": 3, "do_rotary": 1, **HEADS}
    got, wanted = (run(OP, *arrays, **options) for run in (run_contrib, ask_onnxruntime))
    assert_same(got[0], wanted[0])
    for entry, rows in enumerate(resident):
        for cache, other in zip(got[1:], wanted[1:], strict=True):
            assert cache.shape == other.shape
            assert_same(cache[entry, :, :rows], other[entry, :, :rows])


def test_heads_are_normalized_before_they_are_rotated():
    def normalized(x, weight, epsilon):
        heads = x.reshape(2, 1, -1, 32)
        return (heads / np.sqrt((heads**2).mean(3, keepdims=True) + epsilon) * weight).reshape(
            x.shape
        )

    q_norm, k_norm = floats(2, 32)
    arrays = inputs(1, 6, [7, 7], q_norm=q_norm, k_norm=k_norm, **tables())
    got = run_contrib(OP, *arrays, do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=2.0, **HEADS)
    before = normalized(arrays[0], q_norm, 0.5), normalized(arrays[1], k_norm, 2)
    assert_same(got, ask_onnxruntime(OP, *before, *arrays[2:9], do_rotary=1, **HEADS))


def test_float16():
    arrays = inputs(1, 6, [2, 7], **tables())
    halves = [x.astype(np.float16) if x.dtype == np.float32 else x for x in arrays]
    assert_as_onnxruntime(OP, *halves, do_rotary=1, rtol=2e-3, atol=2e-3, **HEADS)


def test_an_empty_batch():
    arrays = [x[:0] if x.ndim else x for x in inputs(1, 6, [7])]
    assert [y.shape for y in run_contrib(OP, *arrays, **HEADS)] == [
        (0, 1, 128),
        *[(0, 2, 7, 32)] * 2,
    ]


@pytest.mark.parametrize("past", [6, 9])
def test_one_length_serves_a_cache_that_grows_and_one_with_room(past):
    """Exporters take the total length from the mask's shape."""
    query, _, _, past_key, past_value, seqlens, _ = inputs(1, past, [7], packed=True)
    feeds = {"q": query, "pk": past_key, "pv": past_value, "last": seqlens, "mask": np.ones((1, 7))}
    nodes = [
        node("Shape", "mask", "length", start=1),
        node("Cast", "length", "total", to=6),
        node(OP, "q - - pk pv last total", "y k v", domain=MICROSOFT, num_heads=4, kv_num_heads=2),
    ]
    graph = check_inference(make_model(nodes, feeds, "y k v"), feeds)[1]
    query, past_key, *_, mask = graph.inputs
    assert graph.outputs[0].shape[:2] == query.shape[:2]
    assert graph.outputs[1].shape[2] == maximum(mask.shape[1], past_key.shape[2])


@pytest.mark.parametrize(
    ("more", "error", "message"),
    [
        ({"seqlens": int32(7)}, RunError, r"seqlens_k is \[7\]"),
        ({"seqlens": int32(-2)}, RunError, r"seqlens_k is \[-2\]"),
        (
            {"seqlens": int32(8), "total": np.int32(9)},
            RunError,
            "8 past tokens, but past_key has 6",
        ),
        ({"counts": int32(2)}, RunError, "query_seqlens"),
        ({"seqlens": int32(6, 6)}, MISFIT, "number of elements must be 1"),
        ({"past_value": floats(1, 2, 5, 32)}, MISFIT, "past length"),
        ({"k_scale": floats(1)}, Unsupported, "'k_scale' is not implemented"),
    ],
)
def test_refusals(more, error, message):
    with pytest.raises(error, match=message):
        run_contrib(OP, *inputs(1, 6, [7], **more), **HEADS)
