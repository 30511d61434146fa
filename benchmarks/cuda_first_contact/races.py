"""The last steps. They fail if epkit does, and only report whether it meets its targets."""

import importlib.util
import os

from benchmarks.cuda_first_contact.checks import Absent
from benchmarks.cuda_race import generation, networks
from epkit_cuda.plugin import CudaFactory


def race_networks(provider: CudaFactory) -> None:
    for name in ("torch", "transformers", "onnxscript"):
        if importlib.util.find_spec(name) is None:
            raise Absent(name)
    assert networks.race(networks.CASES, os.cpu_count() or 1), "epkit failed on a network"


def race_generation(provider: CudaFactory) -> None:
    assert generation.race(), "epkit failed to generate"


RACES = {race.__name__: race for race in (race_networks, race_generation)}
