"""Real architectures as torch.onnx exports them, with free axes.

Each case prepares in a process of its own, many at once. Then they are timed one at a time.
"""

import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.cuda_race.entrants import OURS, Entrants, entrants, failure

CASES = [
    *(f"{m}:{t}:{b}" for m in ("resnet50", "bert") for t in ("tf32", "float16") for b in (1, 32)),
    *(f"{m}:float16:{b}" for m in ("vit", "convnext") for b in (1, 32)),
    "whisper:float16:1",
    "llama:float16:1",
]
MEAN_TARGET, LEAST_TARGET = 1.3, 1.0
_WRONG = 0.05  # a relative error that no rounding explains

Rows = dict[str, dict[str, Any]]
Runs = dict[str, Callable[[], object]]


def warmed_up(field: Entrants, wanted: np.ndarray) -> tuple[Rows, Runs]:
    """An entrant that fails, or answers wrongly, is not timed."""
    rows: Rows = {}
    runs: Runs = {}
    for name, enter in field.items():
        try:
            start = time.perf_counter()
            run, output, remark = enter()
            for _ in range(4):
                run()
            error = float(np.linalg.norm(output().astype(float) - wanted) / np.linalg.norm(wanted))
            assert error < _WRONG, f"its answer is off by {error:.0e}"
        except Exception as problem:
            rows[name] = failure(problem)
        else:
            rows[name] = {"ready_s": time.perf_counter() - start, "error": error, "remark": remark}
            runs[name] = run
    return rows, runs


def _milliseconds(run: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < 0.15 or len(times) < 3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def timed(rows: Rows, runs: Runs) -> Rows:
    rounds = [{name: _milliseconds(run) for name, run in runs.items()} for _ in range(3)]
    for name in runs:
        rows[name]["ms"] = statistics.median(each[name] for each in rounds)
    if OURS in runs and (peers := [rows[name]["ms"] for name in runs if name != OURS]):
        rows[OURS]["speed"] = min(peers) / rows[OURS]["ms"]
    return rows


def _serve(case: str, pipe: Connection) -> None:
    os.environ.update(
        ORT_DISABLE_TELEMETRY="1", TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1"
    )
    with tempfile.TemporaryDirectory() as folder:
        prepared = warmed_up(*entrants(case, f"{folder}/model.onnx"))
        pipe.send("ready")
        pipe.recv()
        pipe.send(timed(*prepared))


def _results(cases: Sequence[str]) -> Iterator[tuple[str, Rows]]:
    spawn, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    for case in cases:
        pipes[case], theirs = spawn.Pipe()
        processes.append(spawn.Process(target=_serve, args=(case, theirs), daemon=True))
        processes[-1].start()
        theirs.close()
    for pipe in pipes.values():
        pipe.poll(None)
    for process, (case, pipe) in zip(processes, pipes.items(), strict=True):
        try:
            pipe.send(pipe.recv())
            rows = pipe.recv()
        except (EOFError, OSError):
            rows = {OURS: {"failed": "the process died"}}
        process.join()  # or its exit would disturb the next case
        yield case, rows


def describe(row: dict[str, Any]) -> str:
    if "failed" in row:
        return f"failed: {row['failed']}"
    text = "{ms:8.3f} ms  ready {ready_s:5.1f} s  error {error:.0e}  {remark}".format(**row)
    return text + (f"  speed {row['speed']:.2f}" if "speed" in row else "")


def verdict(speeds: dict[str, float | None]) -> str:
    if missing := [case for case, speed in speeds.items() if speed is None]:
        return f"no verdict, for want of {', '.join(missing)}"
    mean, worst = statistics.geometric_mean(speeds.values()), min(speeds, key=speeds.get)
    goals = {
        "geometric mean": (mean, MEAN_TARGET),
        f"least, for {worst},": (speeds[worst], LEAST_TARGET),
    }
    return "; ".join(
        f"{what} {speed:.2f} ({'meets' if speed >= target else 'misses'} {target})"
        for what, (speed, target) in goals.items()
    )


def race(cases: Sequence[str], at_once: int, *, as_json: bool = False) -> bool:
    """Whether epkit finished every case, with the right answer."""
    ours = {}
    for first in range(0, len(cases), at_once):
        for case, rows in _results(cases[first : first + at_once]):
            ours[case] = rows[OURS]
            lines = [f"{case:20} {name:18} {describe(row)}" for name, row in rows.items()]
            print(json.dumps({"case": case, **rows}) if as_json else "\n".join(lines), flush=True)
    if not as_json:
        print(verdict({case: row.get("speed") for case, row in ours.items()}))
    return not any("failed" in row for row in ours.values())
