"""Checks of what the provider takes for granted of cuBLASLt and cuDNN."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import epkit
from benchmarks.cuda_first_contact.checks import FLOAT, HALF, check, floats
from benchmarks.cuda_first_contact.networks import Feeds
from benchmarks.cuda_first_contact.sessions import difference, expect_as_on_cpu, on_card, on_cpu
from epkit_cuda.plugin import CudaFactory
from tests.cuda.fused_forms import weights
from tests.support.models import make_model, node

_ROWS = (*range(17, 65), 197, 1500)


def _kernels_run(provider: CudaFactory, model: bytes, samples: Sequence[Feeds]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        options = epkit.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = epkit.InferenceSession(model, options, [provider])
        for feeds in samples:
            session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    return [event["args"]["kernel"] for event in events if "kernel" in event.get("args", {})]


@check
def epilogues(provider: CudaFactory, width: int = 768, rows: Sequence[int] = _ROWS) -> None:
    """Two layers share a descriptor but not a bias, and near lengths share an algorithm."""
    for dtype, function, attributes in (
        (FLOAT, "Relu", {}),
        (HALF, "Gelu", {"approximate": "tanh"}),
    ):
        nodes, shapes = [], {}
        for x, y in ("xy", "yz"):
            nodes += [
                node("MatMul", f"{x} w{y}", f"p{y}"),
                node("Add", f"p{y} b{y}", f"s{y}"),
                node("Add", f"s{y} {x}", f"r{y}"),
                node(function, f"r{y}", y, **attributes),
            ]
            shapes |= {f"w{y}": (width, width), f"b{y}": (width,)}
        inputs, constants = {"x": (dtype, ["n", width])}, weights(dtype, **shapes)
        model = make_model(nodes, inputs, "z", constants).SerializeToString()
        samples = [{"x": floats(count, width).astype(dtype)} for count in rows]
        for replays in (False, True):
            thrice = [feeds for feeds in samples for _ in range(3)]
            expect_as_on_cpu(provider, model, *thrice, enable_cuda_graph=replays)
        spares = [k for k in _kernels_run(provider, model, samples) if k.startswith("finish_")]
        print(f"{dtype}: cuBLASLt declined {len(spares)} of {2 * len(samples)} products")


@check
def nan_in_an_epilogue(provider: CudaFactory) -> None:
    """It only reports, since NVIDIA does not say what its ReLU makes of a NaN."""
    nodes, x = (
        [node("MatMul", "x w", "p"), node("Relu", "p", "y")],
        np.full((32, 64), np.nan, FLOAT),
    )
    model = make_model(nodes, {"x": x}, "y", weights(FLOAT, w=(64, 64))).SerializeToString()
    (y,) = on_card(provider, model).run(None, {"x": x})
    print(f"MatMul and Relu turn NaN into {np.unique(y)}")


@check
def padded_stem(provider: CudaFactory, side: int = 64) -> None:
    """Three channels are padded to four. A NaN must still reach only the windows that hold it."""
    only = node("Conv", "x w b", "y", strides=[2, 2], pads=[3] * 4)
    for dtype in (FLOAT, HALF):
        x = floats(2, 3, side, side).astype(dtype)
        x[1, 2, 5, 6] = np.nan
        constants = weights(dtype, w=(64, 3, 7, 7), b=(64,))
        model = make_model([only], {"x": x}, "y", constants).SerializeToString()
        (got,), (wanted,) = (
            session.run(None, {"x": x})
            for session in (on_card(provider, model, use_tf32=True), on_cpu(model))
        )
        assert (error := difference(got, wanted)) < 5e-3, f"{dtype} is off by {error:.2g}"
