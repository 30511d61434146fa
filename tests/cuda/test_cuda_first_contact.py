"""The command for a real card must itself be known to work."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.cuda_first_contact import race
from benchmarks.cuda_first_contact.__main__ import CHECKS
from benchmarks.cuda_first_contact.networks import Encoder

_NEED_A_CARD = ("pytorch_tensors", "pytorch_after_fork", "memory_comes_back", "sanitizer")
_ELSEWHERE = (*_NEED_A_CARD, "conformance", "networks", "decoding")
_WITHOUT_COPIES = ("driver", "fork_after_listing")


@pytest.mark.filterwarnings("error::RuntimeWarning:epkit")
@pytest.mark.parametrize("name", [name for name in CHECKS if name not in _ELSEWHERE])
def test_each_check_passes_on_the_stand_in(installed, name):
    installed.stack.driver.room.value = 2**26
    CHECKS[name](installed)
    assert installed.stack.driver.calls["copy"] or name in _WITHOUT_COPIES


def test_it_goes_on_after_a_failure():
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.cuda_first_contact", "driver", "copies"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and done.stdout.count("is not available") == 2
    assert [line.split()[:2] for line in done.stdout.splitlines()[-2:]] == [
        ["driver", "FAILED"],
        ["copies", "FAILED"],
    ]


def test_the_race(only_factory, capsys, monkeypatch):
    ours = {
        name: entrant for name, entrant in race.entrants(only_factory).items() if "epkit" in name
    }
    monkeypatch.setattr(race, "entrants", lambda provider: {**ours, "broken": lambda course: 1 / 0})
    race.race(
        only_factory, {"tiny": Encoder(depth=1, width=8, heads=1, words=5, length=2)}, repeats=2
    )
    said = capsys.readouterr().out
    assert said.count("differs by 0.0e+00") == 12 and said.count("failed: ZeroDivisionError") == 4
    assert only_factory.stack.driver.calls["launch_graph"]


def test_the_verdict():
    times = {race.OURS: 1.0, race.EAGER: 2.5, "other": 0.95}
    assert "(misses 1.0); 2.50 of the speed of PyTorch eager (meets 2.0)" in race.verdict(times, 1)
    assert race.verdict(times, 32) == "0.95 of the speed of the fastest peer (meets 0.9)"
