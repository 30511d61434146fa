"""The races for a real card, as far as they run without PyTorch. No time is looked at."""

import functools

import numpy as np
import pytest

import epkit
from benchmarks.cuda_first_contact.networks import Decoder, Encoder
from benchmarks.cuda_first_contact.onnx_layers import build
from benchmarks.cuda_first_contact.sessions import on_cpu
from benchmarks.cuda_race import entrants, generation, networks


def test_only_right_answers_are_timed(installed):
    network, dtype = Encoder(depth=1, width=8, heads=1, words=5, length=2), np.dtype(np.float32)
    model, feeds = build(network, dtype)[0], network.feeds(1, dtype)
    (wanted,) = on_cpu(model).run(None, feeds)
    field = {
        "epkit": functools.partial(entrants.with_session, epkit, model, feeds),
        "right": lambda: entrants.Runner(lambda: sum(range(999)), lambda: wanted),
        "wrong": lambda: entrants.Runner(int, lambda: -wanted),
        "broken": lambda: 1 / 0,
    }
    rows = networks.timed(*networks.warmed_up(field, wanted))
    said = {name: networks.describe(row) for name, row in rows.items()}
    assert rows["epkit"]["speed"] == rows["right"]["ms"] / rows["epkit"]["ms"]
    assert "1 partitions  speed" in said["epkit"] and installed.stack.driver.calls["launch_graph"]
    assert "off by 2e+00" in said["wrong"] and "ZeroDivisionError" in said["broken"]


def test_generation(installed, monkeypatch, capsys):
    monkeypatch.setattr(generation, "runtimes", lambda: [epkit])
    network = Decoder(depth=1, width=64, heads=2, kv_heads=1, words=9)
    assert generation.race(network, contexts=[3], tokens=3)
    shared, growing, verdict = capsys.readouterr().out.splitlines()
    assert "shared=True" in shared and float(growing.split()[-1]) < 1e-2 and "a prompt" in verdict


@pytest.mark.parametrize(
    ("speeds", "said"),
    [
        ({"a": 4.0, "b": 0.81}, "geometric mean 1.80 (meets 1.3); least, for b, 0.81 (misses 1.0)"),
        ({"a": 1.1}, "geometric mean 1.10 (misses 1.3); least, for a, 1.10 (meets 1.0)"),
        ({"a": 4.0, "b": None}, "no verdict, for want of b"),
    ],
)
def test_the_networks_verdict(speeds, said):
    assert networks.verdict(speeds) == said


def test_the_verdict_on_generation():
    rows = [
        {"is_shared": True, "token_ms": 0.5, "prompt_ms": 3},
        {"is_shared": False, "token_ms": 0.9, "prompt_ms": 21},
    ]
    assert "0.50 ms (meets 0.65); a prompt at most 21.00 ms (misses 20)" in generation.verdict(rows)
