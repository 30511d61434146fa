"""The operators of decoders that keep a state in place of a cache."""

import numpy as np
import pytest

from tests.support.models import floats, make_model, node, single_op
from tests.support.native import assert_native

MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(
    ("queries", "keys", "heads", "gates", "rates", "has_past"),
    [(2, 2, 2, 2, 2, True), (6, 2, 2, 10, 1, False), (2, 2, 4, 4, 4, True), (4, 1, 2, 10, 2, True)],
)
def test_linear_attention(rule, queries, keys, heads, gates, rates, has_past):
    widths = {"q": queries * 5, "k": keys * 5, "v": heads * 70}
    widths |= {"g": gates} if "gated" in rule else {}
    widths |= {"r": rates} if "delta" in rule else {}
    inputs = {name: (np.float32, ["b", "t", width]) for name, width in widths.items()}
    inputs |= {"past": (np.float32, ["b", heads, 5, 70])} if has_past else {}
    names = " ".join(name if name in inputs else "-" for name in "q k v past g r".split())
    options = {"update_rule": rule, "q_num_heads": queries, "kv_num_heads": heads, **MICROSOFT}
    model = make_model([node("LinearAttention", names, "y state", **options)], inputs, "y state")
    feeds = [
        {
            name: floats(*[{"b": batch, "t": tokens}.get(n, n) for n in shape], seed=seed) / 3
            for seed, (name, (_, shape)) in enumerate(inputs.items())
        }
        for batch, tokens in [(2, 7), (1, 1), (1, 0)]
    ]
    assert_native(model, *feeds)


@pytest.mark.parametrize("length", [1, 2, 30])
@pytest.mark.parametrize(
    ("has_past", "options"), [(True, {"activation": "silu"}), (False, {"dilation": 2})]
)
def test_causal_convolution(length, has_past, options):
    past = floats(2, 19, 3) if has_past else None
    arrays = floats(2, 19, length), floats(19, 1, 4), floats(19), past
    assert_native(*single_op("CausalConvWithState", *arrays, outputs=2, **options, **MICROSOFT))
