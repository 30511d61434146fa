"""The checks, in order. Each relies on little more than those before it."""

import importlib.util
import itertools
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import ModuleType

import numpy as np
import onnx

import epkit
from benchmarks.cuda_first_contact.decoding import Decoding
from benchmarks.cuda_first_contact.networks import SMALL
from benchmarks.cuda_first_contact.onnx_layers import build
from benchmarks.cuda_first_contact.sessions import (
    expect_as_on_cpu,
    expect_close,
    on_card,
    on_cpu,
)
from epkit.testing import check_provider
from epkit_api import RunError
from epkit_api.graph import dtype_from_onnx
from epkit_cuda.plugin import CudaFactory

FLOAT, HALF, BFLOAT = (
    np.dtype(np.float32),
    np.dtype(np.float16),
    dtype_from_onnx(onnx.TensorProto.BFLOAT16),
)

CHECKS: dict[str, Callable[[CudaFactory], None]] = {}


class Absent(Exception):
    """Something optional is not installed."""


def check(function: Callable[[CudaFactory], None]) -> Callable[[CudaFactory], None]:
    CHECKS[function.__name__] = function
    return function


def pytorch() -> ModuleType:
    if importlib.util.find_spec("torch") is None:
        raise Absent("PyTorch")
    return importlib.import_module("torch")


def parse(text: str) -> bytes:
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> g {text}'
    ).SerializeToString()


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


_RELU = "(float[n] x) => (float[n] y) { y = Relu(x) }"


@check
def driver(provider: CudaFactory) -> None:
    (device,) = on_card(provider, parse(_RELU)).get_input_epdevices()
    assert device is not None
    print(dict(device.ep_metadata))


@check
def copies(provider: CudaFactory) -> None:
    session = on_card(provider, parse(_RELU))
    x, (memory,) = floats(2**20), session.get_input_memory_infos()
    first, second = (
        epkit.OrtValue.ortvalue_from_shape_and_type(x.shape, x.dtype, memory_info=memory)
        for _ in range(2)
    )
    first.update_inplace(x)
    second.update_inplace(first)
    assert np.array_equal(second.numpy(), x)


@check
def kernel_arguments(provider: CudaFactory) -> None:
    model = parse("(float[n, m] x, float[m] b) => (float[n, m] y) { s = Add(x, b) y = Softmax(s) }")
    samples = [{"x": floats(n, m), "b": floats(m)} for n, m in ((3, 5), (0, 4), (70, 1025))]
    expect_as_on_cpu(provider, model, *samples, enable_cuda_graph=False)


@check
def cublas(provider: CudaFactory) -> None:
    """The bound for float32 is one that TF32 breaks."""
    model = parse("(float[b, m, k] x, float[b, k, n] w) => (float[b, m, n] y) { y = MatMul(x, w) }")
    samples = [{"x": floats(b, 33, k), "w": floats(b, k, 20)} for b, k in ((1, 7), (3, 256))]
    expect_as_on_cpu(provider, model, *samples, enable_cuda_graph=False)


@check
def cudnn(provider: CudaFactory) -> None:
    inputs = "float[n, 32, 14, 14] x, float[16, 16, 3, 3] w"
    model = parse(f"({inputs}) => (float[n, 16, 12, 12] y) {{ y = Conv<group = 2>(x, w) }}")
    (partition,) = on_card(provider, model).placement().partitions
    assert "convolution" in partition.note, "cuDNN did not load"
    feeds = {"x": floats(2, 32, 14, 14), "w": floats(16, 16, 3, 3)}
    expect_as_on_cpu(provider, model, feeds, enable_cuda_graph=False)


