"""What `isolate=true` adds to creating a session and to a run, for tensors of several sizes.

python benchmarks/isolation_overhead.py
"""

import functools
import time
import timeit

import numpy as np
import onnx

import epkit

MODEL = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21]>
    relu (float[n] x) => (float[n] y) { y = Relu(x) }
""").SerializeToString()


def main() -> None:
    for isolate in (False, True):
        start = time.perf_counter()
        session = epkit.InferenceSession(MODEL, providers=[("cpu", {"isolate": isolate})])
        print(f"isolate={isolate}: created in {time.perf_counter() - start:.2f} s")
        for nbytes in (16, 1 << 20, 16 << 20):
            run = functools.partial(session.run, None, {"x": np.ones(nbytes // 4, np.float32)})
            best = min(timeit.repeat(run, number=1, repeat=100))
            print(f"  {nbytes:>10} bytes each way: {best * 1000:.3f} ms")


if __name__ == "__main__":
    main()
