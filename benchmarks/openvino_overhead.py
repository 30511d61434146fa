"""Race a model through epkit's OpenVINO provider against OpenVINO called directly.

    python benchmarks/openvino_overhead.py MODEL.onnx INPUTS.npz

Both compute in float32 on the CPU, and take turns, so that drift in the machine's speed hits both.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable

import numpy as np

import epkit

_RUNS_PER_TURN = 4


def fastest(run: Callable[[], object]) -> float:
    times = []
    for _ in range(_RUNS_PER_TURN):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("inputs", help="an .npz file with an array for each input")
    parser.add_argument("--seconds", type=float, default=5.0)
    options = parser.parse_args()
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
    import openvino

    feeds = dict(np.load(options.inputs))
    session = epkit.InferenceSession(
        options.model, providers=[("openvino", {"device_type": "CPU"})]
    )
    exact = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
    request = openvino.Core().compile_model(options.model, "CPU", exact).create_infer_request()
    pairs = zip(session.run(None, feeds), request.infer(feeds).to_tuple(), strict=True)
    error = max(np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) for a, b in pairs)

    ours, direct = [], []
    deadline = time.perf_counter() + options.seconds
    while not ours or time.perf_counter() < deadline:
        ours.append(fastest(lambda: session.run(None, feeds)))
        direct.append(fastest(lambda: request.infer(feeds, share_inputs=True)))
    ratio = statistics.median(a / b for a, b in zip(ours, direct, strict=True))
    print(f"nodes on OpenVINO  {session.placement().share('openvino'):.1%}")
    print(f"relative error     {error:.1e}")
    print(f"fastest run        {min(ours) * 1e3:.2f} ms, directly {min(direct) * 1e3:.2f} ms")
    print(f"time ratio         {ratio:.3f}, the median of {len(ours)} turns")


if __name__ == "__main__":
    main()
