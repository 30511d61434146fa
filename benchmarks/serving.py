"""What a server needs that only a clock or the process's size can show. Exits with 1 on a miss.

python benchmarks/serving.py [idle] [stopping] [runs] [sessions]
"""

import gc
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import epkit

WIDTH = 256


class Figure(NamedTuple):
    what: str
    value: float
    bound: float
    unit: str


def parsed(graph: str, **weights: np.ndarray) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
    return model.SerializeToString()


def small_model(hidden: int = WIDTH) -> bytes:
    weight = np.random.default_rng(0).standard_normal((WIDTH, hidden), np.float32)
    graph = f"""(float[n, m, {WIDTH}] x) => (y) {{
        p = MatMul(x, up) r = Relu(p) q = MatMul(r, down) y = Softmax(q)
    }}"""
    return parsed(graph, up=weight, down=weight.T)


def ones(*shape: int) -> np.ndarray:
    return np.ones(shape, np.float32)


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def idle() -> Iterator[Figure]:
    session, feeds = epkit.InferenceSession(small_model()), {"x": ones(1, 128, WIDTH)}
    session.run(None, feeds)
    time.sleep(0.5)  # numpy's own threads spin for a while after its import
    start, used = time.perf_counter(), time.process_time()
    for tick in range(1, 91):
        session.run(None, feeds)
        time.sleep(max(0, start + tick / 30 - time.perf_counter()))
    share = (time.process_time() - used) / (time.perf_counter() - start)
    yield Figure("CPU used at 30 Hz", 100 * share, 10, "% of a core")


def stopping() -> Iterator[Figure]:
    loop = """(float[1] x) => (y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float[1] s) => (c, t) { t = Neg(s) }>
    }"""
    cases = {
        "an endless Loop": (loop, ones(1)),
        "one long MatMul": ("(float[n, n] x) => (y) { y = MatMul(x, x) }", ones(8192, 8192)),
    }
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, (graph, x) in cases.items():
        session = epkit.InferenceSession(parsed(graph))
        for way in ("terminate", "Ctrl-C"):
            yield Figure(f"{way} stops {name} in", 1000 * time_to_stop(session, x, way), 250, "ms")


def time_to_stop(session: epkit.InferenceSession, x: np.ndarray, way: str) -> float:
    options, asked = epkit.RunOptions(), []

    def ask() -> None:
        asked.append(time.perf_counter())
        if way == "terminate":
            options.terminate = True
        else:
            os.kill(os.getpid(), signal.SIGINT)

    threading.Timer(0.5, ask).start()
    try:
        session.run(None, {"x": x}, options)
    except (epkit.Cancelled, KeyboardInterrupt):
        return time.perf_counter() - asked[0]
    return float("inf")


def growth(work: Callable[[int], object], count: int) -> float:
    """After a tenth as many to warm up."""
    for index in range(count // 10):
        work(index)
    before = resident_mib()
    for index in range(count // 10, count // 10 + count):
        work(index)
    return resident_mib() - before


def runs() -> Iterator[Figure]:
    session = epkit.InferenceSession(small_model(hidden=8))
    pool = ones(31 * 7 * WIDTH)

    def run(index: int) -> None:
        n, m = 1 + index % 7, 1 + index % 31  # more shapes than a session keeps bound
        session.run(None, {"x": pool[: n * m * WIDTH].reshape(n, m, WIDTH)})

    gc.disable()
    grown = growth(run, 100_000)
    gc.enable()
    yield Figure("Growth over 100,000 runs of 217 shapes", grown, 4, "MiB")


def sessions() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path, feeds = Path(folder, "model.onnx"), {"x": ones(1, 4, WIDTH)}
        path.write_bytes(small_model(hidden=2100))  # large enough to be held open
        files = len(list(Path("/proc/self/fd").iterdir()))
        grown = growth(lambda _: epkit.InferenceSession(path).run(None, feeds), 1000)
        yield Figure("Growth over 1,000 sessions", grown, 4, "MiB")
        yield Figure("Files left open", len(list(Path("/proc/self/fd").iterdir())) - files, 0, "")


def main() -> None:
    parts = {part.__name__: part for part in (idle, stopping, runs, sessions)}
    missed = False
    for name in sys.argv[1:] or parts:
        for what, value, bound, unit in parts[name]():
            verdict = "at most" if value <= bound else "MISSED:"
            print(f"{what:42}{value:8.1f} {unit:12}{verdict} {bound}", flush=True)
            missed |= value > bound
    sys.exit(missed)


if __name__ == "__main__":
    main()
