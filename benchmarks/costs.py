"""How epkit's costs behave: per call, with threads, with the batch, and in float16.

python costs.py [call] [threads] [batch] [float16]
"""

import os
import sys
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from race import ZOO

import epkit

LARGE_MODELS = ["resnet50", "resnet50-qdq", "ocr-det", "dinov2", "minilm", "piper", "smollm2-q4"]


def take_turns(jobs: list[Callable[[], Any]], repeats: list[int], rounds: int) -> np.ndarray:
    """Seconds for one call, as [job, round]. A ratio within a round is safe from slow drift."""
    times = np.zeros((len(jobs), rounds))
    for round_, index in np.ndindex(rounds, len(jobs)):
        job = jobs[index]
        job()
        start = time.perf_counter()
        for _ in range(repeats[index]):
            job()
        times[index, round_] = (time.perf_counter() - start) / repeats[index]
    return times


def ratio(a: np.ndarray, b: np.ndarray) -> str:
    if not a.size:
        return "nothing"
    low, middle, high = np.percentile(a / b, [25, 50, 75])
    return f"{middle:.2f} (quartiles {low:.2f} to {high:.2f})"


def feeds_of(name: str) -> dict[str, np.ndarray]:
    return dict(np.load(ZOO / name / "inputs.npz"))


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
    ours, theirs = take_turns([runner(session, feeds) for session in sessions], [1000] * 2, 60)
    micros = f"epkit {np.median(ours) * 1e6:.1f} us, onnxruntime {np.median(theirs) * 1e6:.1f} us"
    print(f"one node: {micros}, a ratio of {ratio(ours, theirs)}")


def on_core(core: int, job: Callable[[], Any]) -> Callable[[], None]:
    def pinned() -> None:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {core})
        job()
        os.sched_setaffinity(0, allowed)

    return pinned


def at_once(jobs: list[Callable[[], Any]], pool: ThreadPoolExecutor) -> Callable[[], Any]:
    return lambda: [future.result() for future in [pool.submit(job) for job in jobs]]


def threads() -> None:
    """One thread is timed on each of two cores, which on a shared host are not equally fast.

    A host may also put both on one real core. Two separate runs at once show when it does.
    """
    cores = sorted(os.sched_getaffinity(0))[:2]
    for name in LARGE_MODELS:
        options = [epkit.SessionOptions(intra_op_num_threads=count) for count in (1, 2)]
        sessions = [epkit.InferenceSession(ZOO / name / "model.onnx", o) for o in options]
        alone, together = (runner(session, feeds_of(name)) for session in sessions)
        singles = [on_core(core, alone) for core in cores]
        with ThreadPoolExecutor(2) as pool:
            jobs = [*singles, together, at_once(singles, pool)]
            first, second, both, separate = take_turns(jobs, [1, 1, 2, 1], 60)
        one = 2 / (1 / first + 1 / second)
        real = 2 * one / separate > 1.5
        print(f"{name}: two threads give {ratio(one, both)} times one", end="; ")
        print(f"{ratio(one[real], both[real])} in the {real.sum()} rounds that had two cores")


def batch() -> None:
    for name in ["minilm", "ocr-det", "ocr-rec"]:
        jobs, peaks = [], []
        for size in (1, 10):
            feeds = {key: array[:1].repeat(size, axis=0) for key, array in feeds_of(name).items()}
            jobs.append(runner(epkit.InferenceSession(ZOO / name / "model.onnx"), feeds))
            tracemalloc.start()  # numpy reports to it, and a run allocates only through numpy
            jobs[-1]()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        one, ten = take_turns(jobs, [10, 1], 40)
        memory = f"{peaks[1] / peaks[0]:.1f} times the memory"
        print(f"{name}: batch 10 takes {ratio(ten, one)} times the time, {memory}")


def float16() -> None:
    """The session that is made first gets huge pages first, so each takes that place in turn."""
    for name in ["minilm", "resnet50"]:
        paths = [ZOO / folder / "model.onnx" for folder in (name, f"{name}-fp16")]
        times = []
        for order in (1, -1):
            jobs = [runner(epkit.InferenceSession(path), feeds_of(name)) for path in paths[::order]]
            times.append(take_turns(jobs, [3, 3], 30)[::order])
            del jobs
        single, half = np.sqrt(times[0] * times[1])
        print(f"{name}: float16 runs at {ratio(single, half)} times float32's speed")


if __name__ == "__main__":
    parts = {"call": call, "threads": threads, "batch": batch, "float16": float16}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
