"""The operators that attend or rotate, with every size that may vary left symbolic."""

import numpy as np
import pytest

from epkit_api import RunError
from epkit_api.ops.contrib import MICROSOFT
from tests.support.contrib import int32
from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native, cpu_session
from tests.support.oracles import assert_same, run_plain


def check(op_type, *arrays, steps=None, **options):
    assert_native(*single_op(op_type, *arrays, **options), steps=steps)


def flags(*shape):
    return floats(*shape, seed=9) > -0.5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_causal": 1},
        {"softcap": 1.5, "scale": 0.7},
        {"left_window_size": 20, "right_window_size": 3},
        {"left_window_size": 0, "is_causal": 1},
    ],
    ids=str,
)
def test_attention_over_many_sizes(options):
    inputs = {
        "q": (np.float32, ["b", 10, "n", 20]),
        "k": (np.float32, ["b", 2, "m", 20]),
        "v": (np.float32, ["b", 2, "m", 71]),
    }
    model = make_model([node("Attention", "q k v", "y", **options)], inputs, "y", opset=25)
    sizes = [(1, 1, 1), (2, 3, 50), (1, 17, 17), (1, 47, 203), (1, 130, 98), (0, 2, 2)]
    feeds = [
        {"q": floats(b, 10, n, 20), "k": floats(b, 2, m, 20), "v": floats(b, 2, m, 71)}
        for b, n, m in [*sizes, (1, 0, 3), (1, 1, 0), (1, 9, 0), (1, 1, 4200)]
    ]
    assert_native(model, *feeds, steps=["attention"])


@pytest.mark.parametrize("queries", [1, 26])
@pytest.mark.parametrize("kind", [bool, np.float32])
def test_masks_hide_even_nan_and_may_hide_everything(kind, queries):
    query, key, value = floats(2, queries, 32), floats(2, 107, 16), floats(2, 107, 16, seed=1)
    key[:, 5] = np.nan
    for shape in [(queries, 107), (2, 1, 1, 107), (2, 4, queries, 107)]:
        kept = flags(*shape)
        kept[..., 5] = kept[-1] = False
        mask = kept if kind is bool else np.where(kept, floats(*shape), -np.inf).astype(kind)
        check("Attention", query, key, value, mask, opset=24, q_num_heads=4, kv_num_heads=2)


def test_a_short_mask_hides_the_other_keys():
    x = floats(1, 1, 4, 8)
    model, feeds = single_op("Attention", x, x, x, floats(4, 1), opset=24)
    assert_same(cpu_session(model).run(None, feeds), run_plain(model, feeds))


@pytest.mark.parametrize("queries", [1, 19])
def test_attention_with_a_past_or_with_lengths(queries):
    new = [floats(3, 2, queries, 8, seed=seed) for seed in range(3)]
    old = [floats(3, 2, 60, 8, seed=seed) for seed in range(2)]
    check("Attention", *new, None, *old, outputs=3, opset=24, is_causal=1)
    counts = np.array([60, 7, 0])
    old[0][1, :, 7:] = old[1][1, :, 7:] = np.nan
    for causal in (0, 1):
        check("Attention", new[0], *old, None, None, None, counts, opset=24, is_causal=causal)


@pytest.mark.parametrize("count", [-1, 5])
def test_attention_refuses_a_wrong_length(count):
    x = floats(1, 1, 4, 8)
    model, feeds = single_op("Attention", x, x, x, None, None, None, np.array([count]), opset=24)
    with pytest.raises(RunError, match=f"length {count}, expected 0 to 4"):
        cpu_session(model).run(None, feeds)


def test_attention_gives_the_same_on_any_number_of_threads():
    key = floats(1, 1, 900, 64)
    for queries in (1, 67):
        model, feeds = single_op("Attention", floats(1, 4, queries, 64), key, key, opset=24)
        assert_same(*(cpu_session(model, n).run(None, feeds) for n in (1, 3)), 0, 0)


