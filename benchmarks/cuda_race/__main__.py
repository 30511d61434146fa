"""Race runtimes on an NVIDIA GPU. Run it from the repository's root.

A case is MODEL:TYPE:BATCH, or `generation`. The networks need torch, transformers and onnxscript,
and onnxruntime-gpu races too where it is installed. The weights are random, so nothing is
downloaded. `speed` is the fastest peer's time over epkit's: above 1, epkit is ahead.
"""

import argparse
import os
import sys

from benchmarks.cuda_race import generation, networks


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.cuda_race", description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*networks.CASES, "generation"])
    parser.add_argument(
        "--at-once", type=int, default=os.cpu_count(), help="how many cases share the card's memory"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object for each case")
    options = parser.parse_args()
    cases = [case for case in options.cases if case != "generation"]
    finished = not cases or networks.race(cases, options.at_once, as_json=options.json)
    if "generation" in options.cases:
        finished &= generation.race(as_json=options.json)
    return int(not finished)


if __name__ == "__main__":
    sys.exit(main())
