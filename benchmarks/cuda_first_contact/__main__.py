"""Check the CUDA provider on a real card, and then time it. Run it from the repository's root.

Each step has a process of its own, since a fault on the card spoils every later call in one.
"""

import argparse
import subprocess
import sys
import warnings

from benchmarks.cuda_first_contact import kernels, libraries, manners  # noqa: F401 (more checks)
from benchmarks.cuda_first_contact.checks import CHECKS, Absent
from benchmarks.cuda_first_contact.races import RACES
from epkit_api import ProviderUnavailable
from epkit_cuda.plugin import CudaFactory

STEPS = {**CHECKS, **RACES}
_ABSENT = 77


def run_here(step: str) -> int:
    if step in CHECKS:
        warnings.filterwarnings("error", category=RuntimeWarning, module="epkit")
    try:
        STEPS[step](CudaFactory())
    except Absent as absent:
        print(f"{absent} is not installed")
        return _ABSENT
    except ProviderUnavailable as problem:
        print(problem)
        return 1
    return 0


def run_apart(step: str) -> str:
    print(f"\n== {step}", flush=True)
    command = [sys.executable, "-u", "-m", "benchmarks.cuda_first_contact", "--here", step]
    status = subprocess.run(command, check=False).returncode
    return {0: "passed", _ABSENT: "not run"}.get(status, f"FAILED with status {status}")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.cuda_first_contact", description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"any of: {', '.join(STEPS)}")
    parser.add_argument("--here", action="store_true", help="stay in this process, for a debugger")
    arguments = parser.parse_args()
    steps = arguments.steps or list(STEPS)
    if unknown := [step for step in steps if step not in STEPS]:
        parser.error(f"there is no step '{unknown[0]}'")
    if arguments.here:
        return max(map(run_here, steps))
    results = {step: run_apart(step) for step in steps}
    print("\n" + "\n".join(f"{step:20} {result}" for step, result in results.items()))
    return int(any(result.startswith("FAILED") for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