@check
def own_window(provider: CudaFactory) -> None:
    """A pixel reaches only the outputs whose windows hold it, and zeros give exactly the bias."""
    for side in (3, 5, 7):
        inputs = f"float[2, 64, 28, 28] x, float[64, 64, {side}, {side}] w, float[64] b"
        body = 'y = Conv<auto_pad = "SAME_UPPER">(x, w, b)'
        session = on_card(provider, parse(f"({inputs}) => (float[2, 64, 28, 28] y) {{ {body} }}"))
        x, w, b = np.zeros((2, 64, 28, 28), FLOAT), floats(64, 64, side, side), floats(64)
        x[:, 0, 13, 13] = 1e30, np.nan
        (y,) = session.run(None, {"x": x, "w": w, "b": b})
        reached, near = np.zeros(y.shape, bool), slice(13 - side // 2, 14 + side // 2)
        reached[..., near, near] = True
        assert np.array_equal(y != b[:, None, None], reached), f"with a window of {side}"


@check
def bad_index(provider: CudaFactory) -> None:
    session = on_card(
        provider, parse("(float[3] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    )
    x = floats(3)
    try:
        session.run(None, {"x": x, "i": np.array([2**40])})
    except RunError:
        assert session.run(None, {"x": x, "i": np.array([-1])})[0] == x[2]
    else:
        raise AssertionError("an index that is out of range went unnoticed")


@check
def networks(provider: CudaFactory) -> None:
    for name, network in SMALL.items():
        for dtype in (FLOAT, HALF, BFLOAT):
            print(name, dtype)
            samples = [network.feeds(batch, dtype) for batch in (1, 9)]
            expect_as_on_cpu(provider, build(network, dtype)[0], *samples, enable_cuda_graph=False)


@check
def replay(provider: CudaFactory) -> None:
    """Captured whole, and then in parts, as beside another thread. A failed graph warns."""

    def repeat() -> None:
        for network in SMALL.values():
            feeds = network.feeds(2, FLOAT)
            flipped = {name: array[::-1].copy() for name, array in feeds.items()}
            samples = feeds, feeds, flipped, feeds, flipped
            expect_as_on_cpu(provider, build(network, FLOAT)[0], *samples)

    repeat()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(repeat).result()


@check
def decoding(provider: CudaFactory) -> None:
    """One graph, built and then captured, whose kernels get new arguments at each token."""
    decode(provider, is_shared=True)
    decode(provider, is_shared=False, enable_cuda_graph=True)


def decode(provider: CudaFactory, tokens: int = 8, *, is_shared: bool, **options: object) -> None:
    """The mask grows past 256 bytes meanwhile, and so moves."""
    network, prompt = SMALL["decoder"], 27
    model, size = build(network, FLOAT)[0], network.width // network.heads
    empty = np.zeros((1, network.kv_heads, (prompt + tokens) * is_shared, size), FLOAT)
    card = Decoding(on_card(provider, model, **options), "cuda", empty, is_shared=is_shared)
    cpu = Decoding(on_cpu(model), "cpu", empty, is_shared=is_shared)
    ids = np.random.default_rng(0).integers(network.words, size=(1, prompt + tokens))
    for start, stop in itertools.pairwise([0, *range(prompt, prompt + tokens + 1)]):
        for each in (card, cpu):
            each.step(ids[:, start:stop], np.ones((1, stop), np.int64))
        expect_close([card.logits()], [cpu.logits()])


@check
def compiled_model(provider: CudaFactory) -> None:
    network = replace(SMALL["decoder"], past=0, length=21)
    model, feeds = build(network, FLOAT)[0], network.feeds(1, FLOAT)
    compiled = epkit.ModelCompiler(None, model, providers=[provider]).compile_to_bytes()
    expect_close(on_card(provider, compiled).run(None, feeds), on_cpu(model).run(None, feeds))


@check
def pytorch_tensors(provider: CudaFactory) -> None:
    torch = pytorch()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x, y = torch.randn(1001, device="cuda")[1:], torch.empty(1000, device="cuda")
        session = on_card(provider, parse(_RELU), user_compute_stream=stream.cuda_stream)
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", epkit.OrtValue.from_dlpack(x))
        binding.bind_ortvalue_output("y", epkit.OrtValue.from_dlpack(y))
        session.run_with_iobinding(binding)
        assert torch.equal(y, x.relu())
        assert torch.from_dlpack(binding.get_outputs()[0]).data_ptr() == y.data_ptr()


@check
def sanitizer(provider: CudaFactory) -> None:
    if (program := shutil.which("compute-sanitizer")) is None:
        raise Absent("compute-sanitizer")
    for kind in ("memcheck", "racecheck"):
        command = [
            sys.executable,
            "-m",
            "benchmarks.cuda_first_contact",
            "--here",
            "networks",
            "edge_cases",
        ]
        subprocess.run([program, "--tool", kind, "--error-exitcode", "1", *command], check=True)


@check
def conformance(provider: CudaFactory) -> None:
    report = check_provider(provider)
    print(report)
    report.assert_passed()
