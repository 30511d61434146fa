"""How epkit's costs behave: per call, with threads, and with the batch.

python costs.py [call] [threads] [batch]
"""

import os
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from race import ZOO

import epkit

LARGE_MODELS = ["resnet50", "resnet50-qdq", "ocr-det", "dinov2", "minilm", "piper", "smollm2-q4"]


def take_turns(jobs: list[Callable[[], Any]], repeats: int = 1, rounds: int = 15) -> list[float]:
    """Each job's median seconds."""
    times = np.zeros((rounds, len(jobs)))
    for round_, index in np.ndindex(times.shape):
        job = jobs[index]
        job()
        start = time.perf_counter()
        for _ in range(repeats):
            job()
        times[round_, index] = (time.perf_counter() - start) / repeats
    return np.median(times, axis=0).tolist()


def runner(session: Any, feeds: dict[str, np.ndarray]) -> Callable[[], Any]:
    return lambda: session.run(None, feeds)


def call() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "one", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    feeds = {"x": np.ones(4, np.float32)}
    sessions = [
        engine.InferenceSession(model.SerializeToString()) for engine in (epkit, onnxruntime)
    ]
    ours, theirs = take_turns([runner(session, feeds) for session in sessions], repeats=2000)
    print(f"one node: epkit {ours * 1e6:.1f} us a call, onnxruntime {theirs * 1e6:.1f} us")


def threads() -> None:
    for name in LARGE_MODELS:
        feeds = dict(np.load(ZOO / name / "inputs.npz"))
        options = [epkit.SessionOptions(intra_op_num_threads=count) for count in (1, 2)]
        sessions = [epkit.InferenceSession(ZOO / name / "model.onnx", o) for o in options]
        one, two = take_turns([runner(session, feeds) for session in sessions])
        print(f"{name}: two threads give {one / two:.2f} times one")


def batch() -> None:
    for name in ["minilm", "ocr-det"]:
        single = dict(np.load(ZOO / name / "inputs.npz"))
        jobs, peaks = [], []
        for size in (1, 10):
            feeds = {key: array.repeat(size, axis=0) for key, array in single.items()}
            jobs.append(runner(epkit.InferenceSession(ZOO / name / "model.onnx"), feeds))
            tracemalloc.start()  # numpy reports to it, and a run allocates only through numpy
            jobs[-1]()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        one, ten = take_turns(jobs, rounds=7)
        memory = peaks[1] / peaks[0]
        print(
            f"{name}: batch 10 takes {ten / one:.1f} times the time, {memory:.1f} times the memory"
        )


if __name__ == "__main__":
    parts = {"call": call, "threads": threads, "batch": batch}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
