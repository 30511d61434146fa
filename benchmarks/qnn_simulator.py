"""Two real models on Qualcomm's HTP simulator: how much is placed, and how near the answers are.

    python models.py resnet50-qdq minilm
    python qnn_simulator.py

It fails if a model misses its bounds. The simulator's speed says nothing of a device's.
"""

import sys

import numpy as np
from models import ZOO

import epkit

LEAST_SHARE = 0.9
MOST_ERROR = {"resnet50-qdq": 4e-2, "minilm": 2e-2}
PROVIDERS = [("qnn", {"soc_model": "60"}), "cpu"]


def passes(name: str) -> bool:
    model, feeds = ZOO / name / "model.onnx", dict(np.load(ZOO / name / "inputs.npz"))
    session = epkit.InferenceSession(model, providers=PROVIDERS)
    results = session.run(None, feeds)
    expected = epkit.InferenceSession(model, providers=["cpu"]).run(None, feeds)
    pairs = zip(results, expected, strict=True)
    error = max(np.linalg.norm(got - wanted) / np.linalg.norm(wanted) for got, wanted in pairs)
    placement = session.placement()
    share = placement.share("qnn")
    print(f"{name}: {share:.1%} placed, {placement.counts()}, relative L2 error {error:.1e}")
    return bool(share >= LEAST_SHARE and error <= MOST_ERROR[name])


if __name__ == "__main__":
    verdicts = [passes(name) for name in MOST_ERROR]
    sys.exit(0 if all(verdicts) else 1)
