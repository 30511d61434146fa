"""Tokens a second of one program, on onnxruntime-genai and under epkit's alias.

python generation.py [FOLDER ...]
"""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import numpy as np
from race import ZOO

PROMPTS = (128, 2048)
NEW_TOKENS, ROUNDS = 32, 5


def measure(folder: Path, length: int, aliased: bool) -> tuple[float, float]:
    """The rates of reading a prompt, straight after loading, and of writing greedily."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if aliased:
        import epkit

        epkit.alias_onnxruntime()
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    options = {"intra_op_num_threads": len(os.sched_getaffinity(0))}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": options}}}))
    model = genai.Model(config)
    params, total = genai.GeneratorParams(model), length + NEW_TOKENS + 2
    params.set_search_options(do_sample=False, min_length=total, max_length=total)
    generator, prompt = genai.Generator(model, params), np.arange(length) * 7919 % 10_000 + 100

    stamps = [time.perf_counter()]
    generator.append_tokens(prompt)
    for _ in range(NEW_TOKENS + 1):
        generator.generate_next_token()
        stamps.append(time.perf_counter())
    first, *steps = np.diff(stamps)
    return length / first, 1 / float(np.median(steps))


def main() -> None:
    folders = [Path(name) for name in sys.argv[1:]] or [ZOO / "smollm2-q4"]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for folder, length in ((folder, length) for folder in folders for length in PROMPTS):
            turns = [(folder, length, aliased) for aliased in (True, False)] * ROUNDS
            rates = np.array([pool.apply(measure, turn) for turn in turns])
            ours, theirs = rates[0::2], rates[1::2]
            figures = np.median([ours, theirs, ours / theirs], axis=1).T
            for phase, (a, b, speed) in zip(("prompt", "writing"), figures, strict=True):
                print(f"| {folder.name} | {phase}, {length} | {a:.0f} | {b:.0f} | {speed:.2f} |")


if __name__ == "__main__":
    main()