@pytest.mark.parametrize("group", [1, 2, 7])
def test_few_queries_over_several_segments_of_keys(group):
    query, key, value = floats(3, group, 4, 40), floats(3, 1, 2300, 40), floats(3, 1, 2300, 88)
    counts = np.array([2300, 130, 3])
    key[1, :, 130:] = value[1, :, 130:] = np.nan
    arrays = query, key, value, None, None, None, counts
    check("Attention", *arrays, opset=25, is_causal=1)
    check("Attention", *arrays, opset=25, is_causal=1, left_window_size=300)


def test_segments_of_keys_may_be_hidden_or_far_outweighed():
    query, key, value = floats(1, 4, 1, 16), floats(1, 1, 600, 16), floats(1, 1, 600, 16, seed=1)
    bias = np.zeros((1, 4, 1, 600), np.float32)
    bias[0, 0, 0, :400] = bias[0, 1] = -np.inf
    bias[0, 2, 0, 300], bias[0, 3] = 200, np.linspace(-100, -90, 600)
    check("Attention", query, key, value, bias, opset=24)


def test_a_step_gives_the_same_whatever_the_capacity_of_its_cache():
    query, key, outputs = floats(1, 3, 1, 32), floats(1, 1, 3000, 32), []
    for cache in (key, key[:, :, :300]):
        arrays = query, cache, cache, None, None, None, np.array([300])
        model, feeds = single_op("Attention", *arrays, opset=24)
        outputs.append(cpu_session(model).run(None, feeds))
    assert_same(*outputs, 0, 0)


def decoder(*, packed=True, extras="- - - - - - -", **options):
    """Six heads of 24 share two. The total length is the mask's, as exporters give it."""
    names = "qkv - -" if packed else "q k v"
    nodes = [
        node("Shape", "mask", "size", start=1),
        node("Cast", "size", "total", to=6),
        node(
            "GroupQueryAttention",
            f"{names} past_k past_v last total cos sin {extras}",
            "y present_k present_v",
            domain=MICROSOFT,
            num_heads=6,
            kv_num_heads=2,
            **options,
        ),
    ]
    widths = {"qkv": 240} if packed else {"q": 144, "k": 48, "v": 48}
    inputs = {name: (np.float32, ["b", "n", width]) for name, width in widths.items()}
    inputs |= {name: (np.float32, ["b", 2, "past", 24]) for name in ("past_k", "past_v")}
    inputs |= {"last": (np.int32, ["b"]), "mask": (np.int64, ["b", "total"])}
    if "positions" in extras:
        inputs["positions"] = (np.int64, ["b", "n"])
    if "bias" in extras:
        inputs["bias"] = (np.float32, [1, 6, "n", "total"])
    constants = {"cos": floats(150, 10), "sin": floats(150, 10, seed=1), "sinks": floats(6)}
    constants |= {"q_norm": floats(24), "k_norm": floats(24, seed=1)}
    return make_model(nodes, inputs, "y present_k present_v", constants)


def step(model, tokens, past, total, lengths):
    sizes = {"b": len(lengths), "n": tokens, "past": past, "total": total}
    feeds = {}
    for seed, info in enumerate(model.graph.input):
        shape = [d.dim_value or sizes[d.dim_param] for d in info.type.tensor_type.shape.dim]
        x = floats(*shape, seed=seed)
        feeds[info.name] = x if info.type.tensor_type.elem_type == 1 else np.abs(x * 5).astype(int)
    return {**feeds, "last": int32(*lengths) - 1}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1, "packed": False},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 9},
        {"causal": 0, "softcap": 2.0, "smooth_softmax": 1, "scale": 0.3},
        {"do_rotary": 1, "extras": "positions bias sinks - - q_norm k_norm"},
    ],
    ids=str,
)
def test_group_query_attention(options):
    model = decoder(**options)
    steps = [
        (70, 0, 70, [70, 31, 0]),
        (1, 70, 71, [71, 32, 1]),
        (21, 100, 121, [121, 50]),
        (1, 64, 10, [10, 4]),
        (1, 0, 1, [1]),
    ]
    kernels = None if "extras" in options else ["extend_cache", "attention"]
    assert_native(model, *(step(model, *sizes) for sizes in steps), steps=kernels, atol=5e-5)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((1, 4, 5, [6]), "length 6, expected 0 to 5"),
        ((1, 4, 5, [-1]), "length -1, expected 0 to 5"),
        ((1, 2, 9, [9]), "length 9, expected 0 to 3"),
        ((1, 150, 151, [151]), "index 150 is out of range"),
    ],
)
def test_group_query_attention_checks_its_data(sizes, message):
    model = decoder(do_rotary=1)
    with pytest.raises(RunError, match=message):
        cpu_session(model).run(None, step(model, *sizes))


