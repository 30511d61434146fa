"""Checks of the tuned kernels: the tests' edge cases, and then sizes that only a card can run.

Races show as answers that differ from run to run, so the large cases are repeated.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from benchmarks.cuda_first_contact.checks import BFLOAT, FLOAT, HALF, check, floats
from benchmarks.cuda_first_contact.decoding import Decoding
from benchmarks.cuda_first_contact.networks import Decoder, Feeds
from benchmarks.cuda_first_contact.onnx_layers import build
from benchmarks.cuda_first_contact.sessions import expect_close, on_card, on_cpu
from epkit_cuda.plugin import CudaFactory
from tests.cuda.attention_forms import ATTENTION_FORMS
from tests.cuda.blockwise_forms import BLOCKWISE_FORMS
from tests.cuda.expert_forms import EXPERT_FORMS
from tests.cuda.forms import FORMS
from tests.cuda.fused_forms import FUSED_FORMS
from tests.cuda.recurrent_forms import CELLS, layer
from tests.support.models import make_model, node

_REPEATS = 20
_DECODER = Decoder(depth=2, width=512, heads=8, kv_heads=2, words=64)


def expect_steady(
    provider: CudaFactory, model: bytes, samples: Sequence[Feeds], repeats: int
) -> None:
    """As on the CPU, and then with the same bits each time."""
    card, cpu = on_card(provider, model), on_cpu(model)
    for feeds in samples:
        first = card.run(None, feeds)
        expect_close(first, cpu.run(None, feeds))
        for _ in range(repeats):
            again = card.run(None, feeds)
            is_same = [a.tobytes() == b.tobytes() for a, b in zip(again, first, strict=True)]
            assert all(is_same), "the answer differs from run to run"


@check
def edge_cases(provider: CudaFactory) -> None:
    tuned = ATTENTION_FORMS | BLOCKWISE_FORMS | FUSED_FORMS
    for name, form in (*FORMS.items(), *tuned.items()):
        for dtype in (FLOAT, HALF, BFLOAT)[: 3 if form in tuned.values() else 2]:
            print(name, dtype)
            expect_steady(provider, *form(dtype), repeats=0)
    for name, mixture in EXPERT_FORMS.items():
        print("experts:", name)
        expect_steady(provider, mixture.model(), mixture.for_each_tiling(), repeats=0)
    for name, (op_type, attributes) in CELLS.items():
        print(name)
        form = layer(op_type, FLOAT, 43, [(4, 6), (1, 1)], direction="bidirectional", **attributes)
        expect_steady(provider, *form, repeats=0)


@check
def long_attention(provider: CudaFactory, length: int = 1100, group: int = 16) -> None:
    """So many queries get the tall tiles."""
    nodes = [node("Attention", "q k v", "y", is_causal=1), node("Attention", "q k v keep", "z")]
    for dtype in (FLOAT, HALF):
        heads = {"q": 2 * group, "k": 2, "v": 2}
        feeds = {
            x: floats(n + i, length, 64)[None, :n].astype(dtype)
            for i, (x, n) in enumerate(heads.items())
        }
        feeds["keep"] = floats(length, length) > -1
        expect_steady(
            provider,
            make_model(nodes, feeds, "y z", opset=23).SerializeToString(),
            [feeds],
            _REPEATS,
        )


@check
def steady_decoding(
    provider: CudaFactory, contexts: Sequence[int] = (128, 4096), network: Decoder = _DECODER
) -> None:
    """One token's graph, again and again: its blocks join split keys, and its kernels overlap."""
    session = on_card(provider, build(network, HALF, positions=max(contexts))[0])
    for context in contexts:
        cache = floats(1, network.kv_heads, context, network.width // network.heads).astype(HALF)
        decoding, answers = Decoding(session, "cuda", cache, is_shared=True), set()
        for _ in range(10 * _REPEATS):
            decoding.step(np.array([[7]]), np.ones((1, context), np.int64))
            answers.add(decoding.logits().tobytes())
        assert len(answers) == 1, f"{len(answers)} different answers at a context of {context}"


@check
def experts(
    provider: CudaFactory, hidden: int = 1056, tokens: Sequence[int] = (1, 30, 300, 1500)
) -> None:
    sizes = {"experts": 16, "chosen": 4, "hidden": hidden, "inner": hidden // 3}
    for name in ("float32", "float16", "4 bits in blocks", "8 bits by row"):
        print(name)
        mixture = replace(EXPERT_FORMS[name], **sizes)
        expect_steady(
            provider, mixture.model(), [mixture.feeds(count) for count in tokens], _REPEATS
        )


@check
def recurrences(
    provider: CudaFactory, widths: Sequence[int] = (256, 1024, 1500), steps: int = 50
) -> None:
    """The wider layers have more blocks than run at once, and so have several sessions together."""
    sizes = [(steps, batch) for batch in (1, 16, 70)]
    forms = [
        layer(op_type, FLOAT, units, sizes, direction="bidirectional")
        for units in widths
        for op_type in ("LSTM", "GRU")
    ]
    for form in forms:
        expect_steady(provider, *form, repeats=_REPEATS)
    with ThreadPoolExecutor(len(forms)) as pool:
        list(pool.map(lambda form: expect_steady(provider, *form, repeats=_REPEATS), forms))
