"""Recurrent layers of every form. Each function gives a model and its feeds, as in `forms`."""

import numpy as np

from epkit_api.ops.semantics.recurrence import GATES
from tests.support.models import floats, make_model, node

FEATURES = 5
CELLS = {
    "rnn": ("RNN", {}),
    "gru": ("GRU", {}),
    "gru, linear first": ("GRU", {"linear_before_reset": 1}),
    "lstm": ("LSTM", {}),
}


def layer(op_type, dtype, units, sizes, *, given="b n h c p", outputs=3, **attributes):
    """`sizes` has (steps, batch) for each run. A size that differs between them is free."""
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    rows, is_lstm = GATES[op_type] * units, op_type == "LSTM"
    names = [name if name in given else "-" for name in "bnhcp"[: 5 if is_lstm else 3]]
    weights = {
        "w": floats(count, rows, FEATURES) / 2,
        "r": floats(count, rows, units, seed=1) / units**0.5,
        "b": floats(count, 2 * rows) / 2,
        "p": floats(count, 3 * units),
    }
    order = slice(None, None, -1 if attributes.get("layout") else 1)

    def shapes(steps, batch):
        state = (*(count, batch)[order], units)
        every = {"x": (*(steps, batch)[order], FEATURES), "n": (batch,), "h": state, "c": state}
        return {name: shape for name, shape in every.items() if name in ["x", *names]}

    def sample(steps, batch):
        feeds = {k: floats(*s, seed=ord(k)).astype(dtype) for k, s in shapes(steps, batch).items()}
        lengths = (steps - np.arange(batch, dtype=np.int32) * 2) % (steps + 1)
        return feeds | ({"n": lengths} if "n" in feeds else {})

    declared = [
        all_[0] if len(set(all_)) == 1 else name
        for name, all_ in zip(("steps", "batch"), zip(*sizes, strict=True), strict=True)
    ]
    inputs = {k: (np.int32 if k == "n" else dtype, s) for k, s in shapes(*declared).items()}
    results = outputs if isinstance(outputs, str) else " ".join(["y", "yh", "yc"][: 2 + is_lstm])
    only = node(op_type, f"x w r {' '.join(names)}", results, hidden_size=units, **attributes)
    constants = {name: weights[name].astype(dtype) for name in weights if name in only.input}
    model = make_model([only], inputs, results.replace("-", ""), constants, opset=22)
    return model.SerializeToString(), [sample(*size) for size in sizes]


def full_sizes():
    """Models whose kernels need the most registers."""
    forms = [("LSTM", np.float16, 1024), ("GRU", np.float32, 256)]
    return [layer(*form, [(1, 1), (2, 2)])[0] for form in forms]
