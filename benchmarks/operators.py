"""Single operators at the sizes that models give them, against ONNX Runtime.

python operators.py [PATTERN]

A time includes the change of layout on both sides, which a network pays only once.
"""

import os
import re
import sys
from typing import Any, NamedTuple

import numpy as np
from costs import runner, take_turns
from onnx import helper, numpy_helper

import epkit

RNG = np.random.default_rng(0)


class Case(NamedTuple):
    op_type: str
    inputs: tuple[Any, ...]
    """An array is fed, a list is a constant, and None is omitted."""
    outputs: int
    attributes: dict[str, Any]


def case(op_type: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Case:
    return Case(op_type, inputs, outputs, attributes)


def floats(*shape: int) -> np.ndarray:
    return RNG.random(shape, np.float32)


def boxes(count: int, side: int) -> np.ndarray:
    corners = floats(count, 2) * side * 0.8
    return np.hstack([corners, corners + floats(count, 2) * side * 0.2])


def recurrent(op_type: str, gates: int, directions: int, **attributes: Any) -> Case:
    weights = [((floats(directions, gates * 128, 128) - 0.5) / 4).tolist() for _ in range(2)]
    return case(op_type, floats(100, 1, 128), *weights, hidden_size=128, **attributes)


def cases() -> dict[str, Case]:
    maps, tokens, photo = floats(1, 64, 112, 112), floats(8, 128, 384), floats(1, 3, 720, 1280)
    pixels = RNG.integers(0, 256, (1, 720, 1280, 3), np.uint8)
    shrink, channels = (photo, None, None, [1, 3, 224, 224]), floats(64).tolist()
    halve = {"kernel_shape": [2, 2], "strides": [2, 2]}

    def window(side: int) -> dict[str, Any]:
        return {"kernel_shape": [side] * 2, "pads": [side // 2] * 4}

    return {
        "max pool": case("MaxPool", maps, **window(3), strides=[2, 2]),
        "max pool with indices": case("MaxPool", maps, outputs=2, **halve),
        "max pool, wide": case("MaxPool", floats(1, 512, 20, 20), **window(13)),
        "max pool of a heat map": case("MaxPool", floats(1, 1, 480, 640), **window(9)),
        "average pool": case("AveragePool", maps, **window(3)),
        "average pool of a photo": case("AveragePool", photo, **halve),
        "resize, nearest": case("Resize", maps, None, [1.0, 1.0, 2.0, 2.0]),
        "resize, linear": case("Resize", *shrink, mode="linear"),
        "resize, antialiased": case("Resize", *shrink, mode="cubic", antialias=1),
        "resize of bytes": case("Resize", pixels, None, None, [1, 224, 224, 3], mode="linear"),
        "sum of rows": case("ReduceSum", tokens, [2]),
        "mean of columns": case("ReduceMean", tokens, [1]),
        "sum of short rows": case("ReduceSum", floats(200_000, 3), [1]),
        "argmax of channels": case("ArgMax", maps, axis=1),
        "softmax": case("Softmax", tokens),
        "broadcast": case("Add", floats(8, 1, 128, 128), floats(1, 12, 1, 128)),
        "transpose of heads": case("Transpose", floats(8, 128, 12, 32), perm=[0, 2, 3, 1]),
        "transpose of pixels": case("Transpose", pixels, perm=[0, 3, 1, 2]),
        "gather of rows": case("Gather", floats(30_000, 384), RNG.integers(0, 30_000, (8, 128))),
        "gather of elements": case(
            "GatherElements", tokens, RNG.integers(0, 384, (8, 128, 100)), axis=2
        ),
        "layer norm": case("LayerNormalization", tokens, floats(384).tolist()),
        "batch norm": case("BatchNormalization", maps, *[channels] * 4),
        "instance norm": case("InstanceNormalization", maps, *[channels] * 2),
        "L2 norm": case("LpNormalization", tokens),
        "LSTM, both ways": recurrent("LSTM", 4, 2, direction="bidirectional"),
        "GRU": recurrent("GRU", 3, 1, linear_before_reset=1),
        "top k": case("TopK", floats(1, 8400 * 80), [300], outputs=2),
        "suppression": case(
            "NonMaxSuppression",
            boxes(8400, 640)[None],
            floats(1, 80, 8400) ** 200,
            [100],
            [0.5],
            [0.25],
        ),
        "region alignment": case(
            "RoiAlign",
            floats(1, 256, 50, 50),
            boxes(300, 50),
            [0] * 300,
            output_height=7,
            output_width=7,
        ),
    }


def model_of(case: Case) -> tuple[bytes, dict[str, np.ndarray]]:
    given = {f"x{index}": item for index, item in enumerate(case.inputs)}
    feeds = {name: item for name, item in given.items() if isinstance(item, np.ndarray)}
    lists = {name: np.array(item) for name, item in given.items() if isinstance(item, list)}
    reads = ["" if item is None else name for name, item in given.items()]
    writes = [f"y{index}" for index in range(case.outputs)]
    graph = helper.make_graph(
        [helper.make_node(case.op_type, reads, writes, **case.attributes)],
        "one",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in writes],
        [
            numpy_helper.from_array(x.astype(np.float32) if x.dtype.kind == "f" else x, name)
            for name, x in lists.items()
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return model.SerializeToString(), feeds


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    speeds = []
    for name, each in cases().items():
        if not re.search(sys.argv[1] if sys.argv[1:] else "", name):
            continue
        model, feeds = model_of(each)
        times = np.zeros((2, 5))
        for round_, index in np.ndindex(5, 2):
            # A session's threads spin after its runs, so only one lives at a time.
            session = (epkit, onnxruntime)[index].InferenceSession(
                model, providers=["CPUExecutionProvider"]
            )
            times[index, round_] = np.median(take_turns([runner(session, feeds)], [3], 10))
            del session
        speeds.append(np.median(times[1] / times[0]))
        ours, theirs = np.median(times, 1) * 1e3
        print(f"{name:24} {ours:7.3f} ms, onnxruntime {theirs:7.3f} ms, speed {speeds[-1]:.2f}")
    print(f"geometric mean of {len(speeds)}: {np.exp(np.mean(np.log(speeds))):.2f}")


if __name__ == "__main__":
    main()
