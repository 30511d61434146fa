"""Timing the networks beside the peers that are installed.

Everybody has its tensors on the card, waits for the end of each run, and goes without TF32.
"""

import functools
import importlib.metadata
import os
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import epkit
from benchmarks.cuda_first_contact.networks import FULL, Decoder, Feeds, Network
from benchmarks.cuda_first_contact.onnx_layers import build
from benchmarks.cuda_first_contact.sessions import Provider, difference, on_card

OURS, EAGER = "epkit", "PyTorch eager"


class Course(NamedTuple):
    network: Network
    model: bytes
    weights: dict[str, np.ndarray]
    feeds: Feeds


class Runner(NamedTuple):
    run: Callable[[], object]
    first_output: Callable[[], np.ndarray]


Entrant = Callable[[Course], Runner]


def bound(session: Any, value_class: Any, feeds: Feeds, device: str = "cuda") -> Runner:
    """For epkit and ONNX Runtime alike. The first run makes the outputs that later runs fill."""
    binding, names = session.io_binding(), [output.name for output in session.get_outputs()]
    inputs = {name: value_class.ortvalue_from_numpy(x, device, 0) for name, x in feeds.items()}
    outputs = [value_class.ortvalue_from_numpy(y, device, 0) for y in session.run(None, feeds)]
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for name, value in zip(names, outputs, strict=True):
        binding.bind_ortvalue_output(name, value)
    return Runner(lambda: (session.run_with_iobinding(binding), inputs, outputs), outputs[0].numpy)


def with_epkit(provider: Provider, course: Course, **options: object) -> Runner:
    return bound(on_card(provider, course.model, **options), epkit.OrtValue, course.feeds)


def with_onnxruntime(course: Course) -> Runner:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.preload_dlls()
    providers = [("CUDAExecutionProvider", {"use_tf32": "0"})]
    session = onnxruntime.InferenceSession(course.model, providers=providers)
    assert "CUDAExecutionProvider" in session.get_providers(), "it fell back to the CPU"
    return bound(session, onnxruntime.OrtValue, course.feeds)


def with_torch(course: Course, *, compiles: bool, device: str = "cuda") -> Runner:
    import torch

    from benchmarks.cuda_first_contact.torch_layers import TorchLayers, channels_last

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    torch.compiler.reset()
    inputs = {name: torch.from_numpy(x).to(device) for name, x in course.feeds.items()}
    if "images" in inputs:
        inputs["images"] = channels_last(inputs["images"])
    layers = TorchLayers(course.weights, device)

    def forward(inputs: dict[str, Any]) -> list[Any]:
        return course.network(layers, inputs)

    function = torch.compile(forward, mode="reduce-overhead") if compiles else forward

    def run() -> Any:
        with torch.no_grad():
            outputs = function(inputs)
        getattr(torch, device).synchronize()
        return outputs[0]

    return Runner(run, lambda: run().cpu().numpy())


def entrants(provider: Provider) -> dict[str, Entrant]:
    found: dict[str, Entrant] = {
        OURS: functools.partial(with_epkit, provider),
        f"{OURS}, captured": functools.partial(with_epkit, provider, enable_cuda_graph=True),
        f"{OURS}, no graphs": functools.partial(with_epkit, provider, enable_cuda_graph=False),
    }
    installed = {each.name for each in importlib.metadata.distributions()}
    if "torch" in installed:
        found[EAGER] = functools.partial(with_torch, compiles=False)
        found["torch.compile"] = functools.partial(with_torch, compiles=True)
    if "onnxruntime-gpu" in installed:
        found["onnxruntime-gpu"] = with_onnxruntime
    return found


def median_milliseconds(run: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats // 5 + repeats):
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[-repeats:])


def verdict(times: Mapping[str, float], batch: int) -> str:
    """How our speed compares with the targets."""
    peers = [ms for name, ms in times.items() if not name.startswith(OURS)]
    if OURS not in times or not peers:
        return "nothing to compare"
    goals = [("the fastest peer", min(peers), 1.0 if batch == 1 else 0.9)]
    if batch == 1 and EAGER in times:
        goals.append((EAGER, times[EAGER], 2.0))
    return "; ".join(
        f"{ms / times[OURS]:.2f} of the speed of {name} "
        f"({'meets' if ms / times[OURS] >= goal else 'misses'} {goal})"
        for name, ms, goal in goals
    )


def heat(course: Course, field: Mapping[str, Entrant], repeats: int) -> dict[str, float]:
    times, reference = {}, None
    for name, entrant in field.items():
        try:
            runner = entrant(course)
            times[name] = median_milliseconds(runner.run, repeats)
            output = runner.first_output()
        except Exception as error:
            print(f"  {name:18} failed: {type(error).__name__}: {error}")
            continue
        reference = output if reference is None else reference
        print(f"  {name:18} {times[name]:9.3f} ms, differs by {difference(output, reference):.1e}")
    return times


def race(provider: Provider, networks: Mapping[str, Network] = FULL, repeats: int = 100) -> None:
    field, finished = entrants(provider), True
    for name, network in networks.items():
        types = [np.float16] if isinstance(network, Decoder) else [np.float32, np.float16]
        for dtype in map(np.dtype, types):
            model, weights = build(network, dtype)
            for batch in (1, 32):
                print(f"{name}, {dtype}, batch {batch}")
                course = Course(network, model, weights, network.feeds(batch, dtype))
                times = heat(course, field, repeats)
                print(f"  {verdict(times, batch)}")
                finished &= OURS in times
    assert finished, "epkit failed on a network"
