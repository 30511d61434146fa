"""The runtimes, each with its tensors on the card, and waiting for the end of each run."""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

OURS = "epkit"
CUDA = "CUDAExecutionProvider"


class Runner(NamedTuple):
    run: Callable[[], object]
    output: Callable[[], np.ndarray]
    remark: str = ""


Entrants = dict[str, Callable[[], Runner]]


def runtimes() -> list[ModuleType]:
    """epkit, and ONNX Runtime if it can use the card."""
    found = [importlib.import_module(OURS)]
    if importlib.util.find_spec("onnxruntime"):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        peer = importlib.import_module("onnxruntime")
        if CUDA in peer.get_available_providers():
            peer.preload_dlls()
            found.append(peer)
    return found


def session_on_card(runtime: ModuleType, model: str | bytes, **options: str) -> Any:
    settings = runtime.SessionOptions()
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = runtime.InferenceSession(model, settings, [(CUDA, options), "CPUExecutionProvider"])
    assert CUDA in session.get_providers(), "it fell back to the CPU"
    return session


def failure(problem: Exception) -> dict[str, Any]:
    return {"failed": f"{type(problem).__name__}: {problem}".splitlines()[0][:160]}


def with_session(
    runtime: ModuleType, model: str | bytes, feeds: dict[str, np.ndarray], **options: str
) -> Runner:
    """The first run makes the output that later runs fill."""
    session = session_on_card(runtime, model, **options)
    binding, name = session.io_binding(), session.get_outputs()[0].name
    inputs = {key: runtime.OrtValue.ortvalue_from_numpy(x, "cuda", 0) for key, x in feeds.items()}
    for key, value in inputs.items():
        binding.bind_ortvalue_input(key, value)
    binding.bind_output(name, "cuda")
    session.run_with_iobinding(binding)
    output = binding.get_outputs()[0]
    binding.bind_ortvalue_output(name, output)
    remark = _partitions(session) if runtime.__name__ == OURS else ""
    return Runner(lambda: (session.run_with_iobinding(binding), inputs), output.numpy, remark)


def _partitions(session: Any) -> str:
    parts = session.get_provider_graph_assignment_info()
    left = {node.op_type for part in parts if part.ep_name != CUDA for node in part.get_nodes()}
    return f"{len(parts)} partitions" + (f", on the CPU: {' '.join(sorted(left))}" if left else "")


def with_torch(function: Any, values: list[Any]) -> Runner:
    import torch

    def run() -> Any:
        with torch.no_grad():
            output = function(values)
        torch.cuda.synchronize()
        return output

    return Runner(run, lambda: run().cpu().numpy())


def entrants(case: str, path: str) -> tuple[Entrants, np.ndarray]:
    """It exports the model to `path`. The array is the right answer: PyTorch's, in plain float32.

    The type `tf32` is float32 with TF32 allowed to everybody.
    """
    import torch

    from benchmarks.cuda_race.architectures import network

    name, kind, batch = case.split(":")
    module, feeds = network(name, int(batch))
    module, values = module.cuda(), [x.cuda() for x in feeds.values()]
    torch.backends.cudnn.allow_tf32 = False
    wanted = module(values).cpu().numpy()
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = kind == "tf32"
    torch.backends.cudnn.benchmark = True
    if kind == "float16":
        module, values = module.half(), [x.half() if x.is_floating_point() else x for x in values]
    example = [torch.cat([x[:1]] * 2) for x in values]
    free = [{0: "batch"} if x.is_floating_point() else {0: "batch", 1: "length"} for x in values]
    torch.onnx.export(
        module, (example,), path, input_names=list(feeds), dynamic_shapes=(free,), verbose=False
    )
    arrays = {key: x.cpu().numpy() for key, x in zip(feeds, values, strict=True)}
    if name in ("resnet50", "convnext"):
        module, values[0] = (x.to(memory_format=torch.channels_last) for x in (module, values[0]))

    field: Entrants = {
        "torch eager": functools.partial(with_torch, module, values),
        "torch.compile": lambda: with_torch(torch.compile(module, mode="reduce-overhead"), values),
    }
    for runtime in reversed(runtimes()):
        tf32 = str(int(kind == "tf32"))
        plain = functools.partial(with_session, runtime, path, arrays, use_tf32=tf32)
        replayed = functools.partial(plain, enable_cuda_graph="1")
        is_ours = runtime.__name__ == OURS
        field |= (
            {OURS: replayed} if is_ours else {"onnxruntime": plain, "onnxruntime graph": replayed}
        )
    return field, wanted
