"""Models that keep a cache in buffers of fixed capacity, and checks for any provider's steps."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from epkit import OrtValue
from epkit_api.ops.contrib import MICROSOFT
from tests.support.contrib import int32
from tests.support.models import floats, make_model, node
from tests.support.oracles import assert_same, run_plain

BATCH, HEADS, SIZE, CAPACITY = 2, 2, 8, 40
WIDTH = HEADS * SIZE
TOKENS = (np.float32, ["b", "n", WIDTH])
CACHE = (np.float32, ["b", HEADS, "rows", SIZE])
SHAPE = (BATCH, HEADS, CAPACITY, SIZE)


class Decoder(NamedTuple):
    model: ModelProto
    caches: dict[str, str]
    """The output for each input."""
    lengths: Callable[[int, int], dict]
    """The feeds that tell how many rows are used, and how many tokens follow."""
    shape: tuple[int, ...] = SHAPE
    lag: int = 0
    """How many tokens the second item of the batch is behind the first."""


def group_query(layers=1, more=(), outputs="y", **attributes):
    nodes, caches = [], {}
    for at in range(layers):
        x, y = f"y{at}" if at else "x", "y" if at == layers - 1 else f"y{at + 1}"
        reads, writes = f"{x} {x} x k{at} v{at} last total cos sin", f"{y} K{at} V{at}"
        heads = {"num_heads": HEADS, "kv_num_heads": HEADS, "do_rotary": 1, **attributes}
        nodes.append(node("GroupQueryAttention", reads, writes, domain=MICROSOFT, **heads))
        caches |= {f"k{at}": f"K{at}", f"v{at}": f"V{at}"}
    inputs = {"x": TOKENS, "last": (np.int32, ["b"]), "total": (np.int32, [])}
    inputs |= dict.fromkeys(caches, CACHE)
    tables = {"cos": floats(CAPACITY, 4), "sin": floats(CAPACITY, 4, seed=1)}
    model = make_model([*nodes, *more], inputs, " ".join([outputs, *caches.values()]), tables)

    def lengths(used, new):
        total = np.array(used + new, np.int32)
        return {"last": int32(used + new - 1, used + new - 3), "total": total}

    return Decoder(model, caches, lengths, lag=2)


def _used(used, _):
    return {"used": int32(used)}


def multi_head():
    options = {"domain": MICROSOFT, "num_heads": HEADS, "unidirectional": 1}
    nodes = [node("MultiHeadAttention", "x x x - - - k v used", "y K V", **options)]
    inputs = {"x": TOKENS, "k": CACHE, "v": CACHE, "used": (np.int32, [1])}
    return Decoder(make_model(nodes, inputs, "y K V"), {"k": "K", "v": "V"}, _used)


def projecting():
    options = {"num_heads": HEADS, "unidirectional": 1, "past_present_share_buffer": 1}
    nodes = [node("Attention", "x w - - kv - used", "y KV", domain=MICROSOFT, **options)]
    inputs = {"x": TOKENS, "kv": (np.float32, [2, *CACHE[1]]), "used": (np.int32, [1])}
    model = make_model(nodes, inputs, "y KV", {"w": floats(WIDTH, 3 * WIDTH) / 4})
    return Decoder(model, {"kv": "KV"}, _used, (2, *SHAPE))


def scattering(mode="linear"):
    nodes = [
        node("Reshape", "x shape", "split"),
        node("Transpose", "split", "new", perm=[0, 2, 1, 3]),
        node("TensorScatter", "k new starts", "K", mode=mode),
        node("Attention", "new K K - - - ends", "y"),
    ]
    inputs = {"x": TOKENS, "k": CACHE} | dict.fromkeys(["starts", "ends"], (np.int64, ["b"]))
    model = make_model(nodes, inputs, "y K", {"shape": [0, 0, HEADS, SIZE]}, opset=24)

    def lengths(used, new):
        return {"starts": np.full(BATCH, used), "ends": np.full(BATCH, used + new)}

    return Decoder(model, {"k": "K"}, lengths)


DECODERS = [group_query, multi_head, projecting, scattering]


class Bound:
    """A decoder's session, with each past and its present bound to one buffer."""

    def __init__(self, session, decoder, device="cpu", filler=np.nan):
        self.session, self.decoder, self.binding = session, decoder, session.io_binding()
        self.buffers, self.used = {}, 0
        self.binding.bind_output("y")
        for past, present in decoder.caches.items():
            array = np.full(decoder.shape, filler, np.float32)
            self.buffers[past] = OrtValue.ortvalue_from_numpy(array, device)
            self.binding.bind_ortvalue_input(past, self.buffers[past])
            self.binding.bind_ortvalue_output(present, self.buffers[past])

    def feeds(self, count):
        return {"x": floats(BATCH, count, WIDTH, seed=self.used)} | self.decoder.lengths(
            self.used, count
        )

    def contents(self):
        return {name: value.numpy().copy() for name, value in self.buffers.items()}

    def run(self, feeds):
        for name, array in feeds.items():
            self.binding.bind_cpu_input(name, array)
        self.session.run_with_iobinding(self.binding)

    def step(self, count):
        """Check all bound outputs, and the rows in use, against the plain path."""
        feeds, model = self.feeds(count), self.decoder.model
        clean = {name: np.nan_to_num(array) for name, array in self.contents().items()}
        names = [output.name for output in model.graph.output]
        wanted = dict(zip(names, run_plain(model, feeds | clean), strict=True))
        self.run(feeds)
        self.used += count
        got = dict(zip(self.binding.targets, self.binding.copy_outputs_to_cpu(), strict=True))
        ends = np.array([self.used, self.used - self.decoder.lag]).reshape(BATCH, 1, 1, 1)
        is_used = np.arange(self.decoder.shape[-2])[:, None] < ends
        for name in self.decoder.caches.values():
            got[name], wanted[name] = (np.where(is_used, x[name], 0) for x in (got, wanted))
        assert_same(list(got.values()), [wanted[name] for name in got], atol=1e-4)

    def has_untouched_spare_rows(self):
        return all(np.isnan(cache[..., self.used :, :]).all() for cache in self.contents().values())


def assert_decodes_in_place(session, decoder, device="cpu"):
    """Spare rows of NaN reach no result, and are not written."""
    bound = Bound(session, decoder, device)
    for count in (19, 1, 1, 6):
        bound.step(count)
        assert bound.has_untouched_spare_rows()
    return bound


def assert_run_keeps_its_inputs(session, decoder):
    feeds = {name: floats(*decoder.shape, seed=len(name)) for name in decoder.caches}
    feeds |= {"x": floats(BATCH, 2, WIDTH), **decoder.lengths(7, 2)}
    before = {name: array.copy() for name, array in feeds.items()}
    assert_same(session.run(None, feeds), run_plain(decoder.model, before), atol=1e-4)
    assert_same(list(feeds.values()), list(before.values()), 0, 0)


def lines_run_by(call, outside=None):
    """How many lines of Python it takes, with each turn of a loop, but not in a path `outside`."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        if outside and outside in frame.f_code.co_filename:
            return None
        count += event == "line"
        return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(outer)
    return count