MASKS = {
    "none": None,
    "ends": int32(19, 4),
    "ends and starts": int32(19, 9, 2, 0),
    "keys": flags(2, 19).astype(np.int32),
    "pairs": flags(2, 12, 19).astype(np.int32),
    "positions": flags(2, 1, 25, 25).astype(np.int32),
}


@pytest.mark.parametrize("mask", MASKS.values(), ids=MASKS)
def test_microsofts_attention_with_each_kind_of_mask(mask):
    x, bias, shifts = floats(2, 12, 24), floats(72), floats(1, 3, 12, 19)
    past, options = floats(2, 2, 3, 7, 8), {"domain": MICROSOFT, "num_heads": 3}
    check("Attention", x, floats(24, 72) / 5, bias, mask, past, outputs=2, **options)
    check("MultiHeadAttention", x, -x, x * x, bias, mask, shifts, *past, outputs=3, **options)


def test_microsofts_attention_in_each_layout():
    x, bias = floats(2, 9, 24), floats(72)
    options = {"domain": MICROSOFT, "num_heads": 3, "unidirectional": 1}
    check("MultiHeadAttention", floats(2, 9, 3, 3, 8), None, None, bias, outputs=3, **options)
    check("MultiHeadAttention", x, floats(2, 5, 3, 2, 8), **options)
    check("MultiHeadAttention", x, floats(2, 3, 11, 8), floats(2, 3, 11, 5), bias[:63], **options)
    check("Attention", x, floats(24, 63) / 5, qkv_hidden_sizes=[24, 24, 15], **options)
    check("Attention", x, floats(24, 72) / 5, outputs=2, **options)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    cos, sin, ids = floats(9, 19), floats(9, 19, seed=1), np.array([[3, 0, 8], [1, 1, 2]])
    options = {"interleaved": interleaved, "steps": ["rotate"]}
    heads, tokens = floats(2, 5, 3, 38), floats(2, 3, 80)
    partly = {"num_heads": 2, "rotary_embedding_dim": 38, **options}
    check("RotaryEmbedding", heads, cos, sin, ids, opset=23, **options)
    check("RotaryEmbedding", tokens, cos[ids], sin[ids], opset=23, **partly)
    check("RotaryEmbedding", tokens, cos[ids[:1]], sin[ids[:1]], opset=23, **partly)
    check("RotaryEmbedding", tokens, ids[:1], cos, sin, domain=MICROSOFT, **partly)
    check("RotaryEmbedding", floats(2, 3, 76), np.array([6]), cos, sin, domain=MICROSOFT, **options)


@pytest.mark.parametrize(("first", "wrong"), [(7, 9), (-1, -1)])
def test_rotary_embedding_refuses_a_position_outside_its_tables(first, wrong):
    arrays = floats(1, 3, 8), np.array([first]), floats(9, 4), floats(9, 4)
    model, feeds = single_op("RotaryEmbedding", *arrays, domain=MICROSOFT)
    with pytest.raises(RunError, match=f"index {wrong} is out of range"):
        cpu_session(model).run(None, feeds)
